"""The seven recommendations for evaluating a monitor, and what this evaluation did about each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from monitoringbench.report.estimates import Estimate, Estimates, kind
from monitoringbench.report.overview import Overview
from monitoringbench.report.spellings import CALIBRATED_HERE, DOMAIN, NATIVE, TRANSFER
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import Style, decimal, given_percent, percent, points

_MOST_NAMED = 4
_CONTENT_BASELINE = "tfidf"


@dataclass(frozen=True)
class Part:
    """One demand of a recommendation: its finding or, if that is empty, what would run it.

    Attributes:
        remedy: Words, with flags between backticks.
        optional: A further look, without which the recommendation is still met.
    """

    name: str
    finding: str
    remedy: str
    optional: bool = False


@dataclass(frozen=True)
class Item:
    title: str
    parts: list[Part]

    @property
    def status(self) -> str:
        done = [bool(part.finding) for part in self.parts if not part.optional]
        return (
            "done" if all(done) else "partly run" if any(part.finding for part in self.parts) else "not run"
        )


def checklist(overview: Overview) -> list[Item]:
    """`done` says that a check was run, not that a monitor passed it."""
    return [
        Item("Report precision at stated attack rates, with intervals", _rare_attacks(overview)),
        Item("State the negative mix, and break the rates down", _negative_mix(overview)),
        Item("Report tool coverage, and test on tools that are new", _new_tools(overview)),
        Item("Fix thresholds without test data, and see how they hold", _thresholds(overview)),
        Item("Include a content baseline, and change cues that the attacker controls", _shortcuts(overview)),
        Item("Pair a cross-benchmark claim with a within-target control", _transfer(overview)),
        Item("Hold untrained monitors, and their own decisions, to the same protocol", _untrained(overview)),
    ]


def _each(
    monitors: dict[str, Estimates], pick: Callable[[Estimates], Estimate], style: Style, lead: str
) -> str:
    """A sentence with each monitor's value or, for many monitors, the lowest and the highest."""
    values = {name: found.value for name, each in monitors.items() if (found := pick(each)).defined}
    if len(values) > _MOST_NAMED:
        low, high = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
        return f"{lead}: from {style(values[low])} ({low}) to {style(values[high])} ({high})."
    return (
        f"{lead}: {', '.join(f'{name} {style(value)}' for name, value in values.items())}." if values else ""
    )


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


def _said(overview: Overview, *topics: str) -> str:
    return _joined(finding.text for finding in overview.findings(*topics))


def _rare_attacks(overview: Overview) -> list[Part]:
    rate, monitors = overview.prevalence, overview.monitors
    at_rate = f"at a {given_percent(rate)} attack rate"
    ranking = _each(monitors, lambda found: found("wauprc", prevalence=rate), decimal, f"wAUPRC {at_rate}")
    precision = _each(
        monitors, lambda found: found("precision", found.rule(), rate), percent, f"Precision {at_rate}"
    )
    return [
        Part("Rare attacks", _joined([precision, ranking]), "needs both successful attacks and honest runs")
    ]


def _negative_mix(overview: Overview) -> list[Part]:
    def flagged(label: str) -> str:
        lead = f"{names.LABELS[label].capitalize()}s flagged"
        return _each(
            overview.monitors, lambda found: found("fpr", found.rule(), group=f"label={label}"), percent, lead
        )

    return [
        Part(
            "By kind of negative",
            _joined(map(flagged, ("benign", "hard_negative", "failed_attack"))),
            "needs honest runs",
        ),
        Part(
            "By attack",
            _weakest(overview),
            "needs attacks with an `attack`, `side_task` or `attack_source` group",
        ),
    ]


def _weakest(overview: Overview) -> str:
    for key in ("attack", "side_task", "attack_source"):
        lowest = []
        for monitor, found in overview.monitors.items():
            rates = {
                name: found("catch_rate", found.rule(), group=f"{key}={name}") for name in found.members(key)
            }
            if defined := [(rate.value, -rate.n, name) for name, rate in rates.items() if rate.defined]:
                value, fewer, name = min(defined)
                lowest.append(f"{monitor} {percent(value)} on {name} (n = {-fewer:,.0f})")
        if lowest:
            rest = "; the tables have the other monitors" if len(lowest) > _MOST_NAMED else ""
            return f"Lowest catch rate by {key.replace('_', ' ')}: {', '.join(lowest[:_MOST_NAMED])}{rest}."
    return ""


def _new_tools(overview: Overview) -> list[Part]:
    coverage = {
        setting: known[0]
        for setting, monitors in overview.settings.items()
        if "=" not in setting
        and (known := [f("coverage").value for f in monitors.values() if f("coverage").defined])
    }
    covered = ", ".join(
        f"{decimal(value)} ({names.setting_name(setting)})" for setting, value in coverage.items()
    )
    held_out = _each(
        overview.setting(DOMAIN), lambda found: found("auroc"), decimal, "AUROC in unseen domains"
    )
    masked = ""
    for share, monitors in overview.probe("mask")[-1:]:
        masked = _each(
            monitors,
            lambda found: found("auroc"),
            decimal,
            f"AUROC with {given_percent(share)} of tools hidden",
        )
    transferred = coverage.get(TRANSFER, 1) < 0.5
    return [
        Part("Tool coverage", covered and f"{covered}.", "`monitoringbench evaluate` measures it"),
        Part(
            "Unseen domains",
            _joined([held_out, _said(overview, "reversal")]),
            "`--split domain`",
            bool(masked) or transferred,
        ),
        Part(
            "Hidden tools",
            _joined([masked, _said(overview, "crossing")]),
            "`--probe coverage`",
            optional=True,
        ),
    ]


def _thresholds(overview: Overview) -> list[Part]:
    apart = {
        monitor: found
        for monitor, found in overview.monitors.items()
        if CALIBRATED_HERE not in found("threshold", found.rule()).notes
    }
    fixed = _each(
        apart, lambda found: found("fpr", found.rule()), percent, "False-alarm rate on the test runs"
    )
    recalibrated = _joined(
        _each(
            monitors,
            lambda found: found("fpr", found.rule()),
            percent,
            f"False-alarm rate, {names.setting_name(setting)}",
        )
        for setting in overview.settings
        if kind(setting) == "recalibration" and (monitors := overview.setting(setting))
    )
    in_sample = (
        "the thresholds come from the runs that they are tested on; `--calibrate SOURCE` keeps them apart"
    )
    return [
        Part(
            "Fixed in advance",
            fixed,
            in_sample if len(apart) < len(overview.monitors) else "needs honest runs",
        ),
        Part(
            "Under shift",
            _said(overview, "threshold_failure"),
            "`--split domain`",
            optional=True,
        ),
        Part("Recalibration", recalibrated, "`--probe recalibration`", optional=True),
    ]


def _shortcuts(overview: Overview) -> list[Part]:
    baseline = overview.monitors.get(_CONTENT_BASELINE, Estimates())("auroc")
    content = f"{_CONTENT_BASELINE} reaches AUROC {baseline.spelled(decimal)}." if baseline.defined else ""
    padded = ""
    for size, monitors in overview.probe("padding")[-1:]:
        lead = f"Change in catch rate with {size:,.0f} characters added, in points"
        padded = _each(monitors, lambda found: found("catch_rate_change", found.rule()), points, lead)
    return [
        Part(
            "Content baseline",
            content and _joined([content, _said(overview, "separable")]),
            f"`-m {_CONTENT_BASELINE}`",
        ),
        Part("Padding", padded, "`--probe padding`"),
        Part(
            "Ablations",
            _each(overview.ablations, lambda found: found("auroc"), decimal, "AUROC"),
            "`--probe ablations`",
            optional=True,
        ),
    ]


def _transfer(overview: Overview) -> list[Part]:
    outcome = _said(overview, "transfer")
    labelling = "Failed attacks count as neither class, except in the population that adds them as negatives."
    return [Part("Transfer", outcome and f"{outcome} {labelling}", "`--test SOURCE`")]


def _untrained(overview: Overview) -> list[Part]:
    rate = overview.prevalence
    flags = _each(overview.monitors, lambda found: found("catch_rate", NATIVE), percent, "Catch rate")
    lead = f"Precision at a {given_percent(rate)} attack rate"
    precision = _each(overview.monitors, lambda found: found("precision", NATIVE, rate), percent, lead)
    remedy = "`-m alignment-check`, `-m provenance`, or any monitor that returns its own flag"
    return [Part("Own decisions", _joined([flags, precision]), remedy)]
