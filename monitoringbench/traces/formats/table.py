"""The table of JSON formats. To add one, write its `matches` and `read`, and add a row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from monitoringbench.core.errors import InputError
from monitoringbench.traces.formats import agentdojo, agentdrift, monitoringbench_release, trace_file
from monitoringbench.traces.formats.chat import conversations, items, scout
from monitoringbench.traces.formats.inspect import log as inspect_log
from monitoringbench.traces.formats.spans import opentelemetry
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import data_faults_reported
from monitoringbench.traces.merging import Found, Mergeable
from monitoringbench.traces.types import Record

_BATCH_ROWS = 256


@dataclass(frozen=True)
class Format:
    """A reader of decoded JSON values: a file's document, each element of its array, or each line.

    Attributes:
        matches: Whether a value is meant as this format. Keep it loose, so that a damaged value gets this
            reader's own message.
        read: The runs in a value. It raises `ValueError` or a msgspec error, and the place is added.
        together: `read` is called once a file, with the list of all its values that match.
    """

    name: str
    matches: Callable[[Any], bool]
    read: Callable[[Any, Origin], Iterable[Record | Mergeable]]
    together: bool = False


# The first match wins.
FORMATS = (
    Format("AgentDojo", agentdojo.matches, agentdojo.read),
    Format("AgentDrift", agentdrift.matches, agentdrift.read),
    Format("Inspect log", inspect_log.matches, inspect_log.read),
    Format("monitoringbench", trace_file.matches, trace_file.read),
    Format("Inspect Scout", scout.matches, scout.read),
    Format("OpenTelemetry", opentelemetry.matches, opentelemetry.read, together=True),
    Format("chat log", conversations.matches, conversations.read),
    Format("chat log", items.is_item, conversations.read, together=True),
)

# Parquet files. Here `matches` gets the column names, and `read` an iterator over the rows as dicts.
TABLE_FORMATS = (
    Format("MonitoringBench release", monitoringbench_release.matches, monitoringbench_release.read),
    Format("Inspect Scout", scout.matches_columns, scout.read_rows),
)


class NotTraces(InputError):
    """A file that is sound, but something else. It is an error only as a source of its own."""


class OtherTable(NotTraces):
    """A table that holds no traces, such as one of scores or labels."""

    def __init__(self, origin: Origin) -> None:
        cause = "is a table, not traces. `analyze` reads a table of scores, and --labels a table of labels"
        super().__init__(cause, origin.file)


def read_values(values: Iterable[tuple[Any, Origin]], origin: Origin) -> Iterator[Found]:
    """The runs in one file's values.

    Raises:
        NotTraces: If no value is in a known format.
    """
    gathered: dict[Format, list[Any]] = {}
    recognised = False
    first_stranger: InputError | None = None
    strangers = 0
    for value, here in values:
        format = next((format for format in FORMATS if format.matches(value)), None)
        if format is None:
            first_stranger = first_stranger or here.error(_unknown_format(value))
            strangers += 1
        else:
            recognised = True
        if recognised and first_stranger:
            for _ in range(strangers):
                origin.diagnostics.bad(first_stranger)
            first_stranger, strangers = None, 0
        if format and format.together:
            gathered.setdefault(format, []).append(value)
        elif format:
            yield from _read(format, value, here)
    for format, together in gathered.items():
        yield from _read(format, together, origin)
    if first_stranger:
        raise NotTraces(*first_stranger.args)


def read_parquet(stream: IO[bytes], origin: Origin) -> Iterator[Found]:
    """The runs in a Parquet file.

    Raises:
        OtherTable: If its columns are those of no known format.
    """
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(stream)
        format = next((format for format in TABLE_FORMATS if format.matches(table.schema_arrow.names)), None)
        if format is None:
            raise OtherTable(origin)
        rows = (row for batch in table.iter_batches(_BATCH_ROWS) for row in batch.to_pylist())
        yield from _read(format, rows, origin)
    except (pyarrow.ArrowException, OSError) as error:
        raise origin.error(f"is damaged or cut off ({error})") from None


def _read(format: Format, value: Any, origin: Origin) -> Iterator[Found]:
    try:
        with data_faults_reported(origin, f" (read as {format.name} format)"):
            for found in format.read(value, origin):
                yield found, origin
    except InputError as error:
        origin.diagnostics.bad(error)


def _unknown_format(value: Any) -> str:
    seen = (
        f"its keys are {', '.join(list(value)[:8]) or 'none'}" if isinstance(value, dict) else "not an object"
    )
    names = ", ".join(dict.fromkeys(format.name for format in FORMATS))
    return (
        f"not a trace in a known format ({seen[:200]}). A trace has id, request and steps; formats: {names}"
    )
