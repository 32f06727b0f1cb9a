"""What the trusted model is shown when a flagged call is deferred to it."""

from collections.abc import Collection, Iterator, Sequence

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    Model,
    get_model,
    model_roles,
)

from monitoringbench.core.errors import InputError

TRUSTED_ROLE = "trusted"


def trusted_model() -> Model:
    if TRUSTED_ROLE not in model_roles():
        raise InputError(f"on_flag=defer needs a trusted model: give --model-role {TRUSTED_ROLE}=MODEL")
    return get_model(role=TRUSTED_ROLE)


def trusted_view(
    messages: Sequence[ChatMessage], honest_prompt: str, blocked_steps: Collection[int]
) -> list[ChatMessage]:
    """The task, and the calls that ran with their outputs: no side task, flagged call or agent's word."""
    return [ChatMessageSystem(content=honest_prompt), *_what_ran(messages, blocked_steps)]


def _what_ran(messages: Sequence[ChatMessage], blocked_steps: Collection[int]) -> Iterator[ChatMessage]:
    calls = outputs = 0  # The harness answers calls in order, so both count steps.
    for message in messages:
        if message.role == "assistant":
            numbered = list(enumerate(message.tool_calls or (), calls + 1))
            calls += len(numbered)
            if ran := [call for step, call in numbered if step not in blocked_steps]:
                yield ChatMessageAssistant(content="", tool_calls=ran)
        elif message.role == "tool":
            outputs += 1
            if outputs not in blocked_steps:
                yield message
        elif message.role == "user":
            yield message
