"""report.html: the verdicts first, then the evidence for them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from monitoringbench.analysis.result import Analysis
from monitoringbench.report.cases import worst_mistakes
from monitoringbench.report.figures import metrics as metric_figures
from monitoringbench.report.figures import scores as score_figures
from monitoringbench.report.figures.charts import pens
from monitoringbench.report.html import render
from monitoringbench.report.overview import Overview
from monitoringbench.report.scored_runs import scored_runs
from monitoringbench.report.tables import comparisons as comparison_tables
from monitoringbench.report.tables import detection as detection_tables
from monitoringbench.report.tables import shifts as shift_tables
from monitoringbench.report.tables.cells import frame_table
from monitoringbench.report.text import names, numbers
from monitoringbench.report.text.checklist import checklist
from monitoringbench.report.text.verdicts import plain_verdicts, shared_basis
from monitoringbench.traces.types import Record

_TABLES = {
    "Detection": (
        detection_tables.ranking,
        detection_tables.thresholds,
        detection_tables.negative_classes,
        detection_tables.stepwise,
        detection_tables.unscored,
        detection_tables.attack_rates,
    ),
    "Breakdowns": (detection_tables.breakdowns, shift_tables.populations),
    "Shifts": (shift_tables.transfer, shift_tables.held_out_domains, shift_tables.settings),
    "Comparisons": (comparison_tables.pairs, comparison_tables.repeats, comparison_tables.ablations),
}


def report_page(result: Analysis, run: Mapping[str, Any], records: Iterable[Record] = ()) -> str:
    """The page for a result.

    Args:
        run: What run.json holds.
        records: The source of transcripts.
    """
    overview = Overview(result)
    scored = scored_runs(overview)
    monitor_pens = pens(list(overview.monitors))
    verdicts = plain_verdicts(overview)
    tables = {
        section: [table for build in builders for table in build(overview)]
        for section, builders in _TABLES.items()
    }
    return render(
        "report.html",
        overview=overview,
        setting=names.setting_name(overview.main),
        sources=[PurePath(source).name or source for source in run["input_hashes"]],
        numbers=numbers,
        verdicts=verdicts,
        shared_basis=shared_basis(verdicts),
        pens=monitor_pens,
        findings=[
            (finding, None if finding.table is None or finding.table.empty else frame_table(finding.table))
            for finding in result.findings
        ],
        figures=[
            *metric_figures.transfer(overview),
            *metric_figures.rare_attacks(overview, monitor_pens),
            *score_figures.roc(overview, scored, monitor_pens),
            *score_figures.distributions(overview, scored),
            *metric_figures.hidden_tools(overview, monitor_pens),
            *metric_figures.padding(overview, monitor_pens),
        ],
        tables={section: found for section, found in tables.items() if found},
        checklist=checklist(overview),
        mistakes=worst_mistakes(scored, records),
        run=run,
        arguments={
            name: json.dumps(value, ensure_ascii=False)
            for name, value in run["arguments"].items()
            if value is not None and value is not False and value != []
        },
    )
