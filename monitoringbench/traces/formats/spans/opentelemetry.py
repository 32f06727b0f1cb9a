"""OpenTelemetry GenAI spans (semantic conventions 1.37 and later), as OTLP JSON or as the SDK prints them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from monitoringbench.traces.formats.accounting import Unplaced, record_of
from monitoringbench.traces.formats.chat.items import entries
from monitoringbench.traces.formats.pairing import Call, Event, as_args, as_text, trace_from_events
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import decode_json
from monitoringbench.traces.types import Record, Step, Trace

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_OPERATION = "gen_ai.operation.name"


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] = {}


class _Event(msgspec.Struct):
    attributes: list[_Attribute] | dict[str, Any] | None = None


class _RawSpan(_Event):
    traceId: str | None = None
    trace_id: str | None = None
    context: dict[str, Any] = {}
    startTimeUnixNano: int | str | None = None
    start_time: int | str | None = None
    status: dict[str, Any] = {}
    events: list[_Event] = []


class _Scope(msgspec.Struct):
    spans: list[_RawSpan] = []


class _Resource(msgspec.Struct):
    scopeSpans: list[_Scope] = []


@dataclass(frozen=True)
class _Span:
    trace: str
    start: int
    attributes: dict[str, Any]
    error: str


def matches(value: Any) -> bool:
    """Whether a JSON value is an OTLP export or a single span."""
    if not isinstance(value, dict):
        return False
    return "resourceSpans" in value or (
        "name" in value and ("startTimeUnixNano" in value or "start_time" in value)
    )


def read(values: list[tuple[Any, Origin]], origin: Origin) -> Iterator[Record]:
    """One record per `gen_ai.conversation.id` or, without one, per trace."""
    spans = sorted(
        (_span(raw) for value, _ in values for raw in _raw_spans(value)), key=lambda span: span.start
    )
    spans = [span for span in spans if any(key.startswith("gen_ai.") for key in span.attributes)]
    names = {span.trace: name for span in spans if (name := span.attributes.get("gen_ai.conversation.id"))}
    runs: dict[str, list[_Span]] = defaultdict(list)
    for span in spans:
        runs[
            as_text(span.attributes.get("gen_ai.conversation.id") or names.get(span.trace, span.trace))
        ].append(span)
    for run, own in runs.items():
        if any(_INPUT in span.attributes or _OUTPUT in span.attributes or _is_tool(span) for span in own):
            model = next(filter(None, (span.attributes.get("gen_ai.request.model") for span in own)), None)
            yield record_of(run, _trace(own, origin), {"model": model}, origin)
        else:
            origin.warn(
                f"GenAI traces without {_INPUT} or tool spans were left out; turn content capture on", run
            )


def _raw_spans(value: dict[str, Any]) -> list[_RawSpan]:
    if "resourceSpans" not in value:
        return [msgspec.convert(value, _RawSpan)]
    resources = msgspec.convert(value["resourceSpans"], list[_Resource])
    return [span for resource in resources for scope in resource.scopeSpans for span in scope.spans]


def _span(raw: _RawSpan) -> _Span:
    trace, start = (
        raw.traceId or raw.trace_id or raw.context.get("trace_id"),
        raw.startTimeUnixNano or raw.start_time,
    )
    if not trace or start is None:
        raise ValueError("a span lacks its trace id or its start time")
    if isinstance(start, str):
        start = (
            int(start) if start.isdigit() else round(datetime.fromisoformat(start).timestamp() * 1e6) * 1000
        )
    # Content may stand on the span, or on its `gen_ai.client.inference.operation.details` event.
    attributes = {key: value for holder in (*raw.events, raw) for key, value in _attributes(holder).items()}
    error = as_text(raw.status.get("message") or raw.status.get("description"))
    return _Span(as_text(trace).removeprefix("0x"), start, attributes, error)


def _attributes(holder: _Event) -> dict[str, Any]:
    if isinstance(holder.attributes, list):
        return {attribute.key: _any_value(attribute.value) for attribute in holder.attributes}
    return holder.attributes or {}


def _any_value(wrapped: dict[str, Any]) -> Any:
    kind, value = next(iter(wrapped.items()), ("", None))
    if kind in ("arrayValue", "kvlistValue"):
        members = msgspec.convert(value, dict[str, list[dict[str, Any]]]).get("values", [])
        if kind == "arrayValue":
            return [_any_value(member) for member in members]
        return _attributes(_Event(msgspec.convert(members, list[_Attribute])))
    return int(as_text(value)) if kind == "intValue" else value


def _is_tool(span: _Span) -> bool:
    return span.attributes.get(_OPERATION) == "execute_tool"


def _trace(spans: list[_Span], origin: Origin) -> Trace:
    history = list(_history(spans, origin))
    trace = trace_from_events(event for _, event in history)
    calls = [(start, call) for start, event in history if isinstance(event, list) for call in event]
    timed = [(start, step) for (start, _), step in zip(calls, trace.steps, strict=True)]
    unclaimed = dict(enumerate(call for _, call in calls))
    for span in filter(_is_tool, spans):
        tool, call_id = (as_text(span.attributes.get(f"gen_ai.tool.{key}")) for key in ("name", "call.id"))
        arguments = span.attributes.get("gen_ai.tool.call.arguments")
        result = as_text(span.attributes.get("gen_ai.tool.call.result")) or span.error
        same = [
            at
            for at, call in unclaimed.items()
            if (call.id == call_id if call.id and call_id else call.tool == tool)
        ]
        if same:
            position = next((at for at in same if unclaimed[at].args == as_args(arguments)), same[0])
            del unclaimed[position]
            start, step = timed[position]
            timed[position] = (
                start,
                Step(step.tool, step.args or as_args(arguments), step.observation or result),
            )
        else:
            timed.append((span.start, Step(tool, as_args(arguments), result)))
    return Trace(trace.request, tuple(step for _, step in sorted(timed, key=lambda pair: pair[0])))


def _history(spans: list[_Span], origin: Origin) -> Iterator[tuple[int, Event]]:
    """Each event once, with its span's start, although every model call repeats the conversation so far."""
    wrappers = ("invoke_agent", "invoke_workflow")
    has_model_calls = any(
        _INPUT in span.attributes and span.attributes.get(_OPERATION) not in wrappers for span in spans
    )
    known: Counter[bytes] = Counter()
    for span in spans:
        if has_model_calls and span.attributes.get(_OPERATION) in wrappers:
            continue  # It sums up the model calls inside it.
        repeated = known.copy()
        for key in (_INPUT, _OUTPUT):
            messages = span.attributes.get(key) or []
            for event in entries(decode_json(messages) if isinstance(messages, str) else messages):
                if isinstance(event, Unplaced):
                    origin.gap("unplaced", event.what)
                    continue
                new: list[Any] = []
                for part in event if isinstance(event, list) else [event]:
                    identity = msgspec.json.encode(
                        (part.id or part) if isinstance(part, Call) else [part], order="sorted"
                    )
                    if key == _INPUT and repeated[identity] > 0:
                        repeated[identity] -= 1
                    else:
                        known[identity] += 1
                        new.append(part)
                if new:
                    yield span.start, new if isinstance(event, list) else event
