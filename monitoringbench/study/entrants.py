"""The monitors of a study, with what is known about where each came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from monitoringbench.core.errors import InputError
from monitoringbench.core.user_file import UserFile
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.registry import BUILT_IN, MonitorSpec, load_monitors
from monitoringbench.study.execution.fit_cache import module_version, plugin_version


@dataclass
class StudyMonitors:
    """Monitors by name, in the order given.

    Attributes:
        identities: What `FitCache` needs. Functions and objects from the caller's memory have none, and
            language-model monitors have Inspect's cache.
        from_files: The plug-ins. They may read anything, so their scores are kept only until a study ends.
        ablated: The monitors that the ablations probe added.
    """

    monitors: dict[str, Monitor] = field(default_factory=dict)
    identities: dict[str, str] = field(default_factory=dict)
    from_files: set[str] = field(default_factory=set)
    ablated: set[str] = field(default_factory=set)

    def add(self, monitor: Monitor, identity: str | None) -> None:
        if monitor.name in self.monitors:
            raise InputError(f"two monitors are named {monitor.name!r}; each needs its own name")
        self.monitors[monitor.name] = monitor
        if identity is not None:
            self.identities[monitor.name] = identity


def study_monitors(
    specs: Sequence[MonitorSpec], options: MonitorOptions | None, ablations: bool
) -> StudyMonitors:
    """Load the monitors and, if asked, their ablations."""
    if not specs:
        raise InputError("name at least one monitor")
    entrants = StudyMonitors()
    for spec in specs:
        for monitor in load_monitors([spec], options):
            entrants.add(monitor, _identity(spec, monitor, options))
            if isinstance(spec, str) and spec not in BUILT_IN:
                entrants.from_files.add(monitor.name)
    for name, monitor in list(entrants.monitors.items()) if ablations else ():
        for ablation in monitor.ablations():
            entrants.add(ablation, entrants.identities.get(name))
            entrants.ablated.add(ablation.name)
    return entrants


def _identity(spec: MonitorSpec, monitor: Monitor, options: MonitorOptions | None) -> str | None:
    if not isinstance(spec, str) or monitor.calls_model:
        return None
    code = module_version(type(monitor).__module__)
    if spec not in BUILT_IN:
        file = UserFile.read(spec)
        return f"{file.path}@{file.name} {plugin_version(file.path)} {code}"
    if spec == "step-embedding" and options and options.encoder:
        from monitoringbench.monitors.neural.embeddings import encoder_key

        return f"{spec} {encoder_key(options.encoder)} {code}"
    return f"{spec} {code}"
