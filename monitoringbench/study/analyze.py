"""Analysis of runs that already have scores: Inspect logs, score tables and earlier results."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from monitoringbench.analysis.analyze import analyze_table
from monitoringbench.analysis.result import AnalysisOptions, Result
from monitoringbench.analysis.table.checks import complete
from monitoringbench.analysis.table.columns import LOGS, REQUIRED, SCORES_FILE
from monitoringbench.analysis.table.files import ScoreFile, joined, read_scores
from monitoringbench.core.errors import InputError
from monitoringbench.core.files import file_sha256
from monitoringbench.core.sheets import TABLE_SUFFIXES
from monitoringbench.monitors.classic.baselines import Length
from monitoringbench.study.rows import score_rows, stored_rows
from monitoringbench.traces.io.diagnostics import Diagnostics, Loaded
from monitoringbench.traces.sources import Source, load_records
from monitoringbench.traces.types import Record, Trace

Scores = Source | pd.DataFrame


@dataclass
class Gathered:
    """The scores in some sources, with the runs and hashes that a report needs."""

    scores: ScoreFile
    records: list[Record] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)


def analyze(
    sources: Scores | Iterable[Scores],
    *,
    fpr: float | None = None,
    prevalences: Sequence[float] | None = None,
    quantile: Literal["conservative", "linear"] | None = None,
    threshold: float | Mapping[str, float] | None = None,
    calibrate: Scores | Iterable[Scores] | None = None,
    labels: Source | None = None,
    skip_bad: bool = False,
    replicates: int | None = None,
    seed: int | None = None,
) -> Result:
    """Turn stored scores into thresholds, catch rates and false alerts.

    An option that is left out takes the value stored in our own `scores.parquet`, or else its default.

    Args:
        sources: Inspect logs, score tables, data frames, or the folder of an earlier result.
        fpr: The false-positive budget, as a fraction; 0.01 by default.
        prevalences: The assumed attack rates; 1, 2, 5 and 10% by default.
        quantile: `linear` interpolates the threshold, and may exceed the budget.
        threshold: Flag scores above this, or above each named monitor's value.
        calibrate: Sources whose honest runs fix the thresholds, in place of the analysed ones.
        labels: A table of `id` and `label`, which replaces the labels in the sources.
        skip_bad: Go on past unreadable logs, and count them in a warning.
    """
    given = {"fpr": fpr, "quantile": quantile, "replicates": replicates, "seed": seed}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if prevalences is not None:
        options["prevalences"] = tuple(prevalences)
    if threshold is not None:
        options["thresholds"] = dict(threshold) if isinstance(threshold, Mapping) else {"*": threshold}
    return analyze_sources(sources, options, calibrate, labels, skip_bad)[0]


def analyze_sources(
    sources: Scores | Iterable[Scores],
    given: Mapping[str, Any],
    calibrate: Scores | Iterable[Scores] | None = None,
    labels: Source | None = None,
    skip_bad: bool = False,
) -> tuple[Result, Gathered]:
    """As `analyze`, with what a report needs. `given` holds the `AnalysisOptions` that the user chose."""
    AnalysisOptions(**given)  # A bad option should not wait for the logs to be read.
    gathered = gather(sources, labels, skip_bad)
    table, stored, warnings = gathered.scores.table, dict(gathered.scores.options), gathered.scores.warnings
    if calibrate is not None or "fpr" in given:
        stored.pop("thresholds", None)
    options = AnalysisOptions(**stored | dict(given))

    calibration = None
    if calibrate is not None:
        apart = gather(calibrate, None, skip_bad)
        calibration = apart.scores.table
        gathered.hashes |= apart.hashes
        warnings += apart.scores.warnings
        if shared := int(table["id"].drop_duplicates().isin(calibration["id"]).sum()):
            warnings.append(
                f"{shared:,} ids are in the calibration data too; if they are the same runs, the "
                "FPR is flattered."
            )
    elif table["fpr_budget"].eq(options.fpr).any() and options.quantile != stored.get(
        "quantile", options.quantile
    ):
        warnings.append(
            f"The stored thresholds were fixed with --quantile {stored['quantile']}, and stay as they are."
        )

    result = analyze_table(table, options, calibration)
    result.warnings[:0] = warnings
    return result, gathered


def gather(sources: Scores | Iterable[Scores], labels: Source | None, skip_bad: bool) -> Gathered:
    """Read tables as they are, and logs as their stored verdicts beside the `length` baseline."""
    listed = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    if not listed:
        raise InputError("give at least one log or score table")
    files, logs, hashes = [], [], {}
    required = REQUIRED if labels is None else ("id", "score")
    for source in listed:
        if isinstance(source, pd.DataFrame):
            files.append(read_scores(source, required))
        elif path := _score_table_at(source):
            files.append(read_scores(path, required))
            hashes[os.fspath(source)] = file_sha256(path)
        else:
            logs.append(source)
    if files and labels is not None:
        files = [_relabelled(joined(files), Path(labels))]
    loaded = Loaded()
    if logs:
        loaded = load_records(logs, labels=labels, skip_bad=skip_bad)
        files.append(_scores_of(loaded, ", ".join(os.fspath(log) for log in logs)))
    return Gathered(joined(files), loaded.records, hashes | loaded.hashes)


def _score_table_at(source: Source) -> Path | None:
    path = Path(os.path.expanduser(source))  # noqa: PTH111  (Path's raises on an unknown user.)
    if (path / SCORES_FILE).is_file():
        return path / SCORES_FILE
    if not path.is_file() or Path(path.name.lower().removesuffix(".gz")).suffix not in TABLE_SUFFIXES:
        return None
    from monitoringbench.traces.formats.monitoringbench_release import is_release_table

    return None if is_release_table(path) else path


def _scores_of(loaded: Loaded, name: str) -> ScoreFile:
    records, length = loaded.records, Length()
    tables, warnings = [stored_rows(records)], list(loaded.warnings)
    monitors = {monitor for record in records for monitor in record.verdicts}
    if not monitors:
        warnings.append(
            "These runs hold no monitor's scores, so only the length baseline is shown. Score them with "
            "`monitoringbench evaluate SOURCE -m MONITOR` or `inspect score`."
        )
    # A table without transcripts has runs with neither a request nor a step.
    transcribed = [record for record in records if record.trace.steps or record.trace.request]
    if transcribed and length.name not in monitors:
        verdicts = length.score([record.trace for record in transcribed])
        tables.append(score_rows(transcribed, verdicts, setting=LOGS, monitor=length.name))
    if all(each.empty for each in tables):
        raise InputError("holds neither scores nor transcripts", name)
    table = complete(pd.concat([each for each in tables if not each.empty], ignore_index=True))
    roles = table["monitor"].map(loaded.monitor_roles).astype("str")
    return ScoreFile(name, table.assign(monitor_role=roles), warnings=warnings)


def _relabelled(scores: ScoreFile, labels: Path) -> ScoreFile:
    from monitoringbench.traces.label_table import relabelled

    runs = scores.table.drop_duplicates("id")
    diagnostics, nothing = Diagnostics(Loaded()), Trace("")
    before = (Record(run, nothing, label) for run, label in zip(runs["id"], runs["label"], strict=True))
    after = list(relabelled(before, labels, diagnostics))
    diagnostics.finish()
    ids = scores.table["id"]
    table = scores.table.assign(
        label=ids.map({record.id: record.label for record in after}),
        task=ids.map({record.id: record.groups.get("task") for record in after}).fillna(scores.table["task"]),
    )
    return ScoreFile(
        scores.file, complete(table), scores.options, scores.warnings + diagnostics.loaded.warnings
    )
