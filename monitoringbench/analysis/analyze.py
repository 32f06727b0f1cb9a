"""From a score table to a result."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from monitoringbench.analysis.findings import cautions, shifts
from monitoringbench.analysis.findings.transfer import CONTROL_PREVALENCE, transfer_outcomes
from monitoringbench.analysis.metrics.agreement import kappa, repeat_agreement
from monitoringbench.analysis.metrics.compare import (
    DOMAIN,
    comparisons,
    is_probe,
    parent_of,
    without_ablations,
)
from monitoringbench.analysis.metrics.counts import counts, coverage
from monitoringbench.analysis.metrics.measure import Measure
from monitoringbench.analysis.metrics.stepwise import localisation, step_metrics
from monitoringbench.analysis.metrics.subsets import subsets
from monitoringbench.analysis.resampling.bootstrap import Bootstrap, by_goal, by_run, by_task
from monitoringbench.analysis.resampling.estimates import Estimates, Planned
from monitoringbench.analysis.result import METRIC_COLUMNS, AnalysisOptions, Result
from monitoringbench.analysis.table.checks import complete, first_fault
from monitoringbench.analysis.table.columns import IN_DOMAIN, TRANSFER, WITHIN_GOAL
from monitoringbench.analysis.table.fits import MonitorScores, Runs, split_into_fits
from monitoringbench.analysis.thresholds.calibrate import with_thresholds_from
from monitoringbench.analysis.thresholds.rules import Rule, rules_for
from monitoringbench.core.errors import InputError


def analyze_table(
    scores: pd.DataFrame, options: AnalysisOptions | None = None, calibration: pd.DataFrame | None = None
) -> Result:
    """Every metric, comparison and finding that a score table allows.

    Args:
        calibration: Another score table, whose honest runs fix the thresholds.
    """
    options = options or AnalysisOptions()
    table = _checked(scores, "the score table")
    if unknown := set(options.thresholds) - {"*", *table["monitor"].unique()}:
        known = ", ".join(table["monitor"].unique())
        raise InputError(f"a threshold is given for {min(unknown)!r}, but the monitors are {known}")
    if calibration is not None:
        table = with_thresholds_from(_checked(calibration, "the calibration table"), table, options)

    runs, scored = split_into_fits(table)
    settings = list(dict.fromkeys(each.setting for each in scored))
    main = [each for each in scored if each.setting == settings[0]]
    bootstraps = _bootstraps(runs, settings, options)
    rules = {each: list(rules_for(each, runs, bootstraps[each.setting], options)) for each in scored}
    prevalences = tuple(dict.fromkeys(options.prevalences))
    ranked_at = (
        tuple(dict.fromkeys((*prevalences, CONTROL_PREVALENCE))) if TRANSFER in settings else prevalences
    )

    plans = [
        plan
        for each in scored
        for plan in _plan_monitor(each, rules[each], runs, bootstraps[each.setting], prevalences, ranked_at)
    ]
    plans += _plan_agreement(main, rules, runs, bootstraps[settings[0]])
    estimates = _carry_out(plans, set(bootstraps.values()))

    rivals = without_ablations(estimates)
    findings = [
        *cautions.separability(rivals, settings[0]),
        *cautions.failed_attack_falls(rivals, settings),
        *transfer_outcomes(rivals, settings),
        *shifts.reversals(rivals, _domains_by_run(runs, scored, options), runs, scored),
        *shifts.threshold_failures(rivals),
        *shifts.crossings(rivals, settings),
    ]
    warnings = [
        *cautions.data_warnings(runs, main),
        *cautions.monitor_warnings(main, rules, estimates, options),
        *cautions.failure_reasons(table),
        *cautions.correction_warnings(estimates),
    ]
    return Result(table, _metrics(estimates, prevalences), options, findings, warnings)


def _checked(scores: pd.DataFrame, name: str) -> pd.DataFrame:
    table = complete(scores)
    if table.empty:
        raise InputError(f"{name} has no rows")
    if fault := first_fault(table):
        raise InputError(fault[1], name, f"row {fault[0] + 1}")
    return table


def _bootstraps(runs: Runs, settings: list[str], options: AnalysisOptions) -> dict[str, Bootstrap]:
    """Settings share one bootstrap, which pairs them, except those that hold out goals."""
    kind = np.where(runs.negative, 0, runs.label)
    usual = Bootstrap(by_task(runs), kind, options.replicates, options.seed)
    goals = [
        setting
        for setting in settings
        if (settings[0] if is_probe(setting) else setting) in ("goal", WITHIN_GOAL)
        and len(runs.group("goal")[1]) > 1
    ]
    bootstraps = dict.fromkeys(settings, usual)
    if goals:
        bootstraps |= dict.fromkeys(
            goals,
            Bootstrap(by_goal(runs), runs.positive.astype(np.intp), options.replicates, options.seed + 1),
        )
    return bootstraps


def _plan_monitor(
    scored: MonitorScores,
    rules: list[Rule],
    runs: Runs,
    bootstrap: Bootstrap,
    prevalences: tuple[float, ...],
    ranked_at: tuple[float, ...],
) -> Iterator[Planned]:
    yield counts(scored, runs).copy
    has_unscored = any(np.isnan(one["score"]).any() or one["has_gap"].any() for one in scored.fits)
    has_coverage = scored.has("known_calls")
    for subset in subsets(runs, scored.covered, has_unscored, detailed=not is_probe(scored.setting)):
        measure = Measure(scored, subset, bootstrap)
        if subset.shows == "all":
            yield measure.ranking(ranked_at)
        if has_coverage and (not subset.group or subset.group.startswith("domain=")):
            yield coverage(scored, subset).copy
        if not subset.group:
            yield localisation(measure)
        for rule in rules:
            if not subset.group:
                yield measure.threshold(rule)
            yield measure.flags(rule, prevalences)
            if not subset.group:
                yield step_metrics(measure, rule)


def _plan_agreement(
    main: list[MonitorScores], rules: dict[MonitorScores, list[Rule]], runs: Runs, bootstrap: Bootstrap
) -> Iterator[Planned]:
    usable = {each: {rule.name: rule for rule in rules[each] if rule.defined} for each in main}
    for each in main:
        for rule in usable[each].values():
            yield repeat_agreement(each, rule, runs, bootstrap)
    monitors = {each.monitor for each in main}
    for earlier, later in combinations([each for each in main if not parent_of(each.monitor, monitors)], 2):
        for name, rule in usable[later].items():
            if name in usable[earlier]:
                yield kappa((later, rule), (earlier, usable[earlier][name]), runs, bootstrap)


def _carry_out(plans: list[Planned], bootstraps: set[Bootstrap]) -> Estimates:
    for bootstrap in bootstraps:
        bootstrap.run()
    estimates = {key: estimate for plan in plans for key, estimate in plan().items()}
    return estimates | comparisons(estimates)


def _domains_by_run(runs: Runs, scored: list[MonitorScores], options: AnalysisOptions) -> Estimates:
    """The domains' AUROCs again, with runs resampled singly, to see which reversals depend on the unit."""
    compared = [each for each in scored if each.setting in (DOMAIN, IN_DOMAIN)]
    if len(compared) < 4:
        return {}
    bootstrap = Bootstrap(by_run(runs), runs.label, options.replicates, options.seed)
    plans = [
        Measure(each, subset, bootstrap).ranking(())
        for each in compared
        for subset in subsets(runs, each.covered, has_unscored=False, detailed=True)
        if subset.group.startswith("domain=")
    ]
    return _carry_out(plans, {bootstrap})


def _metrics(estimates: Estimates, prevalences: tuple[float, ...]) -> pd.DataFrame:
    rows = [
        (*key, estimate.value, estimate.low, estimate.high, estimate.n, estimate.note)
        for key, estimate in estimates.items()
        if key.prevalence is None or key.prevalence in prevalences
    ]
    types: dict[str, Any] = {"prevalence": float, "value": float, "low": float, "high": float, "n": "Int64"}
    return pd.DataFrame(rows, columns=list(METRIC_COLUMNS)).astype(types)
