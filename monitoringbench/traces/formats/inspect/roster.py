"""The monitors of one log. One that scored some of its samples is unscored on the rest."""

import re

from msgspec.structs import replace

from monitoringbench.core.monitor_facts import MonitorFacts
from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.header import LogHeader
from monitoringbench.traces.formats.inspect.identity import LogMonitors, StoredMonitor, details
from monitoringbench.traces.formats.inspect.sample import SampleRun
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.merging import add_verdicts
from monitoringbench.traces.types import Record

# `evaluate_monitors_post_hoc` says which monitor scored a copy in its file's name, and nowhere else.
_POST_HOC_NAME = re.compile(r"monitor_(\d+)\.(?:eval|json)$")


class Roster:
    """Takes each sample in turn, is closed, and then completes each record."""

    def __init__(self, header: LogHeader, origin: Origin) -> None:
        self._header = header
        self._origin = origin
        self._keys: dict[StoredMonitor, str] = {}
        self._monitors: dict[str, StoredMonitor] = {}
        self._repeats: dict[str, int] = {}
        self._others: dict[tuple[str, str], str | None] = {}
        self._rescored = False

    def enter(self, run: SampleRun, origin: Origin) -> tuple[Record, dict[str, str]]:
        """The record with its verdicts under their monitors' keys, and why other scores are no verdicts."""
        verdicts: dict[str, tuple[Verdict, ...]] = {}
        for monitor, repeats in run.scores.verdicts:
            key = self._key(monitor)
            self._repeats[key] = max(self._repeats.get(key, 0), len(repeats))
            add_verdicts(verdicts, key, repeats, origin, monitor.name)
        self._others |= run.scores.others
        self._rescored |= run.rescored
        failures = {
            name: f"the score is {'NaN' if value is None else repr(value)}, not a number"
            for (_, name), value in run.scores.others.items()
        }
        return replace(run.record, verdicts=verdicts), failures

    def close(self) -> LogMonitors:
        """The log's monitors, with the scorers that gave no number here and may have failed throughout."""
        header, path = self._header, self._header.path
        names = {monitor.name for monitor in self._keys}
        heard = {monitor.scorer for monitor in self._keys}
        for (scorer, name), value in self._others.items():
            if scorer not in heard:
                silent = header.scorer_monitor(scorer, scorer)
                self._key(replace(silent, silence="nan" if value is None else "text"))
            elif name not in names and name != scorer:
                self._origin.warn("Scorers that give no numbers do not count as monitors", name)
        heard |= {scorer for scorer, _ in self._others}
        for expected in (
            header.protocol_monitor,
            *(header.scorer_monitor(one, one) for one in header.scorers),
        ):
            if expected.scorer not in heard:
                self._key(replace(expected, silence="nothing"))
        post_hoc = _POST_HOC_NAME.search(path[-1])
        if (self._rescored or post_hoc) and (key := self._keys.get(header.protocol_monitor)):
            self._monitors[key] = replace(
                header.protocol_monitor,
                details=details(copy=f"rescored {post_hoc[1]}" if post_hoc else "rescored"),
                facts=MonitorFacts(run_score="highest_step"),
            )
        return LogMonitors(path, header.protocol, self._monitors)

    def mark_unscored(self, record: Record, failures: dict[str, str]) -> None:
        """Add a failure for each monitor of the run's protocol that did not score it."""
        scored = {self._monitors[key].name for key in record.verdicts}
        for key, monitor in self._monitors.items():
            if monitor.name not in scored and monitor.protocol.name == record.protocol:
                why = failures.get(monitor.name) or failures.get(monitor.scorer) or "the sample has no score"
                record.verdicts[key] = (Verdict(unscored=why),) * self._repeats.get(key, 1)

    def _key(self, monitor: StoredMonitor) -> str:
        key = self._keys.setdefault(monitor, str(len(self._keys)))
        self._monitors[key] = monitor
        return key
