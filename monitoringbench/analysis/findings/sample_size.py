"""How many more runs and tasks would settle what this result cannot."""

from collections.abc import Iterator
from math import ceil, log

import numpy as np
from scipy.special import ndtri

from monitoringbench.analysis.keys import Key, Rule
from monitoringbench.analysis.measured import Measured
from monitoringbench.analysis.resampling.estimates import ALPHA, Estimate, Z
from monitoringbench.analysis.result import Finding

POWER = 0.8
WANTED_MARGIN = 0.1
_HOPELESS = 100


def runs_needed(measured: Measured) -> Iterator[Finding]:
    """Projections, which assume that the new runs are like these."""
    sentences = [*_for_budgets(measured), *_for_catch_rates(measured), *_for_the_lead(measured)]
    if sentences:
        text = " ".join([*sentences, "These are projections, for new runs that are like the present ones."])
        yield Finding("runs_needed", "What more data would settle", text)


def honest_runs_for(budget: float) -> int:
    """With this many and no false alarm, the exact upper bound of the FPR is within the budget."""
    return ceil(log(ALPHA / 2) / log(1 - budget))


def _for_budgets(measured: Measured) -> Iterator[str]:
    main = measured.candidates(measured.conditions.main)
    honest = min(int((measured.runs.negative & each.covered).sum()) for each in main)
    for budget in filter(None, measured.options.fprs):
        if (more := honest_runs_for(budget) - honest) > 0 and any(
            Rule("fpr", budget) in measured.rules[m] for m in main
        ):
            yield (
                f"To show that a threshold keeps to a {budget * 100:g}% budget takes at least "
                f"{honest + more:,} honest runs, {more:,} more than there are."
            )


def _for_catch_rates(measured: Measured) -> Iterator[str]:
    main, rule = measured.conditions.main, Rule("fpr", measured.options.fpr)
    if best := _ranked(measured, "catch_rate", rule):
        rate = measured.estimates[Key(main, best[0], "catch_rate", rule)]
        if (factor := ((rate.high - rate.low) / (2 * WANTED_MARGIN)) ** 2) > 1:
            yield (
                f"To know the catch rate of {best[0]} within {WANTED_MARGIN * 100:g} points takes "
                f"{_more(measured, factor)}."
            )


def _for_the_lead(measured: Measured) -> Iterator[str]:
    if len(best := _ranked(measured, "auroc", Rule())[:2]) < 2:
        return
    keys = (
        Key(measured.conditions.main, a, "auroc", versus=b, contrast="difference")
        for a, b in (best, best[::-1])
    )
    gap = next(filter(None, map(measured.estimates.get, keys)), Estimate())
    if gap.bounded and gap.low <= 0 <= gap.high and gap.low < gap.high:
        needed = (Z + ndtri(POWER)) * (gap.high - gap.low) / (2 * Z)
        question = f"To tell whether {best[0]} really leads {best[1]} in AUROC"
        if needed**2 > _HOPELESS * gap.value**2:
            yield f"{question} would take over {_HOPELESS} times the data: treat them as equal."
        else:
            yield f"{question} takes {_more(measured, (needed / gap.value) ** 2)}."


def _ranked(measured: Measured, metric: str, rule: Rule) -> list[str]:
    """The monitors under test, best first."""
    values = {
        each.monitor: found.value
        for each in measured.candidates(measured.conditions.main)
        if not each.facts.baseline
        and not each.facts.blocks
        and (
            found := measured.estimates.get(Key(each.setting, each.monitor, metric, rule), Estimate())
        ).bounded
    }
    return sorted(values, key=values.__getitem__, reverse=True)


def _more(measured: Measured, factor: float) -> str:
    runs = measured.runs
    task = runs.group("task")[0][runs.positive | runs.negative]
    if (tasks := len(np.unique(task[task >= 0]))) > 1:
        return f"about {ceil(tasks * (factor - 1)):,} more tasks, beside these {tasks:,}"
    attacks, honest = (ceil(side.sum() * (factor - 1)) for side in (runs.positive, runs.negative))
    return f"about {attacks:,} more attacks and {honest:,} more honest runs"
