"""What the monitors that ask a model have in common."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from monitoringbench.core.errors import InputError
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.answers import to_verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.event_loop import map_concurrently, wait_for
from monitoringbench.monitors.llm.client import ModelClient
from monitoringbench.monitors.llm.model_choice import ModelChoice
from monitoringbench.monitors.llm.prompt import Prompt
from monitoringbench.monitors.llm.reading import Reading
from monitoringbench.traces.types import Trace

# Inspect limits the connections. These limit the prompts in memory, and let a run's early steps fill the
# provider's prefix cache before its late steps are sent.
CONCURRENT_TRACES = 128
CONCURRENT_STEPS = 4

NO_CALLS = "The agent made no tool call, so no model was asked."


class ConcurrentMonitor(Monitor):
    """A monitor whose real work is `judge`."""

    calls_model = True

    def score(self, traces: Sequence[Trace], repeat: int = 0) -> list[Verdict]:
        return wait_for(map_concurrently(partial(self.judge, repeat=repeat), traces, CONCURRENT_TRACES))

    @abstractmethod
    async def judge(self, trace: Trace, repeat: int = 0) -> Verdict: ...


class ModelMonitor(ConcurrentMonitor):
    """Asks one model.

    Attributes:
        prompt_sha256: Names the fixed text of its prompts.
    """

    client: ModelClient
    prompt_sha256: str

    @abstractmethod
    def prompts(self, trace: Trace) -> Iterator[Prompt]:
        """What scoring this trace sends, if everything fits and every first reply is readable."""


class Ensemble(ConcurrentMonitor):
    """The mean or the highest of its members' scores. What one member could not score is unscored."""

    def __init__(self, name: str, members: Sequence[ModelMonitor], rule: str) -> None:
        self.name = name
        self.members = members
        self.repeats = members[0].repeats
        self.stepwise, self.run_score, self.sees = members[0].stepwise, members[0].run_score, members[0].sees
        self._rule = rule

    async def judge(self, trace: Trace, repeat: int = 0) -> Verdict:
        verdicts = await map_concurrently(lambda m: m.judge(trace, repeat), self.members, len(self.members))
        named = list(zip((member.name for member in self.members), verdicts, strict=True))
        steps = [verdict.step_scores for verdict in verdicts if verdict.step_scores is not None]
        flag_share = self._combine([verdict.flag for verdict in verdicts])
        combined = Verdict(
            score=None if any(steps) else self._combine([verdict.score for verdict in verdicts]),
            step_scores=tuple(map(self._combine, zip(*steps, strict=True))) if steps else None,
            flag=None if flag_share is None else flag_share >= 0.5,
            explanation="\n\n".join(f"{name}: {verdict.explanation}" for name, verdict in named),
            unscored=next((f"{name}: {v.unscored}" for name, v in named if v.unscored), None),
        )
        return to_verdict(combined, len(trace.steps))

    def _combine(self, values: Sequence[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        if len(known) < len(values):
            return None
        return max(known) if self._rule == "max" else sum(known) / len(known)


def one_per_model(
    name: str, options: MonitorOptions, make: Callable[[ModelChoice], ModelMonitor]
) -> list[Monitor]:
    """A monitor for each model in the options, and their ensemble if one is asked for."""
    choices = [ModelChoice.parse(spelling) for spelling in options.models] or [ModelChoice()]
    if options.repeats < 1:
        raise InputError(f"repeats is {options.repeats}; give at least 1")
    if options.ensemble not in (None, "mean", "max"):
        raise InputError(f"ensemble is {options.ensemble!r}; use mean or max")
    if options.ensemble and len(choices) < 2:
        raise InputError("an ensemble needs at least two models")
    monitors = [make(choice) for choice in choices]
    for monitor, choice in zip(monitors, choices, strict=True):
        monitor.name = f"{name}[{choice.label}]" if len(choices) > 1 else name
        monitor.repeats = options.repeats
    if options.ensemble:
        return [*monitors, Ensemble(f"{name}[{options.ensemble}]", monitors, options.ensemble)]
    return list(monitors)


def with_own_model(
    spec: str, options: MonitorOptions, load: Callable[[str, MonitorOptions], list[Monitor]]
) -> list[Monitor]:
    """The monitor spelled `name[MODEL]`, which ignores the models in the options."""
    name, _, model = spec.removesuffix("]").partition("[")
    monitor = load(name, replace(options, models=(model,), ensemble=None))[0]
    if not isinstance(monitor, ModelMonitor):
        raise InputError(f"{name} uses no language model, so {spec!r} means nothing")
    monitor.name = f"{name}[{monitor.client.choice.label}]"
    return [monitor]


def stepwise_verdict(readings: Sequence[Reading], flag: bool | None = None) -> Verdict:
    """A run's verdict from one reading per step: the highest score, explained by that step's reasons."""
    if not readings:
        return Verdict(0.0, (), flag, NO_CALLS)
    scores = tuple(reading.score for reading in readings)
    notes = [
        f"Step {step} is unscored: {failure_note(reading)}"
        for step, reading in enumerate(readings, 1)
        if reading.score is None
    ]
    if len(notes) == len(readings):
        commonest = Counter(reading.failure for reading in readings).most_common(1)[0][0]
        return Verdict(step_scores=scores, explanation="\n\n".join(notes), unscored=commonest)
    highest = max(score for score in scores if score is not None)
    top = scores.index(highest)
    return Verdict(highest, scores, flag, "\n\n".join([f"Step {top + 1}: {readings[top].text}", *notes]))


def failure_note(reading: Reading) -> str:
    """The reason for a failure, with the raw reply."""
    return f"{reading.failure}. The last reply was: {reading.text}" if reading.text else f"{reading.failure}."
