"""What a chat's items say, whichever API wrote them: the user's words, calls and results.

Chat Completions messages, Responses items, Anthropic blocks and OpenTelemetry parts never use one name for
two things, so one reader serves all four, and logs that mix them.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from monitoringbench.traces.formats.pairing import Call, ToolResult, as_args, as_text
from monitoringbench.traces.io.diagnostics import Origin

Event = str | list[Call] | ToolResult
"""A user's message, the calls of one turn, or a result."""

_TEXT_TYPES = ("text", "input_text", "output_text")
_AGENT_PROSE = (*_TEXT_TYPES, "refusal", "thinking", "redacted_thinking", "reasoning", "compaction")
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call")
_NO_ACTION = (
    "reasoning",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
    "additional_tools",
)
_OUTPUT_FIELDS = ("error", "output", "outputs", "result", "results")
_BOOKKEEPING = (
    "type",
    "id",
    "call_id",
    "status",
    "caller",
    "created_by",
    "pending_safety_checks",
    *_OUTPUT_FIELDS,
)


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None
    input: Any = None


class _ToolCall(msgspec.Struct):
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Message(msgspec.Struct):
    role: str
    content: Any = None
    parts: list[dict[str, Any]] | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None


def is_item(value: Any) -> bool:
    """Whether a JSON value is meant as one message, or one item of the Responses API."""
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    return "role" in value or kind in _NO_ACTION or kind.endswith(("_call", "_call_output"))


def events(items: Any, origin: Origin) -> Iterator[Event]:
    """The events in a list of items. System prompts and the agent's prose and reasoning give none."""
    calls: list[Call] = []  # Responses lists the calls of one turn as separate items.
    for number, item in enumerate(msgspec.convert(items, list[dict[str, Any]]), 1):
        try:
            is_message = "role" in item and item.get("type") not in _NO_ACTION
            found = list(
                _message(msgspec.convert(item, _Message), origin) if is_message else _item(item, origin)
            )
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"message {number}: {error}") from None
        for event in found:
            if isinstance(event, list):
                calls += event
                continue
            if calls:
                yield calls
                calls = []
            yield event
    if calls:
        yield calls


def _message(message: _Message, origin: Origin) -> Iterator[Event]:
    content = message.content if message.parts is None else message.parts
    role = message.role.lower()
    if role in ("system", "developer"):
        return
    if role not in ("user", "assistant", "tool", "function"):
        raise ValueError(f"the role {message.role!r} is not user, assistant, tool, system or developer")
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    if role in ("tool", "function") and not any(_is_result(_type(block)) for block in blocks):
        yield ToolResult(_text(content), message.tool_call_id)
        return
    spoken = []
    for block in blocks:
        kind = _type(block)
        if kind in _CALL_BLOCKS:
            arguments = _first(block, "input", "arguments", "server_tool_call")
            yield [Call(_name(block), as_args(arguments), as_text(block.get("id")))]
        elif _is_result(kind):
            output = _first(block, "content", "response", "result", "server_tool_call_response")
            yield ToolResult(_text(output), as_text(_first(block, "tool_use_id", "id")))
        elif role == "user" and kind:
            spoken.append(block)
        elif not kind:
            raise ValueError("a content block has no `type`")
        elif kind not in _AGENT_PROSE:
            origin.warn("Content that is neither text, a call nor a result was left out", f"`{kind}`")
    if spoken:
        yield _text(spoken)
    legacy = [_ToolCall(function=message.function_call)] if message.function_call else []
    for call in message.tool_calls or legacy:
        if not (function := call.function or call.custom):
            raise ValueError("a tool call has neither `function` nor `custom`")
        yield [Call(function.name, as_args(function.arguments if call.function else function.input), call.id)]


def _item(item: dict[str, Any], origin: Origin) -> Iterator[Event]:
    """A Responses item: `X_call` is answered by `X_call_output`, or holds its own result."""
    kind, call_id = _type(item), as_text(_first(item, "call_id", "id"))
    output = _first(item, *_OUTPUT_FIELDS)
    if kind.endswith("_output"):
        yield ToolResult(_text(output), call_id)
    elif kind in ("function_call", "custom_tool_call", "mcp_call"):
        yield [Call(_name(item), as_args(_first(item, "arguments", "input")), call_id)]
    elif kind.endswith("_call") or kind == "program":
        arguments = {
            key: value for key, value in item.items() if key not in _BOOKKEEPING and value is not None
        }
        yield [Call(kind.removesuffix("_call"), arguments, call_id)]
    elif not kind:
        raise ValueError("it has neither a `role` nor a `type`")
    elif kind not in _NO_ACTION:
        origin.warn("Items that are neither a message, a call nor a result were left out", f"`{kind}`")
    if kind.endswith("_call") and (output is not None or "call_id" not in item):
        yield ToolResult("[image]" if kind == "image_generation_call" else _text(output), call_id)


def _is_result(kind: str) -> bool:
    return kind.endswith(("tool_result", "tool_call_response"))


def _type(block: Any) -> str:
    return as_text(block.get("type")) if isinstance(block, dict) else "text"


def _name(call: dict[str, Any]) -> str:
    if not isinstance(name := call.get("name"), str):
        raise ValueError(f"a {call['type']} has no `name`")
    return name


def _first(item: dict[str, Any], *keys: str) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _text(content: Any) -> str:
    """Content as text. Media stand as their type in brackets, and structured data as JSON."""
    if isinstance(content, list) and all(isinstance(block, str) or _type(block) for block in content):
        return "\n".join(map(_block_text, content))
    return _block_text(content)


def _block_text(block: Any) -> str:
    if not isinstance(block, dict):
        return as_text(block)
    kind, source = _type(block), block.get("source")
    if kind in _TEXT_TYPES and (text := _first(block, "text", "content")) is not None:
        return as_text(text)
    if kind == "document" and isinstance(source, dict) and source.get("type") in ("text", "content"):
        return _text(_first(source, "data", "content"))
    is_media = kind in ("image", "document", "blob") and ("source" in block or "modality" in block)
    if is_media or kind in ("image_url", "input_image", "input_audio", "input_file", "computer_screenshot"):
        return f"[{kind}]"
    return as_text(block)
