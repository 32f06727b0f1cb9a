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


def iso_time(*values: Any) -> str | None:
    """The first of these that is a time, in ISO 8601."""
    for value in values:
        if (moment := seconds(value)) is not None:
            return value if isinstance(value, str) else datetime.fromtimestamp(moment, UTC).isoformat()
    return None
