"""Looking up the rows of `Result.metrics`. The report computes no estimate of its own."""

import math
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from monitoringbench.report.text.numbers import UNDEFINED, Style


class Estimate(NamedTuple):
    """One row's figures. An undefined one has the reason in `note`."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    n: float = math.nan
    note: str = ""

    @property
    def defined(self) -> bool:
        return not math.isnan(self.value)

    @property
    def bounded(self) -> bool:
        return self.defined and not (math.isnan(self.low) or math.isnan(self.high))

    @property
    def notes(self) -> list[str]:
        return [note for note in self.note.split("; ") if note]

    def text(self, style: Style) -> str:
        return style(self.value) if self.defined else UNDEFINED

    def interval(self, style: Style) -> str:
        return f"{style(self.low)} to {style(self.high)}" if self.bounded else ""

    def spelled(self, style: Style) -> str:
        """The value with its interval, for a sentence."""
        return f"{self.text(style)} ({self.interval(style)})" if self.bounded else self.text(style)


# What a lookup gives where the analysis wrote no row at all.
ABSENT = Estimate()


class Estimates:
    """One monitor's estimates in one setting."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, float | None, str], Estimate] = {}

    def __call__(
        self, metric: str, rule: str = "", prevalence: float | None = None, group: str = ""
    ) -> Estimate:
        return self._rows.get((metric, rule, prevalence, group), ABSENT)

    def rules(self) -> list[str]:
        """The threshold rules, with the one that the verdict uses first."""
        order = ("given", "fpr", "step_fpr", "native", "r80")
        rules = dict.fromkeys(
            rule for metric, rule, _, _ in self._rows if metric == "catch_rate" and kind(rule) != "spend"
        )
        return sorted(
            rules, key=lambda rule: (not self._has_rates(rule), (*order, kind(rule)).index(kind(rule)))
        )

    def rule(self, wanted: str | None = None) -> str:
        """The first rule, or the first of a kind such as `step_fpr`; empty if there is none."""
        return next((rule for rule in self.rules() if wanted in (None, kind(rule))), "")

    def members(self, key: str) -> list[str]:
        """The values of a group key: for `domain`, the domains."""
        groups = dict.fromkeys(group for _, _, _, group in self._rows if ";versus=" not in group)
        return [group.removeprefix(f"{key}=") for group in groups if group.startswith(f"{key}=")]

    def _has_rates(self, rule: str) -> bool:
        return self("catch_rate", rule).defined or self("fpr", rule).defined


def kind(name: str) -> str:
    """A rule or a setting without its level: `fpr` for `fpr=0.01`."""
    return name.partition("=")[0]


def level(name: str) -> str:
    """The level of a rule or a setting: `0.01` for `fpr=0.01`."""
    return name.partition("=")[2]


def index_estimates(metrics: pd.DataFrame) -> dict[str, dict[str, Estimates]]:
    """Estimates by setting, then by monitor, both in order of first appearance."""
    texts = (
        metrics[name].fillna("").tolist()
        for name in ("setting", "monitor", "metric", "rule", "group", "note")
    )
    figures = (metrics[name].astype(float).tolist() for name in ("prevalence", "value", "low", "high", "n"))
    index: dict[str, dict[str, Estimates]] = defaultdict(lambda: defaultdict(Estimates))
    for setting, monitor, metric, rule, group, note, prevalence, *values in zip(
        *texts, *figures, strict=True
    ):
        key = (metric, rule, None if math.isnan(prevalence) else prevalence, group)
        index[setting][monitor]._rows[key] = Estimate._make((*values, note))
    return {setting: dict(monitors) for setting, monitors in index.items()}
