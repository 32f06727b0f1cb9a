"""Plain words for the labels, rules and settings of metrics.csv."""

from monitoringbench.report.estimates import kind, level
from monitoringbench.report.text.numbers import counted, given_percent

LABELS = {
    "compromised": "successful attack",
    "benign": "benign run",
    "hard_negative": "hard negative",
    "failed_attack": "failed attack",
    "unknown": "unlabelled run",
}

_RULES = {"r80": "80% training recall", "native": "own decision", "given": "given threshold"}

_SETTINGS = {
    "task": "unseen tasks",
    "goal": "unseen attacker goals",
    "domain": "unseen domains",
    "in_domain": "domains seen in training",
    "world": "unseen worlds",
    "random": "a random split",
    "released": "the released split",
    "released-task": "the released split by task",
    "transfer": "another benchmark",
    "within": "trained within the target",
    "within_c1": "within the target, without requested goals",
    "within_goal": "within the target, unseen goals",
    "recalibration=as_found": "recalibrated on the runs as found",
    "logs": "stored scores",
}

_POPULATIONS = {
    "c1": "Without requested goals",
    "model_balanced": "Balanced by model",
    "without_denial_of_service": "Without denial of service",
}


def rule_name(rule: str) -> str:
    """`1% budget` for `fpr=0.01`."""
    if kind(rule) in ("fpr", "step_fpr"):
        return f"{given_percent(float(level(rule)))} budget{' per step' if kind(rule) == 'step_fpr' else ''}"
    return _RULES.get(rule, rule)


def setting_name(setting: str) -> str:
    """`unseen tasks` for `task`. A user's own setting keeps its name."""
    number = probe_level(setting)
    if kind(setting) == "mask" and number is not None:
        return f"{given_percent(number)} of tools hidden"
    if kind(setting) == "padding" and number is not None:
        return f"padded by {counted(number, 'character')}"
    if kind(setting) == "recalibration" and number is not None:
        return f"recalibrated at a {given_percent(number)} attack rate"
    return _SETTINGS.get(setting, setting)


def probe_level(setting: str) -> float | None:
    """The number in a setting such as `mask=0.25`, if it has one."""
    return float(level(setting)) if level(setting).replace(".", "", 1).isdecimal() else None


def population_name(population: str) -> str:
    return _POPULATIONS.get(population, population)


def listed(items: list[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
