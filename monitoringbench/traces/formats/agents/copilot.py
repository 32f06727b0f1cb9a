"""The `events.jsonl` of GitHub Copilot CLI."""

from collections.abc import Iterator
from typing import Any

from monitoringbench.traces.formats.accounting import Entry
from monitoringbench.traces.formats.agents.lines import fields, name, understood, unknown
from monitoringbench.traces.formats.chat.content import content_text, first
from monitoringbench.traces.formats.chat.items import content_entries, item_entries
from monitoringbench.traces.formats.pairing import Call, ToolResult, Words, as_args, as_text
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_values import LogLines
from monitoringbench.traces.sessions import Piece

_OPENINGS = ("session.start", "session.resume", "user.message", "assistant.message")
_BOOKKEEPING = ("session.", "hook.", "permission.", "system.", "subagent.", "skill.", "external_tool.")


def matches(value: Any) -> bool:
    """Whether a JSON value is meant as one of its events."""
    return isinstance(value, dict) and value.get("type") in _OPENINGS and isinstance(value.get("data"), dict)


def read(lines: LogLines, origin: Origin) -> Iterator[Piece]:
    """A piece for each session in the file."""
    pieces = [Piece(origin.file)]
    callers: dict[str | None, str] = {}
    for value in lines:
        line = fields(value)
        data = fields(line.get("data"))
        if line.get("type") == "session.start" and (run := name(data.get("sessionId"))):
            pieces[len(pieces) - (not pieces[-1].entries) :] = [Piece(run)]
        pieces[-1].model = pieces[-1].model or name(first(data, "selectedModel", "newModel", "model")) or None
        pieces[-1].add(line.get("timestamp"), *understood(_entries, line, data, callers))
    for piece in pieces:
        piece.incomplete = lines.lost > 0
        yield piece


def _entries(line: dict[str, Any], data: dict[str, Any], callers: dict[str | None, str]) -> Iterator[Entry]:
    kind, call_id = name(line.get("type")), name(data.get("toolCallId"))
    agent = name(line.get("agentId") or data.get("parentToolCallId"))
    if kind == "user.message":
        if data.get("source") in (None, "user"):
            yield from content_entries(data.get("content"), "user", agent)
    elif kind == "assistant.message":
        yield Words(as_text(data.get("reasoningText")), "reasoning", agent)
        message = {
            "role": "assistant",
            "content": data.get("content"),
            "tool_calls": data.get("toolRequests"),
        }
        for entry in item_entries(message, agent):
            if isinstance(entry, list):
                callers[entry[0].id] = agent
            yield entry
    elif kind in ("tool.execution_start", "tool.user_requested"):
        if call_id not in callers:
            callers[call_id] = agent
            arguments = as_args(data.get("arguments"))
            yield [Call(name(data.get("toolName")), arguments, call_id, agent, kind == "tool.user_requested")]
    elif kind == "tool.execution_complete":
        output = first(fields(data.get("result")), "content") or fields(data.get("error")).get("message")
        yield ToolResult(content_text(output), call_id, callers.get(call_id, agent))
    elif not kind.startswith(_BOOKKEEPING):
        yield from unknown(line, kind)
