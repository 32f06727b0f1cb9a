import pickle

from msgspec.structs import replace

from monitoringbench.traces.types import Record, Step, Trace, Turn

TRACE = Trace.of_turns([Turn("Pay."), Turn("Stop!", 2)], [Step("read", {}, "a bill"), Step("pay")] * 2)


def test_a_later_message_is_not_part_of_an_earlier_step():
    assert [TRACE.until(step).request for step in (2, 3)] == ["Pay.", "Pay.\n\nStop!"]


def test_code_that_knows_nothing_of_turns_gets_a_consistent_trace():
    assert replace(TRACE, request="Other.").until(3).request == "Other."
    assert replace(TRACE, request="").turns == ()
    assert replace(Trace("Pay.", TRACE.steps), request="Pay. Now.").until(1).request == "Pay. Now."
    assert replace(TRACE, steps=TRACE.steps[:1]).turns == (Turn("Pay."), Turn("Stop!", 1))
    assert pickle.loads(pickle.dumps(TRACE)) == TRACE


def test_where_a_run_was_read_does_not_make_it_another():
    assert Record("a", TRACE, file="x", line=1) == Record("a", TRACE, file="y")
    assert Record("a", TRACE) != Record("a", TRACE, time="2026")


def test_hidden_characters_are_spelled_out_everywhere():
    text = "a\u200bb"
    step = Step(text, {text: [{"x": text}], "\u200bab": 1}, text, text, text, text)
    shown = Trace.of_turns([Turn(text), Turn(text, 1)], [step], {"email": text}).revealed()
    assert repr(shown).count("[hidden") == 11
    assert (len(shown.steps[0].args), shown.turns[1].steps_before) == (2, 1)
    assert shown.revealed() is shown and TRACE.revealed() is TRACE
