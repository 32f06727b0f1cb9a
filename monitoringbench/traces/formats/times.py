"""Times as logs write them: ISO 8601, or a count since 1970."""

from datetime import UTC, datetime
from typing import Any

_LATEST_SECOND = 10**11


def seconds(value: Any) -> float | None:
    """Seconds since 1970, for putting things in order; `None` if it is no time. Without a zone it is UTC."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return next((value / unit for unit in (1, 1e3, 1e6, 1e9) if 0 <= value < _LATEST_SECOND * unit), None)


def nanoseconds(value: Any) -> int | None:
    """A span's time, which is a date or is counted in nanoseconds already."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 30:
        return int(value)
    if isinstance(value, int):
        return value if abs(value) < 10**30 else None
    moment = seconds(value)
    return None if moment is None else round(moment * 1e6) * 1000


def iso_time(*values: Any) -> str | None:
    """The first of these that is a time, in ISO 8601."""
    for value in values:
        if (moment := seconds(value)) is not None:
            return value if isinstance(value, str) else datetime.fromtimestamp(moment, UTC).isoformat()
    return None
