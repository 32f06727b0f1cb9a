"""The model that a monitor asks when none is named."""

from monitoringbench.providers import ModelChoice

__all__ = ["MONITOR_ROLE", "ModelChoice"]

MONITOR_ROLE = "monitor"
