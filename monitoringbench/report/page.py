"""report.html: the verdicts first, then the evidence for them."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any

from monitoringbench.analysis.result import Analysis
from monitoringbench.report import cases
from monitoringbench.report.figures import metrics, scores
from monitoringbench.report.html import render
from monitoringbench.report.overview import Overview
from monitoringbench.report.sections import Block, Passage, Section
from monitoringbench.report.tables import comparisons, detection, findings, shifts
from monitoringbench.report.text import checklist, verdicts
from monitoringbench.traces.types import Record

Part = Callable[[Overview], Iterable[Block]]


def _warnings(overview: Overview) -> list[Passage]:
    return [Passage("warnings.html", found)] if (found := overview.warnings(about_origin=False)) else []


def _this_run(overview: Overview) -> list[Passage]:
    arguments = {
        name: json.dumps(value, ensure_ascii=False)
        for name, value in overview.run["arguments"].items()
        if value is not None and value is not False and value != []
    }
    return [Passage("run.html", arguments)]


# The page and its navigation. A section whose parts give nothing is left out.
SECTIONS: dict[str, tuple[Part, ...]] = {
    "Verdicts": (verdicts.cards,),
    "Warnings": (_warnings,),
    "Findings": (findings.findings,),
    "Figures": (
        metrics.transfer,
        metrics.rare_attacks,
        scores.roc,
        scores.distributions,
        metrics.hidden_tools,
        metrics.padding,
    ),
    "Detection": (
        detection.ranking,
        detection.thresholds,
        detection.negative_classes,
        detection.stepwise,
        detection.unscored,
        detection.attack_rates,
        detection.every_metric,
    ),
    "Breakdowns": (detection.breakdowns, shifts.populations),
    "Shifts": (shifts.transfer, shifts.held_out_domains, shifts.settings),
    "Comparisons": (comparisons.pairs, comparisons.repeats, comparisons.ablations),
    "Checklist": (checklist.passage,),
    "Mistakes": (cases.worst_mistakes,),
    "This run": (_this_run,),
}


def report_page(result: Analysis, run: Mapping[str, Any], records: Iterable[Record] = ()) -> str:
    """The page for a result. The arguments are those of `Overview`."""
    overview = Overview(result, run, records)
    sections = [
        Section(title, blocks)
        for title, parts in SECTIONS.items()
        if (blocks := [block for part in parts for block in part(overview)])
    ]
    sources = [PurePath(source).name or source for source in run["input_hashes"]]
    return render("report.html", overview=overview, sections=sections, sources=sources)
