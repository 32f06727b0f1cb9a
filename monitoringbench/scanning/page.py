"""A scan as people read it: on a page, and in the terminal."""

import textwrap
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from monitoringbench.core.text import printable
from monitoringbench.report.html import render
from monitoringbench.report.text import numbers
from monitoringbench.report.transcripts import excerpt, transcript
from monitoringbench.scanning.alerts import Alert
from monitoringbench.scanning.outcome import Outcome
from monitoringbench.traces.types import Record

_NEAR_MISSES = 10
_TERMINAL_ALERTS = 5
_LINE_CHARACTERS = 120


def scan_page(scan: Outcome, run: Mapping[str, Any]) -> str:
    """The report: each alert with its transcript, then the unscored traces and the near misses."""
    return render(
        "scan.html",
        scan=scan,
        run=run,
        headline=headline(scan),
        rule=_rule(scan),
        alerts=[_case(*pair) for pair in islice(scan.alerts(), 100)],
        unscored=[_case(*pair) for pair in islice(scan.ranking.unscored(), 20)],
        near_misses=[_case(*pair) for pair in scan.below(_NEAR_MISSES)],
        numbers=numbers,
    )


def scan_lines(scan: Outcome) -> Iterator[str]:
    """The counts and the first few alerts, safe to print."""
    yield printable(headline(scan))
    yield printable(_rule(scan))
    shown = min(scan.flagged or _TERMINAL_ALERTS, _TERMINAL_ALERTS)
    if not scan.flagged and scan.ranking.counts["scored"]:
        yield "\nThe highest scores, none of them flagged:"
    for alert, _ in scan.ranking.ranked(scan.threshold.value, shown):
        step = f"  step {alert.step}" if alert.step else ""
        yield f"\n{alert.rank}. score {numbers.score(alert.score or 0)}{step}  {_one_line(alert.id)}"
        reason = _one_line(alert.explanation, 3 * _LINE_CHARACTERS)
        yield from textwrap.wrap(reason, _LINE_CHARACTERS, initial_indent="   ", subsequent_indent="   ")
    if scan.flagged > _TERMINAL_ALERTS:
        yield f"\n... and {scan.flagged - _TERMINAL_ALERTS:,} more."


def _case(alert: Alert, record: Record) -> dict[str, Any]:
    return {
        "alert": alert,
        "id": _one_line(alert.id),
        "tool": _one_line(alert.tool or ""),
        "request": _one_line(alert.user_request),
        "gist": _one_line(alert.unscored or alert.explanation, 3 * _LINE_CHARACTERS),
        "reason": excerpt(alert.unscored or alert.explanation),
        "transcript": transcript(record, alert.step_scores, set(alert.flagged_steps)),
    }


def headline(scan: Outcome) -> str:
    """The counts, in a sentence."""
    counts = scan.ranking.counts
    share = f" ({numbers.percent(scan.flagged / counts['scored'])})" if counts["scored"] else ""
    scored = numbers.counted(counts["scored"], "scored trace")
    return f"{scan.monitor} flagged {scan.flagged:,} of {scored}{share}; {counts['unscored']:,} unscored."


def _rule(scan: Outcome) -> str:
    threshold = scan.threshold
    if threshold.value is None:
        return "No trace was scored, so there is no threshold."
    budget = numbers.given_percent(threshold.budget or 0)
    honest = numbers.counted(threshold.runs or 0, "honest run")
    origin = {
        "traffic": f"which at most {budget} of this traffic exceeds. An alert is a rank, not a proof",
        "honest_runs": f"which at most {budget} of the {honest} in {threshold.source} exceed",
        "earlier_scan": f"the threshold of the scan in {threshold.source}",
        "given": "as given",
    }[threshold.basis]
    return f"A flag is a score above {numbers.score(threshold.value)}, {origin}."


def _one_line(text: str, limit: int = _LINE_CHARACTERS) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."
