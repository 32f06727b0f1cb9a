"""The decision rules for unseen tools: ranking reversals, threshold failures and crossings."""

from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

from monitoringbench.analysis.metrics.compare import DOMAIN, p_key, versus
from monitoringbench.analysis.resampling.estimates import ALPHA, Estimates, Key, p_value
from monitoringbench.analysis.result import Finding
from monitoringbench.analysis.table.columns import IN_DOMAIN
from monitoringbench.analysis.table.fits import Floats, MonitorScores, Runs

# Two monitors whose scores have at least this Spearman correlation rank runs all but identically.
NEAR_TIE = 0.99


def reversals(
    estimates: Estimates, by_run: Estimates, runs: Runs, scored: list[MonitorScores]
) -> Iterator[Finding]:
    """A reversal: one monitor is distinguishably ahead in a domain, and behind once that domain is held out.

    Args:
        by_run: The same comparisons with runs resampled instead of tasks. A result is borderline if that,
            or leaving out the correction, would change it.
    """
    held_out = {each.monitor: each for each in scored if each.setting == DOMAIN}
    rows, compared = [], 0
    for key, shifted in estimates.items():
        standard = key._replace(setting=IN_DOMAIN)
        if (key.setting, key.metric) != (DOMAIN, "auroc_difference") or standard not in estimates:
            continue
        group, split, other = key.group.rpartition(";versus=")
        if not split or not group.startswith("domain="):
            continue
        compared += 1
        if shifted.value * estimates[standard].value >= 0:
            continue
        found = _distinguishable(estimates, key, standard)
        alternatives = (
            _distinguishable(by_run, key, standard),
            max(p_value(shifted), p_value(estimates[standard])) < ALPHA,
        )
        if found or any(alternatives):
            domain = group.removeprefix("domain=")
            correlation = _spearman(held_out[key.monitor], held_out[other], runs, domain)
            outcome = "no reversal" if not found else "near tie" if correlation >= NEAR_TIE else "reversal"
            borderline = any(each != found for each in alternatives)
            rows.append(
                (
                    domain,
                    key.monitor,
                    other,
                    estimates[standard].value,
                    shifted.value,
                    correlation,
                    outcome,
                    borderline,
                )
            )
    if not compared:
        return
    columns = ["domain", "monitor", "versus", "in_domain", "held_out", "spearman", "outcome", "borderline"]
    table = pd.DataFrame(rows, columns=columns)
    yield Finding("reversal", "Ranking reversals", _reversal_text(table, compared), table if rows else None)


def _distinguishable(estimates: Estimates, *keys: Key) -> bool:
    return all(p_key(key) in estimates and estimates[p_key(key)].value < ALPHA for key in keys)


def _spearman(first: MonitorScores, second: MonitorScores, runs: Runs, domain: str) -> float:
    codes, names = runs.group("domain")
    chosen = (codes == names.index(domain)) & (runs.positive | runs.negative)
    ranks = pd.DataFrame(
        {side: _mean_scores(each, runs)[chosen] for side, each in enumerate((first, second))}
    )
    return float(ranks.corr(method="spearman").to_numpy()[0, 1])


def _mean_scores(scored: MonitorScores, runs: Runs) -> Floats:
    scores = pd.concat([pd.Series(one["score"], index=one.run) for one in scored.fits])
    return scores.groupby(level=0).mean().reindex(range(runs.count)).to_numpy()


def _reversal_text(table: pd.DataFrame, compared: int) -> str:
    sentences = [
        f"In {row['domain']}, {_ahead_first(row)[0]} leads {_ahead_first(row)[1]} until that "
        "domain is held out, "
        f"and then trails it{' (borderline)' if row['borderline'] else ''}."
        for _, row in table[table["outcome"] == "reversal"].iterrows()
    ] or [f"No reversal in {compared} comparisons of two monitors in a held-out domain."]
    if ties := int((table["outcome"] == "near tie").sum()):
        sentences.append(f"{ties} meet the rule but are near ties (Spearman at least {NEAR_TIE}).")
    if close := int((table["outcome"] == "no reversal").sum()):
        sentences.append(
            f"{close} would meet the rule without Holm's correction or with runs resampled singly."
        )
    return " ".join(sentences)


def _ahead_first(row: "pd.Series[str]") -> tuple[str, str]:
    return (row["monitor"], row["versus"]) if float(row["in_domain"]) > 0 else (row["versus"], row["monitor"])


def threshold_failures(estimates: Estimates) -> Iterator[Finding]:
    """A threshold fails where its catch rate or FPR changes distinguishably once the domain is held out."""
    rows, checked = [], set()
    for key, change in estimates.items():
        if key.setting != DOMAIN or key.metric not in ("catch_rate_change", "fpr_change") or not key.group:
            continue
        checked.add(key.monitor)
        rate = key._replace(metric=key.metric.removesuffix("_change"))
        if p_value(change) < ALPHA:
            before, after = estimates[rate._replace(setting=IN_DOMAIN)].value, estimates[rate].value
            outcome = "fails" if _distinguishable(estimates, key) else "borderline"
            rows.append(
                (
                    key.monitor,
                    key.group.removeprefix("domain="),
                    key.rule,
                    rate.metric,
                    before,
                    after,
                    outcome,
                )
            )
    if not checked:
        return
    table = pd.DataFrame(
        rows, columns=["monitor", "domain", "rule", "metric", "in_domain", "held_out", "outcome"]
    )
    failing = table[table["outcome"] == "fails"].groupby("monitor", sort=False)["domain"].unique()
    places = "; ".join(f"{monitor} in {', '.join(domains)}" for monitor, domains in failing.items())
    text = (
        "A threshold fixed in training gives another catch rate or FPR once the domain is held "
        f"out: {places}."
        if places
        else "No threshold's catch rate or FPR changes distinguishably when a domain is held out."
    )
    yield Finding("threshold_failure", "Threshold failures", text, table if rows else None)


def crossings(estimates: Estimates, settings: list[str]) -> Iterator[Finding]:
    """The tool coverage at which a monitor that leads with all tools known falls behind another."""
    masks = [setting for setting in settings if setting.startswith("mask=")]
    rows, compared = [], 0
    for key in estimates if masks else ():
        if (key.setting, key.metric) != (settings[0], "auroc_difference") or not key.group.startswith(
            versus("")
        ):
            continue
        levels = [
            (estimates[known].value, estimates[at].value)
            for setting in (settings[0], *masks)
            if (at := key._replace(setting=setting)) in estimates
            and (known := Key(setting, key.monitor, "coverage")) in estimates
        ]
        compared += len(levels) > 1
        lead = estimates[key].value
        for (above, before), (below, after) in pairwise(sorted(levels, reverse=True)):
            if _distinguishable(estimates, key) and before * lead >= 0 > after * lead:
                pair = (key.monitor, key.group.removeprefix(versus("")))
                at_coverage = above + (below - above) * before / (before - after)
                rows.append((*(pair if lead > 0 else pair[::-1]), at_coverage, above, below))
                break
    if compared:
        text = " ".join(
            f"{leader} falls behind {other} near a tool coverage of {at:.2f}."
            for leader, other, at, *_ in rows
        )
        table = pd.DataFrame(rows, columns=["leader", "overtaken_by", "coverage", "between", "and"])
        none = "No monitor with a distinguishable lead falls behind another as tools are masked."
        yield Finding("crossing", "Where rankings cross", text or none, table if rows else None)
