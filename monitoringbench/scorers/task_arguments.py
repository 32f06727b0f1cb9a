"""Arguments as Inspect passes them to tasks and scorers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import printable
from monitoringbench.monitors.spelling import is_open, split_list


def as_list(given: Any) -> list[Any]:
    """Inspect passes `-T key=a` as a string and `-T key=a,b` as a list; Python callers may pass either."""
    if given is None:
        return []
    if isinstance(given, str):
        return split_list(given)
    if not isinstance(given, list | tuple):
        return [given]
    items: list[Any] = []
    for item in given:  # Inspect has split a combination at its commas too.
        if items and isinstance(items[-1], str) and is_open(items[-1]):
            items[-1] += f",{item}"
        else:
            items.append(item)
    return items


def users_path(given: object) -> str:
    """A path, looked for in the shell's folder if it is not in the current one.

    Inspect builds a task that is defined in a file from that file's folder, not from where the user stands.
    """
    text = str(given)
    in_shells_folder = Path(os.environ.get("PWD", ""), text)
    return str(in_shells_folder) if text and not Path(text).exists() and in_shells_folder.exists() else text


class _BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def reporting_bad_input() -> Iterator[None]:
    """Under the `inspect` command, end on an `InputError` with its message and status 2, as ours do.

    Otherwise `inspect eval` prints a traceback, and `inspect score` blames a missing scorer file.
    """
    try:
        yield
    except InputError as error:
        context = click.get_current_context(silent=True)
        if context and getattr(context.command.callback, "__module__", "").startswith("inspect_ai."):
            raise _BadInput(printable(str(error))) from error
        raise
