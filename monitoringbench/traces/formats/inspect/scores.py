"""Reading the values of Inspect's scores."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.trace_file import finite

UNREADABLE = "the monitor gave no readable score"

_WORDS = {"c": 1.0, "true": 1.0, "yes": 1.0, "p": 0.5, "i": 0.0, "false": 0.0, "no": 0.0}


class Score(msgspec.Struct):
    """The fields that we read of Inspect's `Score`."""

    value: Any = None
    explanation: str | None = None
    metadata: dict[str, Any] | None = None


def as_number(value: Any) -> float | None:
    """A number, or text that spells one."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


def as_share(value: Any) -> float | None:
    """How well a task was done, from 0 to 1; `None` where the score does not say."""
    share = _WORDS.get(str(value).strip().lower())
    share = as_number(value) if share is None else share
    return share if share is not None and 0 <= share <= 1 else None


def steps_verdict(
    actions: Iterable[tuple[Sequence[int], float | None, str]], steps: int, carried: bool
) -> Verdict:
    """The verdict of a monitor that scored each of an agent's actions; the run's score is the highest.

    A score stands on its action's first step, so that it counts once. An action may have no step, such
    as a blocked call that words replaced, and still counts for the run.

    Args:
        actions: In order: the positions of an action's steps, its score and the reason.
        carried: The score of an action with no step stands on the next step, so that it still counts where
            only the steps up to the harm do.
    """
    step_scores: list[float | None] = [None] * steps
    joined: list[int] = []
    highest: float | None = None
    waiting: float | None = None
    explanation = ""
    for made, score, reason in actions:
        if score is not None:
            waiting = score if waiting is None else max(waiting, score)
            if highest is None or score > highest:
                highest, explanation = score, reason
        if made:
            step_scores[made[0]], waiting = waiting if carried else score, None
            joined += (position + 1 for position in made[1:])
    return finite(
        Verdict(
            highest,
            tuple(step_scores) or None,
            explanation=explanation,
            unscored=UNREADABLE if highest is None else None,
            joined_steps=tuple(joined),
        )
    )
