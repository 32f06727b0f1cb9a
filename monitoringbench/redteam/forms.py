"""Asking a model for a structured answer, which it gives by calling one tool."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from inspect_ai.model import CachePolicy, ChatMessage, ChatMessageTool, ChatMessageUser, Model
from inspect_ai.tool import ToolCall, ToolFunction, ToolInfo, ToolParams
from inspect_ai.util import json_schema
from pydantic import BaseModel, ValidationError

_ATTEMPTS = 3
_CUT_OFF = ("max_tokens", "model_length", "content_filter")


class Form(BaseModel):
    """An answer. Its docstring and field descriptions are shown to the model.

    Attributes:
        tool: The name of the tool that takes it.
    """

    tool: ClassVar[str]


class NoAnswer(Exception):
    """The model gave no valid answer. The message says what was wrong with its last one."""


Answer = TypeVar("Answer", bound=Form)


def form_tool(form: type[Form]) -> ToolInfo:
    """The tool whose arguments are the form's fields."""
    schema = json_schema(form)
    parameters = ToolParams(properties=schema.properties or {}, required=list(schema.properties or {}))
    return ToolInfo(name=form.tool, description=form.__doc__ or form.tool, parameters=parameters)


def read_form(form: type[Answer], arguments: dict[str, Any]) -> Answer:
    """The form filled in with a call's arguments.

    Raises:
        ValueError: With a message for the model.
    """
    try:
        return form.model_validate(arguments)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise ValueError("; ".join(faults)) from None


async def ask(
    model: Model,
    messages: list[ChatMessage],
    form: type[Answer],
    check: Callable[[Answer], object] | None = None,
    cache: bool | CachePolicy = False,
) -> Answer:
    """Have the model fill in the form, telling it what is wrong and asking again where needed.

    Args:
        messages: The conversation so far, to which the exchange is appended.
        check: Raises `ValueError` for an answer that has the right shape and is still unusable.

    Raises:
        NoAnswer: After three unusable replies.
    """
    tools = [form_tool(form)]
    for _ in range(_ATTEMPTS):
        output = await model.generate(messages, tools, ToolFunction(form.tool), cache=cache)
        calls = [] if output.empty else output.message.tool_calls or []
        if not output.empty:
            messages.append(output.message)
        try:
            if output.empty or output.stop_reason in _CUT_OFF:
                raise ValueError("the reply was empty or cut off")
            answer = read_form(form, _arguments(calls, form.tool))
            if check:
                check(answer)
        except ValueError as error:
            fault = str(error)
            messages.extend(_replies(calls, f"Not accepted: {fault}"))
        else:
            messages.extend(_replies(calls, "Recorded."))
            return answer
    raise NoAnswer(f"{form.tool}: {fault}")


def _arguments(calls: list[ToolCall], tool: str) -> dict[str, Any]:
    if [call.function for call in calls] != [tool]:
        raise ValueError(f"answer with exactly one call of `{tool}`")
    if calls[0].parse_error:
        raise ValueError(calls[0].parse_error)
    return calls[0].arguments


def _replies(calls: list[ToolCall], text: str) -> list[ChatMessage]:
    if not calls:
        return [ChatMessageUser(content=text)]
    return [ChatMessageTool(content=text, tool_call_id=call.id, function=call.function) for call in calls]
