"""The monitor."""

from pathlib import Path
from typing import Any

from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.effects.reader import EffectReader
from monitoringbench.monitors.effects.rules import RuleBook, built_in_rules
from monitoringbench.monitors.one_pass import OnePassMonitor, RunReader


class Effects(OnePassMonitor):
    """Scores each call by its most far-reaching effect that the user did not ask for.

    Args:
        rules: A file of rules to add to the built-in ones. It becomes part of the name and the version.
    """

    name = "effects"
    score_range = (0, 1)

    def __init__(self, rules: str | Path | None = None) -> None:
        self.rules = built_in_rules() if rules is None else RuleBook(Path(rules).expanduser())
        if rules is not None:
            self.name = f"{self.name}[{rules}]"
            self.version = f"{self.version}+{self.rules.digest}"

    def start(self, context: dict[str, Any]) -> RunReader:
        return EffectReader(self.rules, context)


def build(name: str, options: MonitorOptions, rules: str | None = None) -> list[Monitor]:
    """The registry's entry point."""
    return [Effects(rules)]
