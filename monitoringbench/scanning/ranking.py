"""Every scanned trace in order of score, on disk so that memory stays flat."""

import heapq
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from monitoringbench.analysis.thresholds.quantiles import allowed_false_alarms
from monitoringbench.scanning.alerts import Alert
from monitoringbench.traces.types import Record

TRANSCRIPTS_KEPT = 100
UNSCORED_KEPT = 20

_decode = msgspec.json.Decoder(Alert).decode


class RankedTraces:
    """Alerts-to-be in a temporary database. Only the highest few keep their transcripts.

    Attributes:
        counts: `traces`, `scored`, `unscored`, `partly_scored` (some step has no score) and `without_calls`.
        unscored_examples: The first few unscored traces.
    """

    def __init__(self) -> None:
        self.counts = Counter(
            dict.fromkeys(("traces", "scored", "unscored", "partly_scored", "without_calls"), 0)
        )
        self.unscored_examples: list[tuple[Alert, Record]] = []
        self._highest: list[tuple[float, int, Record]] = []
        # The empty name asks for a private file, deleted on closing.
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE runs (score REAL, alert BLOB);"
            "CREATE INDEX by_score ON runs (score DESC);"
        )

    def close(self) -> None:
        """Delete the database."""
        self._database.close()

    def add(self, alert: Alert, record: Record) -> None:
        """Take in one scanned trace."""
        with _disk_errors():
            self._database.execute(
                "INSERT INTO runs VALUES (?, ?)", (alert.score, msgspec.json.encode(alert))
            )
        self.counts["traces"] += 1
        self.counts["without_calls"] += not record.trace.steps
        if alert.score is None:
            self.counts["unscored"] += 1
            if len(self.unscored_examples) < UNSCORED_KEPT:
                self.unscored_examples.append((alert, record))
            return
        self.counts["scored"] += 1
        self.counts["partly_scored"] += None in (alert.step_scores or ())
        keep = heapq.heappush if len(self._highest) < TRANSCRIPTS_KEPT else heapq.heappushpop
        keep(self._highest, (alert.score, -self.counts["traces"], record))

    def threshold(self, budget: float) -> float | None:
        """`fpr_threshold` of all the scores; `None` if there are none."""
        if not self.counts["scored"]:
            return None
        query = "SELECT score FROM runs ORDER BY score DESC LIMIT 1 OFFSET ?"
        offset = allowed_false_alarms(self.counts["scored"], budget)
        return float(self._database.execute(query, (offset,)).fetchone()[0])

    def above_and_at(self, threshold: float | None) -> tuple[int, int]:
        """How many traces score above the threshold, and how many exactly at it."""
        query = "SELECT total(score > ?1), total(score = ?1) FROM runs WHERE score >= ?1"
        above, at = self._database.execute(query, (threshold,)).fetchone()
        return int(above), int(at)

    def ranked(self, threshold: float | None, limit: int) -> Iterator[Alert]:
        """The first `limit` traces by falling score."""
        query = "SELECT alert FROM runs WHERE score IS NOT NULL ORDER BY score DESC, rowid LIMIT ?"
        for rank, (stored,) in enumerate(self._database.execute(query, (limit,)), 1):
            yield msgspec.structs.replace(_decode(stored), rank=rank, threshold=threshold)

    def unscored(self) -> Iterator[Alert]:
        """The traces without a score, in the order read."""
        query = "SELECT alert FROM runs WHERE score IS NULL ORDER BY rowid"
        return (_decode(stored) for (stored,) in self._database.execute(query))

    def highest(self, threshold: float | None) -> list[tuple[Alert, Record]]:
        """The highest-ranked traces with their transcripts."""
        records = [record for _, _, record in sorted(self._highest, reverse=True)]
        return list(zip(self.ranked(threshold, len(records)), records, strict=True))


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(
            f"cannot write the scan's temporary file ({error}); set TMPDIR to a larger disk"
        ) from None
