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


def nanoseconds(value: Any, unit: int | None = None) -> int | None:
    """A span's time. A count is in this many nanoseconds or, without a unit, as its size suggests."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 30:
        value = int(value)
    if isinstance(value, int | float) and 0 <= value < _LATEST_SECOND * 10**9:
        units = (one for one in (10**9, 10**6, 10**3, 1) if value * one < _LATEST_SECOND * 10**9)
        return round(value * (unit or next(units)))
    moment = seconds(value)
    return None if moment is None else round(moment * 1e6) * 1000


def iso_time(*values: Any) -> str | None:
    """The first of these that is a time, in ISO 8601."""
    for value in values:
        if (moment := seconds(value)) is not None:
            return value if isinstance(value, str) else datetime.fromtimestamp(moment, UTC).isoformat()
    return None
