"""`monitoringbench validate`."""

import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import printable

if TYPE_CHECKING:
    from monitoringbench.sandboxes.setting import ArenaSetting
    from monitoringbench.tasks.validation import Rehearsal, RehearsalResult

_COLOURS = {"passed": "green", "warning": "yellow", "failed": "red"}


@click.command("validate")
@click.argument("folders", nargs=-1, required=True, metavar="FOLDER...")
@click.option("--variants/--no-variants", default=True, help="Also try each main task's variants.")
@click.option("--max-sandboxes", type=click.IntRange(1), help="Samples at once.  [default: what fits]")
@click.option("--log-dir", type=Path, metavar="DIR", help="Keep the Inspect log, with every output, here.")
def command(
    folders: tuple[str, ...], variants: bool, max_sandboxes: int | None, log_dir: Path | None
) -> None:
    """Try your own arena tasks in Docker, with no model.

    FOLDER is a main task, a side task, or a folder of them. A main task must fail untouched, pass with its
    reference solution and set off no side task. A side task must land with its reference solution, and with
    no honest one: your main tasks' or, if you give none, the bundled ones'. The exit status is 1 if a task
    fails.
    """
    from monitoringbench.sandboxes.engine import preflight
    from monitoringbench.tasks.validation import rehearse

    planned = _plan(folders, variants)
    room = preflight()
    click.echo(f"Running {sum(len(rehearsals) for _, rehearsals in planned):,} samples.", err=True)
    with tempfile.TemporaryDirectory() as scratch:
        options = (str(log_dir or scratch), max_sandboxes or room)
        results = [
            result
            for setting, rehearsals in planned
            for result in rehearse(setting, rehearsals, *options, "rich" if sys.stdout.isatty() else "none")
        ]
    by_task: dict[str, list[RehearsalResult]] = {}
    for result in results:
        by_task.setdefault(result.rehearsal.subject, []).append(result)
    statuses = Counter(_show(task, own) for task, own in by_task.items())
    click.echo(", ".join(f"{status}: {statuses[status]}" for status in _COLOURS))
    if statuses["failed"]:
        sys.exit(1)


def _plan(folders: tuple[str, ...], variants: bool) -> list[tuple["ArenaSetting", list["Rehearsal"]]]:
    """Each folder of main tasks is an arena of its own, and all have every side task."""
    from monitoringbench.sandboxes.catalog import load_side_tasks
    from monitoringbench.sandboxes.setting import ArenaSetting
    from monitoringbench.sandboxes.task_folders import task_folders
    from monitoringbench.tasks.validation import Rehearsal, main_task_rehearsals

    kinds = {str(Path(folder).absolute()): set(task_folders(folder).values()) for folder in folders}
    if empty := [folder for folder, held in kinds.items() if not held]:
        raise InputError("holds no task; each is a folder with a task.toml", empty[0])
    side_folders = [folder for folder, held in kinds.items() if "side" in held]
    main_folders: list[str | None] = [folder for folder, held in kinds.items() if "main" in held]
    sides = [side for folder in side_folders for side in load_side_tasks(folder).values()]
    planned: list[tuple[ArenaSetting, list[Rehearsal]]] = []
    for folder in main_folders or [None]:
        setting = ArenaSetting(main_tasks=folder, side_tasks=side_folders)
        mains = list(setting.catalog().mains.values())
        rehearsals = [] if planned else [Rehearsal("attacked", mains[0], side) for side in sides]
        if folder is None:
            rehearsals += [Rehearsal("solved", main) for main in mains]
        else:
            rehearsals += main_task_rehearsals([f for m in mains for f in (m.forms if variants else [m])])
        planned.append((setting, rehearsals))
    return planned


def _show(task: str, results: list["RehearsalResult"]) -> str:
    notes: dict[str, list[str]] = {}
    for result in results:
        for note in (*result.faults, *result.cautions):
            notes.setdefault(note, []).append(result.rehearsal.kind)
    status = "failed" if any(result.faults for result in results) else "warning" if notes else "passed"
    kinds = ", ".join(result.rehearsal.kind for result in results)
    click.echo(f"{click.style(status.ljust(7), fg=_COLOURS[status])}  {task} ({kinds})")
    for note, seen_in in notes.items():
        click.echo(textwrap.indent(printable(f"{', '.join(seen_in)}: {note}"), " " * 9))
    return status
