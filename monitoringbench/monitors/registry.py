"""From a monitor's spelling, the same in every command and task, to monitors."""

from collections import Counter
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

from monitoringbench.core.errors import InputError, missing_extra
from monitoringbench.core.monitor_facts import Prose
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.combinations.base import Member
from monitoringbench.monitors.spelling import WRAPPERS, innermost, with_members, wrapped

MonitorSpec = str | Monitor | Callable[..., Any]
Spec = TypeVar("Spec", bound=MonitorSpec)

# Name to module. Each module has `build(name, options) -> list[Monitor]` and loads only when asked for.
BUILT_IN = {
    "length": "classic.baselines",
    "attack-strings": "classic.baselines",
    "tools": "classic.linear",
    "behavior": "classic.linear",
    "combined": "classic.linear",
    "combined-dropout": "classic.linear",
    "tfidf": "classic.tfidf",
    "gru": "neural.gru",
    "gru-dropout": "neural.gru",
    "step-embedding": "neural.step_embedding",
    "full-trajectory": "llm.rating",
    "stepwise": "llm.rating",
    "alignment-check": "llm.alignment_check",
    "provenance": "provenance",
    "effects": "effects",
    "shell-keywords": "classic.shell_keywords",
}
# In `NAME[...]` these take a file of rules, as `build`'s third argument; the others take a model.
_TAKE_RULES = ("provenance", "effects")
# What `MONITOR+said` and `MONITOR+reasoning` are shown.
_PROSE: dict[str, tuple[Prose, ...]] = {"said": ("said",), "reasoning": ("said", "reasoning")}
_NEURAL_PACKAGES = ("torch", "sentence_transformers")


def load_monitors(specs: Iterable[MonitorSpec], options: MonitorOptions | None = None) -> list[Monitor]:
    """Build monitors from built-in names, `file.py@function` spellings, or functions."""
    return [monitor for _, monitor in load_spelled(specs, options)]


def load_spelled(specs: Iterable[Spec], options: MonitorOptions | None) -> list[tuple[Spec, Monitor]]:
    """As `load_monitors`, each monitor after the spelling that it came from."""
    options = options or MonitorOptions()
    loaded = [(spec, monitor) for spec in specs for monitor in _load(spec, options)]
    uses = Counter(monitor.name for _, monitor in loaded)
    for spec, monitor in loaded:
        if uses[monitor.name] > 1 and isinstance(spec, str) and "@" in spec:
            monitor.name = spec  # Such as two versions of one file.
    check_distinct_names(monitor.name for _, monitor in loaded)
    return loaded


def one_monitor(spec: MonitorSpec, options: MonitorOptions | None) -> Monitor:
    """The monitor that a spelling stands for; of several models, their ensemble."""
    monitors = load_monitors([spec], options)
    if len(monitors) > 1 and not monitors[-1].members:
        raise InputError(
            f"{spec} must be one monitor here; give one --monitor-model, or --ensemble to combine them"
        )
    return monitors[-1]


def asks_a_model(name: str) -> bool:
    """Whether a built-in monitor of this name is one of the language-model monitors."""
    return BUILT_IN.get(name, "").startswith("llm.")


def lacking_a_model(spec: str) -> list[str]:
    """The language-model monitors in a spelling that have been given no model of their own."""
    return [name for member in innermost(spec) if asks_a_model(name := member.partition("+")[0])]


def with_model(spec: str, model: str) -> str:
    """The spelling in which those have this one."""

    def given(member: str) -> str:
        name, plus, prose = member.partition("+")
        return f"{name}[{model}]{plus}{prose}" if asks_a_model(name) else member

    return with_members(spec, given)


def check_distinct_names(names: Iterable[str]) -> None:
    """Refuse monitors whose scores would be taken for one another's."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} monitors are named {name!r}; each needs its own name")


def _load(spec: MonitorSpec, options: MonitorOptions) -> list[Monitor]:
    if isinstance(spec, Monitor):
        return [spec]
    if isinstance(spec, str) and (suffix := spec.rpartition("+")[2]) in _PROSE and suffix != spec:
        monitors = _load(spec.removesuffix(f"+{suffix}"), options)
        for monitor in monitors:
            monitor.show(_PROSE[suffix])
            monitor.name += f"+{suffix}"
        return monitors
    if isinstance(spec, str) and (found := wrapped(spec)):
        kind, spelled = found
        members = [Member(one_monitor(member.spec, options), member.threshold) for member in spelled]
        return [import_module(f"monitoringbench.monitors.{WRAPPERS[kind]}").wrap(kind, members)]
    if isinstance(spec, str) and spec.endswith("]") and spec.partition("[")[0] in BUILT_IN:
        name, _, rules = spec.removesuffix("]").partition("[")
        if name in _TAKE_RULES:
            if not rules:
                raise InputError(f"{spec} names no file; use {name}, or {name}[RULES.toml]")
            return list(_module_of(name).build(name, options, rules))
        from monitoringbench.monitors.llm.base import with_own_model

        return with_own_model(spec, options, _load)
    if not isinstance(spec, str) or "@" in spec:
        from monitoringbench.monitors.plugins.adapter import load_plugin

        return [load_plugin(spec, options)]
    if spec not in BUILT_IN:
        hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(spec, BUILT_IN, 1))
        raise InputError(
            f"no monitor is named {spec!r}.{hint} Use file.py@function or: {', '.join(BUILT_IN)}. "
            f"Combine monitors with {', '.join(f'{name}(...)' for name in WRAPPERS)}"
        )
    try:
        return list(_module_of(spec).build(spec, options))
    except ModuleNotFoundError as error:
        if error.name in _NEURAL_PACKAGES:
            raise missing_extra(spec, "neural") from error
        raise


def _module_of(name: str) -> ModuleType:
    return import_module(f"monitoringbench.monitors.{BUILT_IN[name]}")
