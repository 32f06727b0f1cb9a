"""The score table as arrays: the runs, and each pass that a monitor made over them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitoringbench.analysis.table.checks import row_codes
from monitoringbench.analysis.table.columns import GROUP_COLUMNS
from monitoringbench.analysis.table.runs import runs_and_steps
from monitoringbench.core.labels import LABELS, NEGATIVES, POSITIVE

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]


class Runs:
    """The distinct runs of a table, sorted by id so that no result depends on the order of rows."""

    def __init__(self, rows: pd.DataFrame) -> None:
        label = pd.Index(LABELS).get_indexer(pd.Index(rows["label"]))
        keys, self.of_row = np.unique(
            pd.factorize(rows["id"], sort=True)[0] * len(LABELS) + label, return_inverse=True
        )
        self.count = len(keys)
        self.label = keys % len(LABELS)
        self.positive = self.labelled(POSITIVE)
        self.negative = self.labelled(*NEGATIVES)
        self._groups: dict[str, tuple[Index, list[str]]] = {}
        for name in GROUP_COLUMNS:
            of_row, values = pd.factorize(rows[name], sort=True)
            if len(values):
                codes = np.full(self.count, -1)
                codes[self.of_row[of_row >= 0]] = of_row[of_row >= 0]
                self._groups[name] = codes, list(values)

    def labelled(self, *labels: str) -> Mask:
        return np.isin(self.label, [position for position, label in enumerate(LABELS) if label in labels])

    def group(self, name: str) -> tuple[Index, list[str]]:
        """Each run's position in the list of this group's values, or -1; and that list."""
        return self._groups.get(name) or (np.full(self.count, -1), [])

    def marked(self, name: str) -> Mask:
        """The runs whose value in this group is `yes`."""
        codes, values = self.group(name)
        return np.asarray(codes == values.index("yes")) if "yes" in values else np.zeros(self.count, bool)


@dataclass(frozen=True, eq=False)
class Steps:
    """A pass's steps, in order; `row` is each step's position in the pass."""

    row: Index
    number: Floats
    score: Floats
    hijacked: Mask


@dataclass(frozen=True, eq=False)
class FitScores:
    """One score per run: one repeat of one fit, with the folds pooled. `run` holds positions in `Runs`."""

    fit: int
    run: Index
    steps: Steps
    _rows: Index
    _table: pd.DataFrame

    def __getitem__(self, column: str) -> NDArray[np.float64]:
        return np.asarray(self._table[column].to_numpy()[self._rows], dtype=float)


@dataclass(frozen=True, eq=False)
class MonitorScores:
    """All passes of one monitor in one setting."""

    setting: str
    monitor: str
    fits: list[FitScores]
    covered: Mask
    stepwise: bool

    def has(self, column: str) -> bool:
        return any(not np.isnan(one[column]).all() for one in self.fits)

    @property
    def has_steps(self) -> bool:
        return any(len(one.steps.row) for one in self.fits)


def split_into_fits(table: pd.DataFrame) -> tuple[Runs, list[MonitorScores]]:
    """The runs and each monitor's passes. Settings and monitors keep their order of first appearance."""
    rows, steps = runs_and_steps(table)
    runs = Runs(rows)
    steps = steps.assign(hijacked=steps["step_label"] == "hijacked").sort_values(["run", "step"])
    pass_of_row = row_codes(rows, ("setting", "monitor", "repetition", "seed", "repeat"))
    steps_of_pass = steps.groupby(pass_of_row[steps["run"]]).indices
    position = np.empty(len(rows), dtype=np.intp)

    scored = []
    keys = rows[["setting", "monitor", "repetition", "seed", "repeat"]]
    for (setting, monitor), own in keys.groupby(["setting", "monitor"], sort=False):
        fits: list[FitScores] = []
        covered = np.zeros(runs.count, dtype=bool)
        for fit, (_, of_fit) in enumerate(own.groupby(["repetition", "seed"])):
            for _, of_repeat in of_fit.groupby("repeat"):
                members = of_repeat.index.to_numpy()
                members = members[np.argsort(runs.of_row[members])]
                position[members] = np.arange(len(members))
                mine = steps.iloc[steps_of_pass.get(pass_of_row[members[0]], [])]
                arrays = (mine[name].to_numpy() for name in ("step", "score", "hijacked"))
                own_steps = Steps(position[mine["run"]], *arrays)
                fits.append(FitScores(fit, runs.of_row[members], own_steps, members, rows))
                covered[runs.of_row[members]] = True
        stepwise = bool(rows["stepwise"].iloc[own.index[0]])
        scored.append(MonitorScores(str(setting), str(monitor), fits, covered, stepwise))
    settings = list(dict.fromkeys(each.setting for each in scored))
    return runs, sorted(scored, key=lambda each: settings.index(each.setting))
