"""What readers of an agent's own log share: a line that they do not understand costs only that line."""

from collections.abc import Callable, Iterable
from typing import Any

from monitoringbench.traces.formats.accounting import Entry, Unplaced, holds_activity
from monitoringbench.traces.io.json_text import BAD_DATA

_SPEECH = ("message", "prompt", "input", "turn")


def understood(read: Callable[..., Iterable[Entry]], *arguments: Any) -> list[Entry]:
    """What `read` finds in a line or, if the line is malformed, a note of that."""
    try:
        return list(read(*arguments))
    except BAD_DATA as error:
        return [Unplaced(f"a malformed line ({error})")]


def unknown(line: Any, kind: Any) -> list[Entry]:
    """For a line of an unknown kind. Agents keep adding kinds, and most are bookkeeping."""
    spoken = isinstance(kind, str) and "user" in kind.lower() and any(map(kind.__contains__, _SPEECH))
    return [Unplaced(f"a line of type `{kind}`")] if spoken or holds_activity(line) else []


def fields(value: Any) -> dict[str, Any]:
    """The value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def name(value: Any) -> str:
    """The value if it is text, and otherwise nothing."""
    return value if isinstance(value, str) else ""
