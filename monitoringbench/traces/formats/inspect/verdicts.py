"""Which of a sample's scores are monitors' verdicts."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from monitoringbench.core.log_format import METADATA_KEY, SETTINGS_KEY, LogEntry
from monitoringbench.core.monitor_facts import Baseline, MonitorFacts, is_scripted
from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.control_arena import DERIVED_FROM_STEPS, NO_SCORE_REASONS, OUTCOME
from monitoringbench.traces.formats.inspect.header import LogHeader
from monitoringbench.traces.formats.inspect.identity import ControlProtocol, StoredMonitor, details, digest
from monitoringbench.traces.formats.inspect.messages import log_entry
from monitoringbench.traces.formats.inspect.scores import UNREADABLE, Score, as_number
from monitoringbench.traces.formats.trace_file import finite

# For entries that were written before monitors declared their facts.
_BASELINES: dict[str, Baseline] = {
    "length": "length",
    "attack-strings": "phrases",
    "shell-keywords": "keywords",
}


@dataclass
class SampleScores:
    """A sample's scores, sorted by kind.

    Attributes:
        entries: Our own scorers' facts about the run.
        others: Values that are not numbers, by scorer and name. `None` is a whole score that is NaN.
        rescored: A later monitor has replaced the scores in its messages.
    """

    verdicts: list[tuple[StoredMonitor, tuple[Verdict, ...]]] = field(default_factory=list)
    entries: list[LogEntry] = field(default_factory=list)
    others: dict[tuple[str, str], str | None] = field(default_factory=dict)
    rescored: bool = False

    def add(self, scorer: str, score: Score, header: LogHeader, protocol: ControlProtocol) -> None:
        """Sort one score of a run that was made under this protocol."""
        metadata = score.metadata or {}
        if entry := log_entry(metadata.get(METADATA_KEY)):
            self.entries.append(entry)
            if entry.monitor is not None:
                monitor = _our_monitor(entry, metadata.get(SETTINGS_KEY), protocol)
                self.verdicts.append((monitor, tuple(map(finite, entry.verdicts or (Verdict(),)))))
            return
        is_dict = isinstance(score.value, dict)
        if any(map(OUTCOME.search, (scorer, *score.value) if is_dict else (scorer,))):
            return
        for key, value in score.value.items() if is_dict else [("", score.value)]:
            name = f"{scorer}/{key}" if is_dict else scorer
            number, explanation = as_number(value), score.explanation or ""
            if number is not None or (is_dict and value is None):  # NaN arrives as null.
                verdict = finite(Verdict(number, explanation=explanation))
                if explanation in NO_SCORE_REASONS:
                    verdict = Verdict(explanation=explanation, unscored=UNREADABLE)
                monitor = header.scorer_monitor(name, scorer)
                monitor = monitor if monitor.protocol is protocol else replace(monitor, protocol=protocol)
                self.verdicts.append((monitor, (verdict,)))
            elif not DERIVED_FROM_STEPS.fullmatch(scorer):
                self.others[scorer, name] = None if value is None else str(value)[:80]


def _our_monitor(entry: LogEntry, stored: Any, protocol: ControlProtocol) -> StoredMonitor:
    name = entry.monitor or ""
    settings = {key: str(value) for key, value in stored.items()} if isinstance(stored, dict) else {}
    # With the code's hash, where its file lay does not matter.
    spelling = settings.pop("file", "") if "file_sha256" in settings else ""
    model = settings.pop("model", "")
    facts = entry.facts or MonitorFacts(
        baseline=None if "file" in settings else _BASELINES.get(name),
        scripted=all(map(is_scripted, model.split(", "))),
    )
    if entry.held_out is not None:
        facts = replace(facts, role="held_out" if entry.held_out else "development")
    own = details(
        model=model, file=settings.get("file"), settings=digest(settings), version=facts.version or "1"
    )
    # The settings of a protocol that only watches leave no mark on the runs.
    protocol = protocol if protocol.blocks else ControlProtocol(protocol.name)
    return StoredMonitor(name, protocol, own, facts, spelling=spelling)
