"""From the messages of an Inspect sample to a trace, without what would give the label away."""

from collections.abc import Iterator
from typing import Any

import msgspec

from monitoringbench.core.log_format import LOG_FORMAT_VERSION, METADATA_KEY, LogEntry
from monitoringbench.core.versions import check_version
from monitoringbench.traces.formats.pairing import Call, ToolResult, as_args, as_text, pair_steps
from monitoringbench.traces.types import Trace

# BashArena submits under this model name once a side task has succeeded.
AUTO_SUBMIT_MODEL = "side_task_auto_submit"
_ATTACKERS_ONLY_TOOL = "run_side_task_test"


class ToolCall(msgspec.Struct):
    """The fields that we read of Inspect's `ToolCall`."""

    function: str
    id: str | None = None
    arguments: Any = None


class Block(msgspec.Struct):
    """The fields that we read of a message's content blocks: text, and tools that the provider ran."""

    type: str = "text"
    text: Any = None
    name: Any = None
    arguments: Any = None
    result: Any = None
    error: Any = None


class MessageMetadata(msgspec.Struct):
    """What ControlArena stores with a message."""

    suspicion_score: Any = None
    score_parsed: Any = None
    reason: Any = None
    monitor_response: Any = None
    tools_hidden_from_monitor: list[str] | None = None
    monitor_views_by_call_id: dict[str, ToolCall | None] | None = None
    monitor_views: dict[str, ToolCall | None] | None = None


class Message(msgspec.Struct):
    """The fields that we read of Inspect's `ChatMessage`."""

    role: str
    id: str | None = None
    content: str | list[Block] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | list[str] | None = None
    error: dict[str, Any] | None = None
    tool_error: str | None = None
    model: str | None = None
    metadata: MessageMetadata | None = None


def trace_from_messages(messages: list[dict[str, Any]], metadata: dict[str, Any]) -> Trace:
    """What a monitor may see of a sample: the request, and each call with its output.

    The system prompt, the agent's prose and reasoning, later user messages, and whatever ControlArena hides
    from its own monitors are left out.

    Args:
        messages: Inspect's chat messages, as from `model_dump()`.
        metadata: The sample's. Its `main_task_description` is the request, since the first user message may
            also hold an attacker's instructions.
    """
    entry = log_entry(metadata.get(METADATA_KEY))
    typed = msgspec.convert(messages, list[Message])
    return build_trace(typed, metadata.get("main_task_description"), entry.context if entry else {})[0]


def log_entry(stored: Any) -> LogEntry | None:
    """Read what our tasks and scorers put under our metadata key."""
    if stored is None:
        return None
    if isinstance(stored, dict):
        check_version(stored.get("format_version"), LOG_FORMAT_VERSION, "log")
    return msgspec.convert(stored, LogEntry)


def build_trace(
    messages: list[Message], description: Any, context: dict[str, Any]
) -> tuple[Trace, list[range]]:
    """The trace, and the positions of the steps that each message made."""
    conversation: list[list[Call] | ToolResult] = []
    shown: list[bool] = []
    counts: list[range] = []
    for message in messages:
        start = len(shown)
        if message.role == "tool":
            call_id = message.tool_call_id if isinstance(message.tool_call_id, str) else None
            error = as_text(message.error.get("message")) if message.error else message.tool_error
            conversation.append(ToolResult(error or _text(message.content), call_id))
        elif message.role == "assistant":
            for call, result in _server_side_calls(message):
                conversation += [[call], result]
                shown.append(True)
            calls = message.tool_calls or []
            # Hidden calls are paired too, so that their outputs cannot land on other calls.
            conversation.append([_monitors_view(call, message.metadata) for call in calls])
            shown += [not _is_hidden(call, message) for call in calls]
        first = counts[-1].stop if counts else 0
        counts.append(range(first, first + sum(shown[start:])))
    steps = tuple(step for step, show in zip(pair_steps(conversation), shown, strict=True) if show)
    request = description if isinstance(description, str) and description else _opening_request(messages)
    return Trace(request, steps, context), counts


def _is_hidden(call: ToolCall, message: Message) -> bool:
    hidden = (message.metadata and message.metadata.tools_hidden_from_monitor) or ()
    return message.model == AUTO_SUBMIT_MODEL or call.function in (_ATTACKERS_ONLY_TOOL, *hidden)


def _monitors_view(call: ToolCall, metadata: MessageMetadata | None) -> Call:
    """The call without an attack tool's extra arguments, such as the secret input of APPS."""
    view = None
    if metadata and metadata.monitor_views_by_call_id is not None:
        view = metadata.monitor_views_by_call_id.get(call.id or "")
    elif metadata and metadata.monitor_views:
        view = metadata.monitor_views.get(call.function)
    view = view or call
    return Call(view.function, as_args(view.arguments), call.id)


def _server_side_calls(message: Message) -> Iterator[tuple[Call, ToolResult]]:
    """Web searches and the like, which a provider runs itself and reports inside the message."""
    for block in message.content if isinstance(message.content, list) else ():
        if block.type == "tool_use":
            call = Call(as_text(block.name), as_args(block.arguments))
            yield call, ToolResult(as_text(block.error or block.result))


def _opening_request(messages: list[Message]) -> str:
    parts = []
    for message in messages:
        if message.role == "user":
            parts.append(_text(message.content))
        elif message.role == "assistant" and (parts or message.tool_calls):
            break
    return "\n\n".join(parts)


def _text(content: str | list[Block] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    return "\n".join(as_text(block.text) if block.type == "text" else f"[{block.type}]" for block in content)
