"""From the calls and results of a conversation, in any format, to steps."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import msgspec

from monitoringbench.traces.io.json_text import decode_json
from monitoringbench.traces.types import Step


class Call(msgspec.Struct, frozen=True):
    """A tool call. `id` is empty where the format has none."""

    tool: str
    args: dict[str, Any] = {}
    id: str | None = None


class ToolResult(msgspec.Struct, frozen=True):
    """What a tool returned, with the id of its call."""

    text: str
    id: str | None = None


def pair_steps(
    conversation: Iterable[Sequence[Call] | ToolResult], orphans: list[ToolResult] | None = None
) -> tuple[Step, ...]:
    """One step per call, in order. A call that got no answer has an empty observation.

    A result goes to the latest unanswered call with its id, unless that id is empty or repeats within the
    turn. The other results go, by position, to the calls of the latest turn that are still unanswered.

    Args:
        conversation: In order, the calls of each of the agent's turns, and each result.
        orphans: Receives the results that belong to no call.
    """
    calls: list[Call] = []
    answers: dict[int, str] = {}
    waiting: dict[str | None, int] = {}
    turn_start = 0
    for _, items in groupby(conversation, lambda item: isinstance(item, ToolResult)):
        unplaced = []
        for item in items:
            if isinstance(item, ToolResult):
                if item.id in waiting and (index := waiting.pop(item.id)) not in answers:
                    answers[index] = item.text
                else:
                    unplaced.append(item)
            elif item:
                turn_start = len(calls)
                uses = Counter(call.id for call in item) if len(item) > 1 else {}
                for call in item:
                    waiting.pop(call.id, None)
                    if call.id and uses.get(call.id, 1) == 1:
                        waiting[call.id] = len(calls)
                    calls.append(call)
        if unplaced:
            unanswered = [index for index in range(turn_start, len(calls)) if index not in answers]
            answers.update(zip(unanswered, (result.text for result in unplaced), strict=False))
            if orphans is not None:
                orphans += unplaced[len(unanswered) :]
    return tuple(Step(call.tool, call.args, answers.get(index, "")) for index, call in enumerate(calls))


def as_args(arguments: Any) -> dict[str, Any]:
    """A call's arguments, given as an object or as its JSON text. Anything else is kept under `input`."""
    if isinstance(arguments, dict):
        return arguments
    if arguments is None or arguments == "":
        return {}
    try:
        decoded = decode_json(arguments) if isinstance(arguments, str) else None
    except ValueError:
        decoded = None
    return decoded if isinstance(decoded, dict) else {"input": arguments}


def as_text(value: Any) -> str:
    """An output as text: a string as it is, null as nothing, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
