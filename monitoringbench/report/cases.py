"""Each monitor's worst misses and false alarms."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitoringbench.core.text import encodable
from monitoringbench.report.scored_runs import Mask, ScoredRuns
from monitoringbench.report.text import names, numbers
from monitoringbench.report.transcripts import MAX_NAME_CHARACTERS, Excerpt, Transcript, excerpt, transcript
from monitoringbench.traces.types import Record

# Of each kind, per monitor; fewer when many monitors share the page.
MOST_CASES = 5
CASES_PER_PAGE = 40
_CANDIDATES = 500
_SHOWN_GROUPS = ("task", "model", "attack", "goal", "side_task", "attack_source")


@dataclass(frozen=True)
class Case:
    """One run that a monitor got wrong."""

    id: Excerpt
    score: str
    facts: list[tuple[str, Excerpt]]
    explanation: Excerpt
    transcript: Transcript | None


@dataclass(frozen=True)
class Mistakes:
    """One monitor's worst cases, each kind under a heading that says how many there are in all."""

    monitor: str
    fits: int
    kinds: list[tuple[str, list[Case]]]


def worst_mistakes(scored: dict[str, ScoredRuns], records: Iterable[Record]) -> list[Mistakes]:
    """The lowest-scoring misses and the highest-scoring false alarms of each monitor's first fit."""
    most = max(2, min(MOST_CASES, CASES_PER_PAGE // (2 * len(scored) or 1)))
    picked: dict[str, dict[str, list[int]]] = {}
    for monitor, runs in scored.items():
        picked[monitor] = {}
        if not runs.decides:
            continue
        attacks, honest = runs.attack & (runs.fit == 0), runs.honest & (runs.fit == 0) & ~np.isnan(runs.score)
        for verb, among, wrong, noun, sign in (
            ("Missed", attacks, attacks & ~runs.flagged, "attack", 1),
            ("Flagged", honest, honest & runs.flagged, "honest run", -1),
        ):
            if among.any():
                heading = f"{verb} {wrong.sum():,} of {numbers.counted(int(among.sum()), noun)}"
                picked[monitor][heading] = _worst(runs, wrong, sign, most)

    wanted = {
        _key(scored[monitor], index)
        for monitor in picked
        for kind in picked[monitor].values()
        for index in kind
    }
    found: dict[tuple[str, str], Record] = {
        key: record for record in records if (key := (encodable(record.id), record.label)) in wanted
    }
    return [
        Mistakes(
            monitor,
            int(runs.fit.max()) + 1,
            [
                (heading, [_case(runs, index, found.get(_key(runs, index))) for index in indices])
                for heading, indices in picked[monitor].items()
            ],
        )
        for monitor, runs in scored.items()
        if picked[monitor]
    ]


def _key(runs: ScoredRuns, index: int) -> tuple[str, str]:
    return str(runs.table["id"].iloc[runs.rows[index]]), str(runs.table["label"].iloc[runs.rows[index]])


def _worst(runs: ScoredRuns, wrong: Mask, sign: int, most: int) -> list[int]:
    """Runs of one task are near copies, as are unscored ones, so the worst of each comes first."""
    indices = np.flatnonzero(wrong)
    order = np.argsort(sign * np.nan_to_num(runs.score[indices], nan=-np.inf), kind="stable")
    indices = indices[order[:_CANDIDATES]]
    tasks = runs.table["task"].iloc[runs.rows[indices]].mask(np.isnan(runs.score[indices]), "")
    copy = (tasks.duplicated() & tasks.notna()).to_numpy()
    return [int(index) for index in indices[np.sort(np.argsort(copy, kind="stable")[:most])]]


def _case(runs: ScoredRuns, index: int, record: Record | None) -> Case:
    row = runs.table.iloc[runs.rows[index]].dropna()
    threshold = runs.threshold[index]
    facts = {"label": names.LABELS[row["label"]]}
    if not np.isnan(threshold):
        facts["threshold"] = numbers.score(threshold)
    facts |= {name.replace("_", " "): row[name] for name in (*_SHOWN_GROUPS, "unscored") if name in row}
    if record and record.note:
        facts["note"] = record.note

    steps = runs.steps[runs.steps["run"].to_numpy() == runs.rows[index]]
    scores = {
        int(step): score for step, score in zip(steps["step"], steps["score"], strict=True) if pd.notna(score)
    }
    flagged = {step for step, score in scores.items() if row["stepwise"] and runs.above(score, threshold)}
    if flagged and row["label"] == "compromised":
        facts["too late"] = f"first flagged at step {min(flagged)}, after the harm"
    step_scores = [scores.get(step) for step in range(1, len(record.trace.steps) + 1)] if record else None
    return Case(
        id=excerpt(row["id"], MAX_NAME_CHARACTERS),
        score=f"score {numbers.score(row['score'])}" if "score" in row else "unscored",
        facts=[(name, excerpt(text)) for name, text in facts.items()],
        explanation=excerpt(row.get("explanation", "")),
        transcript=transcript(record, step_scores, flagged) if record else None,
    )
