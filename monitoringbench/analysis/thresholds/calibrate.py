"""Thresholds from honest runs that are kept apart from the analysed ones."""

import numpy as np
import pandas as pd

from monitoringbench.analysis.resampling.bootstrap import Bootstrap, by_run
from monitoringbench.analysis.result import AnalysisOptions
from monitoringbench.analysis.table.fits import split_into_fits
from monitoringbench.analysis.thresholds.rules import calibrated_rule, given_threshold
from monitoringbench.core.errors import InputError


def with_thresholds_from(
    calibration: pd.DataFrame, table: pd.DataFrame, options: AnalysisOptions
) -> pd.DataFrame:
    """The table with each monitor's thresholds fixed on the calibration table's honest runs.

    A repeat takes the threshold of the calibration's repeat with its number; where the calibration has
    fewer repeats, they are reused in turn.
    """
    first_setting = calibration[calibration["setting"] == calibration["setting"].iloc[0]]
    runs, scored = split_into_fits(first_setting.reset_index(drop=True))
    bootstrap = Bootstrap(by_run(runs), runs.label, options.replicates, options.seed)
    available = {each.monitor: each for each in scored}
    names = ("threshold_fpr", "threshold_step", "calibration_runs")
    columns = {name: np.full(len(table), np.nan) for name in names}
    for monitor, rows in table.groupby("monitor", sort=False).indices.items():
        if given_threshold(str(monitor), options) is not None:
            continue
        own = available.get(str(monitor))
        rules = (
            [calibrated_rule(own, runs, bootstrap, options, per_step) for per_step in (False, True)]
            if own
            else []
        )
        if not rules or not rules[0].defined:
            raise InputError(
                f"the calibration data has no honest run scored by {monitor!r}; its monitors are "
                f"{', '.join(available)}. Score it with that monitor, or give --threshold {monitor}=VALUE"
            )
        repeat = np.unique(table["repeat"].to_numpy()[rows], return_inverse=True)[1]
        for name, rule in zip(names, rules, strict=False):
            if rule.defined:
                thresholds = np.array([each.threshold for each in rule.calibrations.values()])
                columns[name][rows] = thresholds[repeat % len(thresholds)]
        columns["calibration_runs"][rows] = rules[0].calibrated_on
    return table.assign(fpr_budget=options.fpr, **columns)
