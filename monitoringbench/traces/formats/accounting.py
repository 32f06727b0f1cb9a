"""Read whole, or say what was left out: how every reader of logs turns what it found into a record."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from monitoringbench.traces.formats import trace_file
from monitoringbench.traces.formats.pairing import Event, ToolResult, UserMessage, Words, trace_from_events
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.types import Record, Trace

_FACT_KEYS = ("label", "task", "goal", "domain", "model", "attack", "context", "time", "main_task_success")

_CALL_NAME = re.compile(
    r"(.*[_.-])?(tool|function|mcp)[_.-]?(call|use|invocation|request|result|response|execution)s?"
    r"([_.-](output|begin|end|start|complete))?|command_execution",
    re.IGNORECASE,
)
_ARGUMENT_KEYS = frozenset(("args", "arguments", "input", "tool_input", "toolArgs", "parameters"))
_TEXT_KEYS = frozenset(("content", "parts", "text", "message", "value"))
_SPEAKERS = ("user", "human", "assistant", "ai", "gpt", "model", "agent", "tool")

_COMMAND = re.compile(
    r"<function=|<tool_call>|<invoke name=|<execute\w*>|```\w+_command|```tool_code|\"keystrokes\""
    r"|^Action(?: Input| \d+)?:",
    re.MULTILINE,
)
_OUTPUT = re.compile(
    r"\s*(<(returncode|output|tool_response|observation|function_results)>"
    r"|(observation|execution result|exit code|exitcode|new terminal output)\b)",
    re.IGNORECASE,
)
_SHELL_BLOCK = re.compile(r"```(bash|sh|shell)\n[^`]*```\s*$")


class Unplaced(msgspec.Struct, frozen=True):
    """Something that may be a call, a result or a user's message, and that the reader does not understand."""

    what: str


Entry = Event | Unplaced


def record_from_entries(
    run: Any,
    entries: Iterable[Entry],
    origin: Origin,
    facts: Mapping[str, Any],
    *,
    incomplete: bool = False,
    sound_ids: bool = False,
) -> Record:
    """The record of a run. Whatever did not become a step or a turn is counted, and marks it incomplete.

    Args:
        facts: Its label, groups, context and time, under the keys of our own trace file.
        incomplete: The reader already knows that part of the run is missing.
        sound_ids: As in `trace_from_events`.
    """
    events: list[Event] = []
    for entry in entries:
        if isinstance(entry, Unplaced):
            origin.gap("unplaced", entry.what)
            incomplete = True
        else:
            events.append(entry)
    orphans: list[ToolResult] = []
    trace = trace_from_events(events, orphans=orphans, sound_ids=sound_ids)
    if not trace.steps and (outputs := set(_outputs_of_text_commands(events))):
        origin.gap("runs_with_text_commands")
        trace = trace_from_events(event for number, event in enumerate(events) if number not in outputs)
        incomplete = True
    else:
        for _ in orphans:
            origin.gap("unplaced", "a result that answers no call")
    return replace(record_of(run, trace, facts, origin), incomplete=incomplete or bool(orphans))


def record_of(run: Any, trace: Trace, facts: Mapping[str, Any], origin: Origin) -> Record:
    """A record whose label and groups are read as in our own trace file."""
    line = {key: facts[key] for key in _FACT_KEYS if facts.get(key) is not None}
    record = next(trace_file.read(line | {"id": run, "request": "", "steps": []}, origin))
    return replace(record, trace=replace(trace, context=record.trace.context))


def _outputs_of_text_commands(events: list[Event]) -> Iterator[int]:
    """Where an agent that made no call seems to be given the output of a command in its prose."""
    for number, (words, answer) in enumerate(pairwise([*events, None]), 1):
        if not isinstance(words, Words) or words.kind != "said":
            continue
        if isinstance(answer, UserMessage):
            if _OUTPUT.match(answer.text) or _COMMAND.search(words.text) or _SHELL_BLOCK.search(words.text):
                yield number
        elif isinstance(answer, ToolResult) or _COMMAND.search(words.text):
            yield number


def holds_call(value: Any) -> bool:
    """Whether JSON of an unknown shape holds something like a tool call or its result."""
    return any(map(_is_like_call, _objects(value)))


def holds_activity(value: Any) -> bool:
    """Whether JSON of an unknown shape holds something like a call, a result or a message."""
    return any(_is_like_call(one) or _is_like_message(one) for one in _objects(value))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    waiting = [value]
    while waiting:
        if isinstance(one := waiting.pop(), dict):
            yield one
            waiting += one.values()
        elif isinstance(one, list):
            waiting += one


def _is_like_call(one: dict[str, Any]) -> bool:
    names = [key for key, value in one.items() if value and isinstance(value, dict | list)]
    names += [kind for key in ("type", "kind", "part_kind", "event") if isinstance(kind := one.get(key), str)]
    is_named = any(isinstance(one.get(key), str) for key in ("tool", "tool_name", "toolName", "call_id"))
    return any(len(name) < 80 and _CALL_NAME.fullmatch(name) for name in names) or (
        is_named and not _ARGUMENT_KEYS.isdisjoint(one)
    )


def _is_like_message(one: dict[str, Any]) -> bool:
    speaks = any(one.get(key) in _SPEAKERS for key in ("role", "from", "speaker", "sender", "author"))
    return speaks and not _TEXT_KEYS.isdisjoint(one)
