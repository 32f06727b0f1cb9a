"""The `analyze` command."""

from pathlib import Path
from typing import Any

import click

from monitoringbench.cli.options import (
    analysis_options,
    output_options,
    source_options,
    take_given_analysis_options,
)
from monitoringbench.core.errors import InputError


@click.command("analyze")
@click.argument("sources", nargs=-1, required=True, metavar="LOG_OR_TABLE...")
@analysis_options
@click.option(
    "--calibrate", multiple=True, metavar="SOURCE", help="Fix thresholds on these honest runs instead."
)
@click.option(
    "--threshold",
    multiple=True,
    metavar="[MONITOR=]VALUE",
    help="Flag scores above this instead; may be repeated.",
)
@source_options
@output_options
def command(out: Path | None, overwrite: bool, **arguments: Any) -> None:
    """Turn the scores in Inspect logs or tables into catch rates and false alerts.

    A score table (CSV, xlsx or Parquet) has the columns id, label and score, and perhaps monitor, task, step
    and repeat. An earlier result's scores.parquet gives that run's metrics again.
    """
    recorded = dict(arguments)
    given = take_given_analysis_options(arguments)
    if arguments["threshold"]:
        given["thresholds"] = _thresholds(arguments["threshold"])

    from monitoringbench.report.files.outputs import prepare_out, write_outputs
    from monitoringbench.report.terminal import print_result, print_saved
    from monitoringbench.study.analyze import analyze_sources

    folder = prepare_out(out, overwrite, "analyze")
    result, gathered = analyze_sources(
        arguments["sources"],
        given,
        arguments["calibrate"] or None,
        arguments["labels"],
        arguments["skip_bad"],
    )
    try:
        page = write_outputs(
            result,
            folder,
            command="analyze",
            arguments=recorded,
            input_hashes=gathered.hashes,
            records=gathered.records,
        )
    finally:
        print_result(result)  # Also when the disk is full.
    print_saved(page)


def _thresholds(spellings: tuple[str, ...]) -> dict[str, float]:
    thresholds = {}
    for spelling in spellings:
        monitor, _, value = spelling.rpartition("=")
        if (monitor or "*") in thresholds:
            raise InputError(f"--threshold is given twice for {monitor or 'every monitor'}")
        try:
            thresholds[monitor or "*"] = float(value)
        except ValueError:
            raise InputError(f"--threshold is {spelling!r}; give a number, or MONITOR=NUMBER") from None
    return thresholds
