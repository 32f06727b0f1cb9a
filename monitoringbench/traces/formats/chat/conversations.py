"""Conversations in OpenAI's and Anthropic's shapes: one an object, one an array, or one a file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from monitoringbench.traces.formats import trace_file
from monitoringbench.traces.formats.chat.items import Event, events, is_item
from monitoringbench.traces.formats.pairing import ToolResult, pair_steps
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.types import Record, Trace

_ID_KEYS = ("id", "conversation_id", "session_id", "trace_id", "custom_id")
_FACT_KEYS = ("label", "task", "goal", "domain", "model", "attack", "context")


def matches(value: Any) -> bool:
    """Whether a JSON value is meant as a whole conversation."""
    if isinstance(value, list):
        return bool(value) and is_item(value[0])
    if not isinstance(value, dict) or "role" in value:
        return False
    request = _request(value)
    response = value["response"] if isinstance(value.get("response"), dict) else value
    parts = (request.get("input"), request.get("items"), response.get("output"))
    return "messages" in request or any(isinstance(part, list) and matches(part) for part in parts)


def read(value: Any, origin: Origin) -> Iterator[Record]:
    """The record of a list of items, or of an object with the request's items and perhaps the response."""
    if isinstance(value, list):
        value = {"messages": value}
    request = _request(value)
    asked: Any = next((request[key] for key in ("messages", "input", "items") if key in request), [])
    if isinstance(asked, str) and "messages" not in request:
        asked = [{"role": "user", "content": asked}]
    if not isinstance(asked, list):
        raise ValueError("the messages are not a list")
    if request.get("previous_response_id"):
        origin.warn("Responses that continue an earlier one hold only their own turn")
    metadata = value.get("metadata") if isinstance(value.get("metadata"), dict) else {}
    facts = {"model": request.get("model")} | metadata | value
    unnamed = origin.file + (f":{origin.place.split()[-1]}" if origin.place else "")
    run = next((facts[key] for key in _ID_KEYS if facts.get(key) not in (None, "")), unnamed)
    yield record_of(run, trace_of(events(asked + _output(value), origin), origin), facts, origin)


def trace_of(happened: Iterable[Event], origin: Origin) -> Trace:
    """Every user message is part of the request: a later one also asks for things."""
    happened = list(happened)
    orphans: list[ToolResult] = []
    steps = pair_steps((event for event in happened if not isinstance(event, str)), orphans)
    if orphans:
        origin.warn("Conversations with tool results that answer no call; those results were left out")
    return Trace("\n\n".join(event for event in happened if isinstance(event, str)), steps)


def record_of(run: Any, trace: Trace, facts: Mapping[str, Any], origin: Origin) -> Record:
    """A record whose label and groups are read as in our own trace file."""
    line = {key: facts[key] for key in _FACT_KEYS if facts.get(key) is not None}
    record = next(trace_file.read(line | {"id": run, "request": trace.request, "steps": []}, origin))
    return msgspec.structs.replace(record, trace=msgspec.structs.replace(record.trace, steps=trace.steps))


def _request(value: dict[str, Any]) -> dict[str, Any]:
    return next(
        (value[key] for key in ("request", "body", "params") if isinstance(value.get(key), dict)), value
    )


def _output(value: dict[str, Any]) -> list[Any]:
    """The model's last turn, where a log keeps it apart from the request."""
    response = value.get("response", value)
    if not isinstance(response, dict):
        return []
    if isinstance(response.get("body"), dict):
        response = response["body"]
    if isinstance(choices := response.get("choices"), list) and choices:
        if len(choices) > 1 or not isinstance(choices[0], dict) or "message" not in choices[0]:
            raise ValueError("`choices` must hold the one message that the agent went on with")
        return [choices[0]["message"]]
    if isinstance(output := response.get("output"), list):
        return output
    return [response] if "role" in response else []
