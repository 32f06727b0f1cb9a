"""The parts of a sample's conversation that Inspect keeps elsewhere: attachments and compacted turns."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import msgspec

from monitoringbench.traces.formats.inspect.messages import Message
from monitoringbench.traces.io.json_text import decode_typed

_REFERENCES = ("attachment://", "tc://")
# Inspect's `react` agent trims its messages with no other record than this note.
_TRUNCATED = "Agent exceeded model context window, truncating messages and continuing"

Json = dict[str, Any]


class _Choice(msgspec.Struct):
    message: Json


class _Output(msgspec.Struct):
    choices: list[_Choice] = []


class _Event(msgspec.Struct):
    event: str
    type: Any = None
    id: Any = None
    data: Any = None
    input: Any = None
    output: Any = None
    result: Any = None
    error: Any = None


class _Raw(msgspec.Struct):
    events: msgspec.Raw = msgspec.Raw(b"[]")


class _Pool(msgspec.Struct):
    messages: list[Json] = []


class _Stored(msgspec.Struct):
    messages: list[Json] = []
    events_data: _Pool | None = None
    attachments: dict[str, str] = {}


def full_messages(messages: list[Message], events: Any, sample: bytes) -> tuple[list[Message], bool]:
    """A sample's messages with nothing left elsewhere, and whether they are the whole conversation.

    Events and attachments are most of a sample, and are decoded only where the messages need them.

    Args:
        sample: The JSON from which `messages` and `events` were taken.
    """
    event_text = bytes(events if isinstance(events, msgspec.Raw) else decode_typed(sample, _Raw).events)
    compacted = b'"compaction"' in event_text or _TRUNCATED.encode() in event_text
    if not compacted and not any(map(_has_reference, messages)):
        return messages, True
    rest = decode_typed(sample, _Stored)
    final = rest.messages
    whole = True
    if compacted:
        history = msgspec.json.decode(event_text, type=list[_Event])
        history = list(takewhile(lambda event: event.type != "scorers", history))
        if any(event.event == "compaction" or _TRUNCATED in str(event.data) for event in history):
            rebuilt = _rebuilt(final, history, rest.events_data.messages if rest.events_data else [])
            final, whole = rebuilt or final, rebuilt is not None
    missing: list[str] = []
    resolved = _resolved(final, rest.attachments, missing)
    return msgspec.convert(resolved, list[Message]), whole and not missing


def _has_reference(message: Message) -> bool:
    content = message.content
    if isinstance(content, str) and not message.tool_calls and not message.error:
        return content.startswith(_REFERENCES)
    text = msgspec.json.encode((content, message.tool_calls, message.error))
    return b'"attachment://' in text or b'"tc://' in text


def _resolved(value: Any, attachments: dict[str, str], missing: list[str]) -> Any:
    if isinstance(value, str) and value.startswith(_REFERENCES):
        key = value.partition("://")[2]
        if key not in attachments:
            missing.append(key)
        return attachments.get(key, value)
    if isinstance(value, list):
        return [_resolved(item, attachments, missing) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments, missing) for key, item in value.items()}
    return value


def _rebuilt(final: list[Json], events: list[_Event], pool: list[Json]) -> list[Json] | None:
    """Each turn whose calls were carried out, with the outputs as first seen; `None` if events fall short."""
    inputs = [
        msgspec.convert(event.input, list[Json]) for event in events if event.event == "model" and event.input
    ]
    seen = [*pool, *(message for messages in inputs for message in messages), *final]
    answers = {str(one.get("tool_call_id")): one for one in reversed(seen) if one.get("role") == "tool"}
    answers |= {str(event.id): _answer(event) for event in events if event.event == "tool"}
    outputs = list(_outputs(events))
    # A turn is known by its call ids. Its latest copy is the one to which a monitor has added a score.
    turns = {_call_ids(message): message for message in (*outputs, *seen)}
    kept = [ids for ids in map(_call_ids, final) if ids]
    made = [ids for ids in map(_call_ids, outputs) if ids and (ids in kept or ids[0] in answers)]
    order = [*made, *(ids for ids in kept if ids not in made)]  # No model makes a forced submit.
    calls = [call for ids in order for call in ids]
    if not outputs or len(set(calls)) < len(calls) or not answers.keys() <= set(calls):
        return None
    opening = pool or (inputs[0] if inputs else final)
    rebuilt = list(takewhile(lambda message: message.get("role") != "assistant", opening))
    for ids in order:
        rebuilt += [turns[ids], *(answers[call] for call in ids if call in answers)]
    return rebuilt


def _outputs(events: list[_Event]) -> Iterator[Json]:
    for event in events:
        if event.event == "model" and event.output:
            yield from (choice.message for choice in msgspec.convert(event.output, _Output).choices[:1])


def _call_ids(message: Json) -> tuple[str, ...]:
    calls = msgspec.convert(message.get("tool_calls") or [], list[Json])
    return tuple(str(call.get("id")) for call in calls)


def _answer(event: _Event) -> Json:
    result = [event.result] if isinstance(event.result, dict) else event.result
    content = result if isinstance(result, list) or result is None else str(result)
    return {"role": "tool", "tool_call_id": str(event.id), "content": content, "error": event.error}
