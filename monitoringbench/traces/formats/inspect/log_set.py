"""What only all the logs of a read together decide: which monitors are the same, and their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property, reduce
from operator import and_
from typing import TypeVar

from msgspec.structs import replace

from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.identity import (
    Details,
    LogMonitors,
    StoredMonitor,
    details,
    digest,
)
from monitoringbench.traces.io.diagnostics import Diagnostics
from monitoringbench.traces.types import Record

K = TypeVar("K", bound=Hashable)

_APART = "Monitors of one name that differ in protocol, model, settings or scores are kept apart"
_RESPELLED = "The logs spell bash's argument both `cmd` and `command`, so it is `command` in all"
_SHOWN_FIRST = ("protocol", "copy", "model", "threshold", "monitor", "file", "spelling", "path")
_MARK = "\0"


class LogSet:
    """The logs read so far. Until all are read, each log's monitors stand under keys of their own."""

    def __init__(self, diagnostics: Diagnostics) -> None:
        self.diagnostics = diagnostics
        self._logs: dict[LogMonitors, str] = {}
        self._monitors: dict[str, StoredMonitor] = {}
        self._paths: dict[str, tuple[str, ...]] = {}
        self._copies: dict[str, set[str]] = defaultdict(set)
        self._disagreeing: set[Hashable] = set()
        self._bash_arguments: set[str] = set()

    def keyed(self, record: Record, log: LogMonitors) -> Record:
        """The record, with keys in place of its monitors' and its protocol's names."""
        if log not in self._logs:
            self._logs[log] = f"{_MARK}{len(self._logs)}{_MARK}"
            for key, monitor in log.monitors.items():
                self._monitors[self._logs[log] + key] = monitor
                self._paths[self._logs[log] + key] = log.path
        for step in record.trace.steps:
            if step.tool == "bash":
                self._bash_arguments |= step.args.keys() & {"cmd", "command"}
        prefix = self._logs[log]
        verdicts = {prefix + key: repeats for key, repeats in record.verdicts.items()}
        return replace(record, verdicts=verdicts, protocol=prefix if log.protocol.name else record.protocol)

    def plain(self, record: Record) -> Record:
        """A keyed record with the names that its log alone would give."""
        verdicts = {}
        for key, repeats in record.verdicts.items():
            if not (monitor := self._monitors.get(key)) or monitor.silence in (None, "nan"):
                verdicts[monitor.name if monitor else key] = repeats
        return replace(record, verdicts=verdicts)

    def note_copies(self, first: Record, second: Record) -> None:
        """Compare the scores in two copies of a run."""
        keys = [[key for key in one.verdicts if key in self._monitors] for one in (first, second)]
        for one in keys[0]:
            identity = _identity(self._monitors[one])
            for other in keys[1]:
                if one != other and identity == _identity(self._monitors[other]):
                    self._copies[one].add(other)
                    self._copies[other].add(one)
                    if disagree(first.verdicts[one], second.verdicts[other]):
                        self._disagreeing.add(identity)

    def verdicts(self, record: Record) -> Iterator[tuple[str, tuple[Verdict, ...]]]:
        """Once all logs are read: a keyed record's verdicts, each with its monitor's name."""
        for key, repeats in record.verdicts.items():
            for name in self._names.get(key, [key]):
                yield name, repeats

    def finished(self, record: Record) -> Record:
        """Once all logs are read: the record with its protocol's name and one spelling of bash's argument.

        Inspect renamed the argument, so it would tell older attacks from newer honest runs.
        """
        steps = record.trace.steps
        if len(self._bash_arguments) > 1 and any(one.tool == "bash" and "cmd" in one.args for one in steps):
            self.diagnostics.warn(_RESPELLED, record.id)
            steps = tuple(
                replace(one, args=_respelled(one.args)) if one.tool == "bash" else one for one in steps
            )
            record = replace(record, trace=replace(record.trace, steps=steps))
        return replace(record, protocol=self._protocols.get(record.protocol, record.protocol))

    @cached_property
    def _protocols(self) -> dict[str, str]:
        names = _distinct_names(
            {log.protocol: (log.protocol.name, log.protocol.details) for log in self._logs}
        )
        return {key: names[log.protocol] for log, key in self._logs.items()}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """The monitors that each key stands for. That of a silent scorer may stand for several, or none."""
        heard = {key: one for key, one in self._monitors.items() if one.silence is None}
        by_scorer = defaultdict(list)
        for key, monitor in heard.items():
            by_scorer[_identity(replace(monitor, name=monitor.scorer))].append(key)
        stands_for = {}
        for key, monitor in self._monitors.items():
            stands_for[key] = [key] if key in heard else by_scorer[_identity(monitor)]
            if not stands_for[key] and monitor.silence == "nan":
                heard[key], stands_for[key] = monitor, [key]
            elif not stands_for[key] and monitor.silence == "text":
                self.diagnostics.warn("Scorers that give no numbers do not count as monitors", monitor.name)
        names = self._named(heard)
        return {key: sorted({names[one] for one in keys}) for key, keys in stands_for.items()}

    def _named(self, monitors: dict[str, StoredMonitor]) -> dict[str, str]:
        by_identity = defaultdict(list)
        for key, monitor in monitors.items():
            by_identity[_identity(monitor)].append(key)
        described: dict[tuple[Hashable, str], tuple[str, Details]] = {}
        variants = {}
        for identity, keys in by_identity.items():
            tags = self._path_tags(keys) if identity in self._disagreeing else dict.fromkeys(keys, "")
            monitor = monitors[keys[0]]
            shown = dict(monitor.protocol.details) | dict(monitor.details)
            shown |= {f"protocol's {part}": value for part, value in monitor.protocol.details}
            shown |= {"protocol": monitor.protocol.name, "spelling": min(monitors[k].spelling for k in keys)}
            for key in keys:
                variants[key] = (identity, tags[key])
                described[variants[key]] = (monitor.name, details(**shown, path=tags[key]))
        names = _distinct_names(described)
        for name in sorted(names[one] for one, (own, _) in described.items() if names[one] != own):
            self.diagnostics.warn(_APART, name)
        for key, monitor in monitors.items():
            self._declare(names[variants[key]], monitor)
        return {key: names[variant] for key, variant in variants.items()}

    def _path_tags(self, keys: list[str]) -> dict[str, str]:
        """What a copy's path has that its fellows' lack, which is all that tells who scored it."""
        words = {key: _words(self._paths[key]) for key in keys}
        tags = {}
        for key in keys:
            if fellows := [words[other] for other in self._copies[key] if other in words]:
                tags[key] = list((words[key] - reduce(and_, fellows, words[key])).elements())
        known = sorted(tags.values(), key=lambda tag: (-len(tag), tag))
        for key in keys:  # A log without a copy goes with the copies that lie where it does.
            tags.setdefault(key, next((tag for tag in known if Counter(tag) <= words[key]), []))
        return {key: " ".join(tag) for key, tag in tags.items()}

    def _declare(self, name: str, monitor: StoredMonitor) -> None:
        loaded, facts = self.diagnostics.loaded, monitor.facts
        known = loaded.monitors.get(name, facts)
        role = known.role or facts.role
        if facts.role and facts.role != role:
            role = "development"
            self.diagnostics.warn(
                "Monitors that are held out in only some logs count as development monitors", name
            )
        # An older log declares less.
        fullest = facts if facts.version and not known.version else known
        loaded.monitors[name] = replace(fullest, role=role, scripted=known.scripted or facts.scripted)
        if role:
            loaded.monitor_roles[name] = role


def disagree(first: tuple[Verdict, ...], second: tuple[Verdict, ...]) -> bool:
    """Whether both hold scores, and other ones. A failure disagrees with nothing."""
    if any(all(verdict.unscored is not None for verdict in repeats) for repeats in (first, second)):
        return False
    return [(one.score, one.step_scores) for one in first] != [(one.score, one.step_scores) for one in second]


def _identity(monitor: StoredMonitor) -> Hashable:
    return monitor.name, monitor.protocol, monitor.details


def _distinct_names(described: Mapping[K, tuple[str, Details]]) -> dict[K, str]:
    """Each thing's own name or, if others share it, that name with the details that tell them apart."""
    namesakes: dict[str, dict[K, dict[str, str]]] = defaultdict(dict)
    for thing, (name, own) in described.items():
        namesakes[name][thing] = dict(own)
    names = {}
    for name, group in namesakes.items():
        shown: dict[K, tuple[str, ...]] = dict.fromkeys(group, ())
        for part in _in_showing_order(part for own in group.values() for part in own):
            longer = {thing: (*shown[thing], own.get(part, "")) for thing, own in group.items()}
            if len(set(longer.values())) > len(set(shown.values())):
                shown = longer
        for thing, values in shown.items():
            names[thing] = f"{name}[{', '.join(filter(None, values))}]" if any(values) else name
    uses = Counter(names.values())
    return {
        thing: name if uses[name] == 1 else f"{name}#{digest(described[thing])}"
        for thing, name in names.items()
    }


def _in_showing_order(parts: Iterable[str]) -> list[str]:
    present = set(parts)
    return [part for part in _SHOWN_FIRST if part in present] + sorted(present.difference(_SHOWN_FIRST))


def _words(path: tuple[str, ...]) -> Counter[str]:
    return Counter([*path[:-1], *filter(None, re.split(r"[-_. ]", path[-1]))])


def _respelled(args: dict[str, object]) -> dict[str, object]:
    return (
        args if "command" in args else {"command" if key == "cmd" else key: arg for key, arg in args.items()}
    )
