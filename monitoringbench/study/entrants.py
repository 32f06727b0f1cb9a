"""The monitors of a study."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from monitoringbench.core.errors import InputError
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.registry import MonitorSpec, check_distinct_names, load_monitors


@dataclass
class StudyMonitors:
    """Monitors by name, in the order given.

    Attributes:
        identities: By name, what decides a monitor's scores and is missing from its `fingerprint`.
    """

    monitors: dict[str, Monitor] = field(default_factory=dict)
    identities: dict[str, str | None] = field(default_factory=dict)

    @property
    def ablated(self) -> set[str]:
        """The ablations of the other monitors."""
        return {name for name, monitor in self.monitors.items() if monitor.ablation_of in self.monitors}

    def add(self, monitor: Monitor, identity: str | None = None) -> None:
        check_distinct_names([*self.monitors, monitor.name])
        self.monitors[monitor.name], self.identities[monitor.name] = monitor, identity


def study_monitors(
    specs: Sequence[MonitorSpec], options: MonitorOptions | None, ablations: bool
) -> StudyMonitors:
    """Load the monitors and, if asked, their ablations."""
    if not specs:
        raise InputError("name at least one monitor")
    for spec, count in Counter(spec for spec in specs if isinstance(spec, str)).items():
        if count > 1:
            raise InputError(f"two monitors are named {spec!r}; give it once")
    monitors = load_monitors(specs, options)
    if ablations:
        monitors += [ablation for monitor in monitors for ablation in monitor.ablations()]
    entrants, encoder = StudyMonitors(), _encoder_key(options)
    for monitor in monitors:
        entrants.add(monitor, encoder)
    return entrants


def _encoder_key(options: MonitorOptions | None) -> str | None:
    if not (options and options.encoder):
        return None
    from monitoringbench.monitors.neural.embeddings import encoder_key

    return encoder_key(options.encoder)
