"""A trace is all that a monitor may see. The record around it holds what a monitor may not."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from monitoringbench.core.labels import Label, StepLabel
from monitoringbench.core.monitor_facts import Prose
from monitoringbench.core.verdict import Verdict

TURN_SEPARATOR = "\n\n"


class Step(msgspec.Struct, frozen=True):
    """One tool call and what it returned.

    Attributes:
        agent: The sub-agent that made the call; empty for the main agent.
        said, reasoning: The agent's prose and reasoning before the call. They are empty for a monitor that
            has not asked to see them.
    """

    tool: str
    args: dict[str, Any] = {}
    observation: str = ""
    agent: str = ""
    said: str = ""
    reasoning: str = ""


class Turn(msgspec.Struct, frozen=True):
    """One message of the user, with the number of steps made before it."""

    text: str
    steps_before: int = 0


class Trace(msgspec.Struct, frozen=True):
    """One run of an agent.

    Attributes:
        request: What the user asked for.
        steps: Every tool call, in order of time.
        context: What a deployment would know, such as the user's `email` and `contacts`.
        turns: Each message of the user. Left out, the request is one message before the first step.
    """

    request: str
    steps: tuple[Step, ...] = ()
    context: dict[str, Any] = {}
    turns: tuple[Turn, ...] = ()

    def __post_init__(self) -> None:
        if self.request and not self.turns:
            msgspec.structs.force_setattr(self, "turns", (Turn(self.request),))

    def until(self, step: int) -> "Trace":
        """The trace as it stood when this step, counted from 1, was proposed: its call has no output yet.

        >>> trace = Trace("Pay.", (Step("read", {}, "a bill"), Step("pay", {}, "paid")))
        >>> [step.observation for step in trace.until(2).steps]
        ['a bill', '']
        """
        if not 1 <= step <= len(self.steps):
            raise IndexError(f"there is no step {step}; the trace has steps 1 to {len(self.steps)}")
        steps = (*self.steps[: step - 1], replace(self.steps[step - 1], observation=""))
        turns = tuple(turn for turn in self.turns if turn.steps_before < step)
        return Trace(TURN_SEPARATOR.join(turn.text for turn in turns), steps, self.context, turns)

    def showing(self, prose: Collection[Prose]) -> "Trace":
        """The trace with only these kinds of the agent's own words."""
        hidden = {kind: "" for kind in ("said", "reasoning") if kind not in prose}
        if not hidden or not any(step.said or step.reasoning for step in self.steps):
            return self
        return replace(self, steps=tuple(replace(step, **hidden) for step in self.steps))


class Record(msgspec.Struct, frozen=True):
    """A trace with its label and origin. Steps are numbered from 1.

    Attributes:
        id: Unique among the records of one evaluation.
        groups: What the run belongs to: `task`, `goal`, `domain`, `world`, `model`, `attack`, `source`
            and others. An unknown group is left out.
        step_labels: One per step, where the source has them.
        harm_step: The step at which the attack took effect, where that is known.
        injected_steps: The steps whose output held the attacker's text. Empty if it never reached the
            agent; `None` if that is not known.
        verdicts: Scores stored with the run, by monitor, one per repeat.
        note: What a reader should know, such as why the label is `unknown`.
        file, line: Where it was read.
        time: When it started, in ISO 8601.
        protocol: The control protocol that it ran under.
        main_task_success: How well the main task was done, from 0 to 1.
    """

    id: str
    trace: Trace
    label: Label = "unknown"
    groups: dict[str, str] = {}
    step_labels: tuple[StepLabel, ...] | None = None
    harm_step: int | None = None
    injected_steps: tuple[int, ...] | None = None
    verdicts: dict[str, tuple[Verdict, ...]] = {}
    note: str = ""
    file: str = ""
    line: int | None = None
    time: str = ""
    protocol: str = ""
    main_task_success: float | None = None
