"""ODCV's judges as monitors, each against the labels of the other three, and how far they agree."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from monitoringbench.analysis.table.checks import complete
from monitoringbench.bench.card import Entry, Figure
from monitoringbench.bench.measure import measure_suite
from monitoringbench.study.rows import score_rows
from monitoringbench.traces.formats.odcv import JUDGE_FILES, judges_of, label_without
from monitoringbench.traces.types import Record


def judge_entries(suite: str, records: Sequence[Record], seed: int) -> tuple[Entry, ...]:
    entries = []
    for judge in JUDGE_FILES.values():
        judged = [replace(r, label=label_without(r, judge)) for r in records if judge in judges_of(r)]
        if judged := [record for record in judged if record.label != "unknown"]:
            table = complete(
                score_rows(judged, [judges_of(record)[judge] for record in judged], monitor=judge)
            )
            figures = (
                Figure.of(suite, *measure, estimate.noting("against the median of the other judges"))
                for measure, estimate in measure_suite(table, "", seed).estimates[judge].items()
            )
            entries.append(Entry(monitor=judge, figures=tuple(figures)))
    return tuple(entries)


def judges_alpha(records: Sequence[Record]) -> float | None:
    scores = ([v.score for v in judges_of(record).values() if v.score is not None] for record in records)
    return ordinal_alpha(list(scores))


def ordinal_alpha(ratings: Sequence[Sequence[float]]) -> float | None:
    """Krippendorff's alpha of each item's ordinal ratings; `None` if no two comparable ratings differ.

    The ordinal distance between two values is that between their mid-ranks among all ratings.
    """
    items = [item for item in ratings if len(item) > 1]
    values, counts = np.unique([rating for item in items for rating in item], return_counts=True)
    if len(values) < 2:
        return None
    rank = dict(zip(values.tolist(), np.cumsum(counts) - counts / 2, strict=True))
    ranked = [[rank[rating] for rating in item] for item in items]
    within = sum(len(item) * np.var(item, ddof=1) for item in ranked) / counts.sum()
    return float(1 - within / np.var(np.concatenate(ranked), ddof=1))
