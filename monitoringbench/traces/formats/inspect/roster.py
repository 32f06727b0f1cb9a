"""The monitors of one log. One that scored some of its samples is unscored on the rest."""

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from monitoringbench.core.monitor_facts import MonitorFacts
from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.header import LogHeader
from monitoringbench.traces.formats.inspect.identity import StoredMonitor, details
from monitoringbench.traces.formats.inspect.verdicts import SampleScores
from monitoringbench.traces.io.diagnostics import Origin

NO_MONITORS = "Scorers that give no numbers do not count as monitors"
# `evaluate_monitors_post_hoc` says which monitor scored a copy in its file's name, and nowhere else.
_POST_HOC_NAME = re.compile(r"monitor_(\d+)\.(?:eval|json)$")


class SampleVerdicts(msgspec.Struct, array_like=True):
    """A sample's verdicts, each with its monitor's place in the roster.

    Attributes:
        failures: By name, why its other scores are no verdicts.
    """

    protocol: str
    given: list[tuple[int, tuple[Verdict, ...]]]
    failures: dict[str, str]


class Roster:
    """Takes each sample's scores in turn. Once it is closed, it says what each sample lacks."""

    def __init__(self, header: LogHeader, origin: Origin) -> None:
        self.header = header
        self.monitors: list[StoredMonitor] = []
        self._origin = origin
        self._places: dict[StoredMonitor, int] = {}
        self._repeats: dict[int, int] = {}
        self._others: dict[tuple[str, str], str | None] = {}
        self._rescored = False

    def enter(self, scores: SampleScores, protocol: str) -> SampleVerdicts:
        """Note the scores of a run that was made under this protocol."""
        given = [(self._place(monitor), repeats) for monitor, repeats in scores.verdicts]
        for place, repeats in given:
            self._repeats[place] = max(self._repeats.get(place, 0), len(repeats))
        self._others |= scores.others
        self._rescored |= scores.rescored
        failures = {
            name: f"the score is {'NaN' if value is None else repr(value)}, not a number"
            for (_, name), value in scores.others.items()
        }
        return SampleVerdicts(protocol, given, failures)

    def close(self) -> None:
        """Add the scorers that gave no number here, and may be monitors that failed throughout."""
        header = self.header
        names = {monitor.name for monitor in self.monitors}
        heard = {monitor.scorer for monitor in self.monitors}
        for (scorer, name), value in self._others.items():
            if scorer not in heard:
                silent = header.scorer_monitor(scorer, scorer)
                self._place(replace(silent, silence="nan" if value is None else "text"))
            elif name not in names and name != scorer:
                self._origin.warn(NO_MONITORS, name)
        heard |= {scorer for scorer, _ in self._others}
        for expected in (
            header.protocol_monitor,
            *(header.scorer_monitor(one, one) for one in header.scorers),
        ):
            if expected.scorer not in heard:
                self._place(replace(expected, silence="nothing"))
        post_hoc = _POST_HOC_NAME.search(header.path[-1])
        if (self._rescored or post_hoc) and header.protocol_monitor in self._places:
            self.monitors[self._places[header.protocol_monitor]] = replace(
                header.protocol_monitor,
                details=details(copy=f"rescored {post_hoc[1]}" if post_hoc else "rescored"),
                facts=MonitorFacts(run_score="highest_step"),
            )

    def lacking(self, sample: SampleVerdicts) -> Iterator[tuple[int, tuple[Verdict, ...]]]:
        """A failure for each monitor of the run's protocol that did not score it."""
        scored = {self.monitors[place].name for place, _ in sample.given}
        for place, monitor in enumerate(self.monitors):
            if monitor.name not in scored and monitor.protocol.name == sample.protocol:
                why = sample.failures.get(monitor.name) or sample.failures.get(monitor.scorer)
                yield (
                    place,
                    (Verdict(unscored=why or "the sample has no score"),) * self._repeats.get(place, 1),
                )

    def _place(self, monitor: StoredMonitor) -> int:
        place = self._places.setdefault(monitor, len(self.monitors))
        if place == len(self.monitors):
            self.monitors.append(monitor)
        return place
