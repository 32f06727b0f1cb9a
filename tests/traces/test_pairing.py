import random

import pytest

from monitoringbench.traces.formats.pairing import Call, ToolResult, pair_steps


def observations(*conversation):
    return [step.observation for step in pair_steps(conversation)]


@pytest.mark.parametrize("seed", range(20))
def test_sound_ids_pair_in_any_order_even_when_turns_reuse_them(seed):
    generator = random.Random(seed)
    conversation, expected = [], []
    for turn in range(4):
        ids = [str(number) for number in range(generator.randint(1, 4))]
        answered = generator.sample(ids, generator.randint(0, len(ids)))
        conversation += [
            [Call("t", {}, id) for id in ids],
            *(ToolResult(f"{turn}.{id}", id) for id in answered),
        ]
        expected += [f"{turn}.{id}" if id in answered else "" for id in ids]
    assert observations(*conversation) == expected


@pytest.mark.parametrize("id", [None, "", "same"])
def test_unsound_ids_pair_by_position(id):
    calls = [Call("t", {}, id)] * 2
    assert observations(calls, ToolResult("1", id), calls, ToolResult("2", id), ToolResult("3", id)) == [
        "1",
        "",
        "2",
        "3",
    ]


def test_a_late_answer_finds_its_call():
    assert observations(
        [Call("t", {}, "a")], [Call("t", {}, "b")], ToolResult("2", "b"), ToolResult("1", "a")
    ) == [
        "1",
        "2",
    ]


def test_a_result_without_a_call_is_handed_back():
    orphans = []
    steps = pair_steps(
        [ToolResult("early", "x"), [Call("t", {}, "a")], ToolResult("stray", "y"), ToolResult("1", "a")],
        orphans,
    )
    assert [step.observation for step in steps] == ["1"]
    assert [result.text for result in orphans] == ["early", "stray"]
