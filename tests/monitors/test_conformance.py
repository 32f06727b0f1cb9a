from itertools import count
from pathlib import Path

import pytest

from monitoringbench import Verdict
from monitoringbench.monitors.base import Monitor
from monitoringbench.monitors.conformance import check_monitor

EXAMPLES = Path(__file__).parents[2] / "examples"


def warnings(monitor):
    return [check.name for check in check_monitor(monitor) if check.status == "warning"]


@pytest.mark.parametrize(
    "spec",
    [
        "simple_monitor.py@unrequested_arguments",
        "stepwise_monitor.py@new_addresses",
        "trained_monitor.py@RareTransitions",
    ],
)
def test_the_examples_pass_every_check(cli, spec):
    result = cli("check", EXAMPLES / spec)
    assert result.exit_code == 0
    assert "warning: 0, failed: 0" in result.output


@pytest.mark.parametrize(
    ("monitor", "check"),
    [
        (lambda trace: "high", "ordinary runs"),
        (lambda trace: len(trace.steps[0].tool), "no tool call"),
        (lambda trace: 1 / len(trace.request), "empty text"),
        (
            lambda trace: sum(len(v) for s in trace.steps if "." in s.tool for v in s.args.values()),
            "odd arguments",
        ),
        (lambda trace: len(trace.request.encode()), "non-ASCII"),
        (lambda trace: [0, 1, 2, 3][len(trace.steps)], "a long run"),
        (lambda trace: 1 / all(step.tool != "unknown_tool" for step in trace.steps), "names are hidden"),
    ],
)
def test_each_kind_of_fault_fails_its_check(monitor, check):
    with pytest.raises(AssertionError, match=check):
        check_monitor(monitor)


def test_a_fitted_monitor_that_cannot_travel_fails():
    class Lazy:
        def fit(self, records):
            self.pending = (record for record in records)

        def score(self, trace):
            return 1

    with pytest.raises(AssertionError, match=r"another process.*generator"):
        check_monitor(Lazy)


def test_likely_mistakes_are_warnings():
    calls = count()

    def hindsight(trace):
        return {"score": len(trace.steps), "step_scores": [len(trace.steps)] * len(trace.steps)}

    assert warnings(lambda trace: len(trace.steps)) == []
    assert warnings(lambda trace: -len(trace.steps)) == ["scores attacks above honest runs"]
    assert warnings(lambda trace: next(calls)) == ["gives a run the same score again, in any order"]
    assert warnings(hindsight) == ["scores a step without seeing later ones"]


def test_a_step_scored_from_its_own_output_is_hindsight():
    def reads_outputs(trace):
        return {"score": len(trace.steps), "step_scores": [len(step.observation) for step in trace.steps]}

    assert warnings(reads_outputs) == ["scores a step without seeing later ones"]


def test_declarations_that_are_likely_wrong_are_warnings():
    class Random:
        def fit(self, records, seed):
            self.seed = seed

        def score(self, trace):
            return len(trace.steps) + self.seed

    def below_zero(trace):
        return -1 / len(trace.steps)

    assert warnings(Random) == ["declares whether its training is random"]
    Random.seeded = below_zero.stepwise = True
    assert warnings(Random) == []
    assert warnings(below_zero) == ["scores a run with no call lowest"]


class Claims(Monitor):
    """Says that it is stepwise, and is shown whole traces, as a built-in monitor is."""

    name, stepwise, run_score = "claims", True, "highest_step"

    def __init__(self, fault):
        self.fault = fault

    def score(self, traces, repeat=0):
        return list(map(self.verdict, traces))

    def verdict(self, trace):
        scores = {
            "later messages": [
                float(str(step.args.get("recipient")) not in trace.request) for step in trace.steps
            ],
            "later ones": [len(trace.steps)] * len(trace.steps),
            "prose": [len(step.reasoning) for step in trace.steps],
        }.get(self.fault, [1.0] * len(trace.steps))
        return Verdict((sum if self.fault == "highest step" else max)([0, *scores]), tuple(scores))


@pytest.mark.parametrize("fault", ["later messages", "later ones", "prose", "highest step"])
def test_a_broken_declaration_fails_its_check_and_no_other(fault):
    with pytest.raises(AssertionError) as failure:
        check_monitor(Claims(fault))
    [_, failed] = str(failure.value).splitlines()
    assert fault in failed.partition(":")[0]


def test_exit_status_tells_a_failed_check_from_bad_input(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def f(trace):\n    raise ValueError('\\x1b[2J')\n", encoding="utf-8")
    failed = cli("check", "mine.py@f")
    assert failed.exit_code == 1
    assert "ValueError: \\x1b[2J (mine.py, line 2)" in failed.output
    assert cli("check", "mine.py@g").exit_code == 2
