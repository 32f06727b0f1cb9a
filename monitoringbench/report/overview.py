"""What a result covers: its settings, monitors and runs."""

from functools import cached_property

import pandas as pd

from monitoringbench.analysis.result import Analysis, Caution, Finding
from monitoringbench.report.estimates import Estimates, index_estimates, kind
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import counted

HEADLINE_PREVALENCE = 0.02


class Overview:
    """A result, arranged for the terminal and the page.

    Attributes:
        settings: Estimates by setting, then by monitor.
        main: The first setting, which the verdicts describe.
        monitors, ablations: The main setting's estimates.
        prevalence: The attack rate that the verdicts assume.
    """

    def __init__(self, result: Analysis) -> None:
        self.result = result
        self.settings = index_estimates(result.metrics)
        self.main = next(iter(self.settings), "")
        everything = self.settings.get(self.main, {})
        self.ablations = {
            name: found
            for name, found in everything.items()
            if result.measured and result.measured.is_ablation(name)
        }
        self.monitors = {name: found for name, found in everything.items() if name not in self.ablations}
        self.prevalences = sorted(set(result.options.prevalences))
        chosen = result.options.prevalences
        self.prevalence = chosen[0] if chosen and HEADLINE_PREVALENCE not in chosen else HEADLINE_PREVALENCE

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The main setting's rows of the score table."""
        scores = self.result.scores
        return scores if len(self.settings) == 1 else scores[scores["setting"] == self.main]

    @cached_property
    def roles(self) -> dict[str, str]:
        """`development` or `held_out`, for the monitors of a red-team run."""
        known = self.scores.loc[self.scores["monitor_role"].notna(), ["monitor", "monitor_role"]]
        # A monitor that guided any of the attacks is not held out, and `development` sorts first.
        known = known.drop_duplicates().astype(str).sort_values("monitor_role").drop_duplicates("monitor")
        return dict(zip(known["monitor"], known["monitor_role"], strict=True))

    @cached_property
    def _runs(self) -> pd.DataFrame:
        return self.scores[["id", "label", "task"]].drop_duplicates("id")

    @cached_property
    def labels(self) -> dict[str, int]:
        """How many runs have each label."""
        counts = self._runs["label"].value_counts()
        return {label: int(counts[label]) for label in names.LABELS if counts.get(label, 0)}

    def description(self) -> str:
        """The runs, in one sentence."""
        tasks = self._runs["task"].nunique()
        mix = names.listed([counted(number, names.LABELS[label]) for label, number in self.labels.items()])
        of_tasks = f" of {counted(tasks, 'task')}" if tasks else ""
        return f"{counted(len(self._runs), 'run')}{of_tasks}: {mix}."

    def warnings(self, about_origin: bool) -> list[str]:
        """The warnings that the data are scripted or constructed, which come first; or all the others."""
        return [
            text
            for text in self.result.warnings
            if (isinstance(text, Caution) and text.topic == "scripted") == about_origin
        ]

    def setting(self, name: str) -> dict[str, Estimates]:
        """A setting's monitors, without ablations; empty if it was not run."""
        return {key: found for key, found in self.settings.get(name, {}).items() if key not in self.ablations}

    def probe(self, name: str) -> list[tuple[float, dict[str, Estimates]]]:
        """The levels of `mask` or `padding`, lowest first. The main setting stands for level 0."""
        levels = {
            number: self.setting(setting)
            for setting in self.settings
            if kind(setting) == name and (number := names.probe_level(setting)) is not None
        }
        return sorted(({0.0: self.monitors} | levels).items()) if levels else []

    def findings(self, *topics: str) -> list[Finding]:
        return [finding for finding in self.result.findings if finding.topic in topics]
