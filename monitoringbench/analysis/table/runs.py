"""From the rows of a score table to one score per run."""

import numpy as np
import pandas as pd

from monitoringbench.analysis.table.checks import complete, row_codes
from monitoringbench.analysis.table.columns import KEY
from monitoringbench.core.labels import POSITIVE

_PER_STEP = ["step", "step_label", "score", "unscored"]


def run_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """One row per run, monitor, fit and repeat, with `score` as analysis uses it.

    A stepwise run's score is its highest scored step, up to and including the harm's step where that is
    known. A monitor whose run scores are something else, such as a count of steps, keeps them.
    """
    return runs_and_steps(complete(scores))[0]


def runs_and_steps(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split a complete table into `run_scores` and step rows, whose `run` is a position in the former.

    Runs gain `stepwise` (the score is the highest step), `peak` and `whole_peak` (the highest step until
    the harm and overall; -inf for a scored run without steps) and `has_gap` (a step that counts is unscored).
    """
    is_step = table["step"].notna().to_numpy()
    if not is_step.any():
        nothing = pd.Series(-np.inf, index=table.index).where(table["score"].notna())
        runs = table.assign(stepwise=False, peak=nothing, whole_peak=nothing, has_gap=False)
        return runs, table.loc[[], _PER_STEP].assign(run=np.array([], dtype=int))

    run = row_codes(table, KEY[:-1])
    runs = _facts_per_run(table, run, is_step)
    steps = table.loc[is_step, _PER_STEP].assign(run=run[is_step])
    harm = runs["harm_step"].where(runs["label"] == POSITIVE).to_numpy()[steps["run"]]
    counted = steps[~(steps["step"] > harm)]
    whole_peak = steps.groupby("run")["score"].max().reindex(runs.index)
    peak = counted.groupby("run")["score"].max().reindex(runs.index)

    has_steps = pd.Series(runs.index.isin(steps["run"]))
    own = runs["score"]
    differs = own.notna() & whole_peak.notna() & (own != whole_peak)
    monitor = row_codes(runs, ("setting", "monitor"))
    stepwise = has_steps.groupby(monitor).transform("any") & ~differs.groupby(monitor).transform("any")
    given_up = own.isna() & runs["unscored"].notna()
    without_steps = own.notna() & ~has_steps
    # A stepwise monitor's score for a run without step rows is that run's highest step all the same.
    stand_in = own.where(stepwise, -np.inf)
    return runs.assign(
        score=own.mask(has_steps & stepwise & ~given_up, peak),
        stepwise=stepwise,
        peak=peak.mask(without_steps, stand_in).mask(given_up),
        whole_peak=whole_peak.mask(without_steps, stand_in).mask(given_up),
        has_gap=runs.index.isin(counted.loc[counted["score"].isna(), "run"]),
    ), steps


def _facts_per_run(table: pd.DataFrame, run: np.ndarray, is_step: np.ndarray) -> pd.DataFrame:
    """Each column's value on the run's own row or, where that is empty, on its first step that has one."""
    order = np.lexsort((is_step, run))
    count = int(run.max()) + 1
    columns = {}
    for name in table:
        known = table[name].notna().to_numpy()
        rows = order[(known & ~is_step if name in _PER_STEP else known)[order]]
        source = np.full(count, -1)
        source[run[rows[::-1]]] = rows[::-1]
        columns[name] = table[name].array.take(source, allow_fill=True)
    runs = pd.DataFrame(columns, copy=False)
    # Without a decision on the run, any flagged step flags it.
    on_run = table["native_flag"].mask(is_step).groupby(run).max()
    return runs.assign(native_flag=on_run.fillna(table["native_flag"].groupby(run).max()))
