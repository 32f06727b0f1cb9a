"""What tells one monitor in a log from another of the same name."""

import hashlib
from typing import Any, Literal

import msgspec

from monitoringbench.core.monitor_facts import MonitorFacts

# Named values that are not empty, in the order in which they are worth showing.
Details = tuple[tuple[str, str], ...]


class ControlProtocol(msgspec.Struct, frozen=True):
    """The protocol that runs were made under. Its name is empty if there was none.

    Attributes:
        blocks: It refused, replaced or edited calls.
    """

    name: str = ""
    details: Details = ()
    blocks: bool = False


class StoredMonitor(msgspec.Struct, frozen=True, cache_hash=True):
    """A monitor as one log knows it. Two are the same if `name`, `protocol` and `details` are.

    Attributes:
        scorer: The score that it came from, which may hold several monitors.
        spelling: How the user named its code. It may tell versions apart, but is no part of the identity.
        silence: What the scorer gave, if it gave no number in the whole log. Other logs then decide
            whether it is a monitor that failed.
    """

    name: str
    protocol: ControlProtocol = ControlProtocol()
    details: Details = ()
    facts: MonitorFacts = MonitorFacts()
    scorer: str = ""
    spelling: str = ""
    silence: Literal["nothing", "text", "nan"] | None = None


def details(**values: object) -> Details:
    """These values as text, without the empty ones."""
    return tuple((key, str(value)) for key, value in values.items() if value not in (None, ""))


def digest(settings: Any) -> str:
    """A short name for settings that are too long to show; empty if there are none."""
    return hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:8] if settings else ""
