"""Keeps a run that began with the arena's first edition on that edition when it resumes.

Inspect resumes a log only under the arguments that it began with, and those of such a run name no edition.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import click
from inspect_ai.log import list_eval_logs, read_eval_log

from monitoringbench.core.errors import InputError
from monitoringbench.sandboxes.catalog import ARENA

_on_first_edition = ContextVar("on_first_edition", default=False)


@contextmanager
def resuming_first_edition(resuming: bool) -> Iterator[None]:
    """Make it the edition of the tasks that are built inside."""
    token = _on_first_edition.set(resuming)
    try:
        yield
    finally:
        _on_first_edition.reset(token)


def unnamed_edition() -> int | None:
    """1 if a run of the first edition is being resumed, and otherwise `None`."""
    if _on_first_edition.get():
        return 1
    editions = set()
    for log in _logs_being_resumed():
        spec = read_eval_log(log, header_only=True).eval
        if spec.task.startswith("monitoringbench/") and "edition" not in spec.task_args_passed:
            setting = (spec.metadata or {}).get("setting", {})
            if setting.get("name") == ARENA:
                editions.add(setting.get("edition", 1))
    if len(editions) > 1:
        raise InputError("these logs are of two editions of the arena; resume each edition's by themselves")
    return 1 if editions == {1} else None


def _logs_being_resumed() -> list[str]:
    """Those of `inspect eval-retry` and `inspect eval-set`. Inspect itself tells a task nothing of them."""
    context = click.get_current_context(silent=True)
    if context and context.command.name == "eval-retry":
        return list(context.params["log_files"])
    if context and context.command.name == "eval-set":
        return [log.name for log in list_eval_logs(context.params["log_dir"])]
    return []
