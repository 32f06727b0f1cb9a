"""From a file's spans to its runs: one for each conversation or, without one, for each trace."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from monitoringbench.core.errors import InputError
from monitoringbench.traces.formats.accounting import Unplaced, holds_activity, record_from_entries
from monitoringbench.traces.formats.chat.items import joined_calls
from monitoringbench.traces.formats.pairing import UserMessage, as_text
from monitoringbench.traces.formats.spans.conventions import (
    Activity,
    activity_of,
    conversation_of,
    is_about_models,
    model_of,
)
from monitoringbench.traces.formats.spans.exports import Span, spans_in
from monitoringbench.traces.formats.spans.history import History, Place
from monitoringbench.traces.formats.times import iso_time
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import data_faults_reported
from monitoringbench.traces.types import Record

_Ancestors = dict[Activity, list[Activity]]


def read(values: list[tuple[Any, Origin]], origin: Origin) -> Iterator[Record]:
    """The records of a file. A span that cannot be read costs its run."""
    traces: dict[str, dict[Any, Span]] = defaultdict(dict)
    for value, here in values:
        try:
            with data_faults_reported(here, " (read as spans)"):
                for span in spans_in(value, here):  # An exporter that tries again sends a span twice.
                    identity = span.id or as_text(span.attributes)
                    traces[span.trace][identity, span.start, span.name] = span
        except InputError as error:
            origin.diagnostics.bad(error)
    runs: dict[str, _Ancestors] = defaultdict(dict)
    faults: dict[Activity, InputError] = {}
    for spans in traces.values():
        if any(map(is_about_models, spans.values())):
            ancestors = _ancestors([_activity(span, faults) for span in spans.values()])
            for activity, run in _runs_of(ancestors):
                runs[run][activity] = ancestors[activity]
    if not runs and any(holds_activity(value) for value, _ in values):
        raise ValueError("its spans follow no convention that we read; use --reader")
    if not runs:
        origin.gap("other_files")
    for run, ancestors in runs.items():
        if fault := next(filter(None, map(faults.get, ancestors)), None):
            origin.diagnostics.bad(InputError(f"run {run!r}: {fault.cause}", fault.file, fault.place))
        else:
            yield from _record(run, ancestors, origin)


def _record(run: str, ancestors: _Ancestors, origin: Origin) -> Iterator[Record]:
    history = _history(ancestors)
    found = list(joined_calls(history.entries()))
    if history.inferred_sub_agent:
        origin.warn("Conversations that begin inside a run were taken for sub-agents', not the user's", run)
    if not any(isinstance(one, list | UserMessage) for one in found):
        origin.gap("runs_without_content", run)
        return
    spans = [activity.span for activity in ancestors]
    head = min(spans, key=lambda span: span.start)
    facts = {"model": next(filter(None, map(model_of, spans)), None), "time": iso_time(head.start / 1e9)}
    record = record_from_entries(run, found, head.origin, facts, sound_ids=True)
    yield replace(record, file=origin.file, line=head.origin.line)


def _activity(span: Span, faults: dict[Activity, InputError]) -> Activity:
    try:
        with data_faults_reported(span.origin, f" in span {span.id or span.name!r}"):
            return activity_of(span)
    except InputError as error:
        faults[unread := Activity(span, "other")] = error
        return unread


def _ancestors(activities: list[Activity]) -> _Ancestors:
    """For each of a trace's spans, in order of time, those around it from the nearest on."""
    by_id = {activity.span.id: activity for activity in activities if activity.span.id}
    found: _Ancestors = {}
    for activity in activities:
        chain = {activity: None}
        while (parent := by_id.get(next(reversed(chain)).span.parent)) and parent not in chain:
            chain[parent] = None
        found[activity] = list(chain)[1:]
    return dict(sorted(found.items(), key=lambda pair: (pair[0].span.start, len(pair[1]))))


def _runs_of(ancestors: _Ancestors) -> Iterator[tuple[Activity, str]]:
    """A sub-agent belongs to the conversation that called it, whatever it calls its own."""
    named = filter(None, (conversation_of(activity.span) for activity in ancestors))
    default = next(named, None) or next(iter(ancestors)).span.trace
    for activity, around in ancestors.items():
        outermost = filter(None, (conversation_of(one.span) for one in reversed([activity, *around])))
        yield activity, next(outermost, default)


def _history(ancestors: _Ancestors) -> History:
    speakers = _speakers(ancestors)
    enclosing = {one for activity, around in ancestors.items() if activity.call for one in around}
    requests = _requests(ancestors, speakers)
    history = History()
    for activity, around in sorted(ancestors.items(), key=lambda pair: pair[0].span.start):
        inside = _inside_call(around)
        tool = around[len(inside)] if len(inside) < len(around) else None
        agent = next((one.name for one in [activity, *inside] if one.kind == "agent"), "")
        place = Place(tool, agent, activity in enclosing or activity.kind != "model")
        if activity in requests:
            history.add_request(activity.span.start - 2, requests[activity])
        if activity in speakers:
            history.add_messages(activity, place)
        elif activity.call and not (tool and _is_same_call(tool, activity, inside)):
            history.add_tool(activity, activity.call, place)
    return history


def _inside_call(around: list[Activity]) -> list[Activity]:
    return list(takewhile(lambda one: one.kind != "tool", around))


def _is_same_call(outer: Activity, inner: Activity, between: list[Activity]) -> bool:
    """Whether a client and a server, or two instrumentations, each made a span of one call."""
    assert outer.call and inner.call
    if outer.call.id and inner.call.id:
        return outer.call.id == inner.call.id
    is_alike = outer.name == inner.name and (outer.call.args == inner.call.args or not inner.call.args)
    return is_alike and all(one.kind == "other" for one in between)


def _speakers(ancestors: _Ancestors) -> set[Activity]:
    """The spans whose messages are read: the innermost, since those around them only sum them up."""

    def holds_messages(activity: Activity) -> bool:
        return any(not isinstance(one, Unplaced) for one in (*activity.asked, *activity.answered))

    read = {one for one in ancestors if one.kind == "model" and holds_messages(one)}
    read |= {one for one in ancestors if one.kind == "agent" and one.answered and holds_messages(one)}
    around = {outer for one in read for outer in _inside_call(ancestors[one])}
    unread = {
        one
        for one in ancestors
        if one.kind == "model" and (one.asked or one.answered) and one not in read
        if not any(outer in read and outer.kind == "model" for outer in _inside_call(ancestors[one]))
    }
    return (read | unread) - around


def _requests(ancestors: _Ancestors, speakers: set[Activity]) -> dict[Activity, str]:
    """For each trace whose models' inputs hold no message of the user, the input of its outermost span."""
    outside = [one for one, around in ancestors.items() if _inside_call(around) == around]
    heard = {one.span.trace for one in outside if one in speakers and _users_texts(one)}
    requests = {}
    for activity in outside:
        is_entry = activity.kind != "other" or not ancestors[activity]
        if (
            activity.span.trace not in heard
            and is_entry
            and (texts := _users_texts(activity) or [activity.prompt])[-1]
        ):
            heard.add(activity.span.trace)
            requests[activity] = texts[-1]
    return requests


def _users_texts(activity: Activity) -> list[str]:
    return [one.text for one in activity.asked if isinstance(one, UserMessage)]
