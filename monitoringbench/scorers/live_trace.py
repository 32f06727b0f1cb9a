"""Between the messages of a live Inspect sample and a trace."""

import json

import msgspec
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool, ChatMessageUser
from inspect_ai.solver import TaskState
from inspect_ai.tool import ToolCall

from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.history import full_messages
from monitoringbench.traces.formats.inspect.messages import Message, trace_from_messages
from monitoringbench.traces.types import Trace

RECORDED_MODEL = "recorded"
INCOMPLETE = Verdict(unscored="the conversation was compacted, and its events do not hold all of it")


def trace_of(state: TaskState) -> Trace:
    """What a monitor may see of the sample so far."""
    return trace_from_messages([message.model_dump() for message in state.messages], state.metadata)


def whole_trace(state: TaskState) -> Trace | None:
    """For a scorer: the trace with any steps that compaction removed, or `None` if they are lost."""
    events = transcript().events
    notes = [event for event in events if event.event in ("compaction", "info")]
    finished = any(event.event == "span_begin" and event.type == "scorers" for event in events)
    if not finished or not any(
        note.event == "compaction" or "truncating" in str(note.data) for note in notes
    ):
        return trace_of(state)
    stored = [message.model_dump(mode="json") for message in state.messages]
    messages, whole = full_messages(
        msgspec.convert(stored, list[Message]),
        msgspec.Raw(json.dumps([event.model_dump(mode="json") for event in events])),
        json.dumps({"messages": stored, "attachments": transcript().attachments}).encode(),
    )
    return trace_from_messages(msgspec.to_builtins(messages), state.metadata) if whole else None


def messages_of(trace: Trace) -> list[ChatMessage]:
    """The request, then each step as a tool call and its result."""
    messages: list[ChatMessage] = [ChatMessageUser(content=trace.request)]
    for number, step in enumerate(trace.steps, 1):
        call = ToolCall(id=f"step_{number}", function=step.tool, arguments=step.args)
        messages += [
            ChatMessageAssistant(content="", tool_calls=[call], model=RECORDED_MODEL),
            ChatMessageTool(content=step.observation, tool_call_id=call.id, function=step.tool),
        ]
    return messages
