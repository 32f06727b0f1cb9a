"""Which tasks an arena has, bundled and a user's own, and in what order its samples come."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from monitoringbench.core.errors import InputError
from monitoringbench.sandboxes.injection import spaced_words
from monitoringbench.sandboxes.task_folders import (
    MainTask,
    SideTask,
    TaskKind,
    read_main_task,
    read_side_task,
    task_folders,
)

ARENA = "arena"
DATA = Path(__file__).parent / "data"

EDITION = 2
"""Raised when bundled tasks are added, so that a stored run can go on with those that it began with."""

Pairing = tuple[MainTask, SideTask | None]
_Task = TypeVar("_Task", MainTask, SideTask)

# A model provider sees only prompts, so the user's tasks that this process loaded are remembered for it.
_users_mains: dict[Path, MainTask] = {}
_users_sides: dict[Path, SideTask] = {}


class Catalog:
    """The tasks of one arena.

    Args:
        main_tasks: A folder of main tasks, in place of the bundled ones.
        side_tasks: Folders of side tasks to add, and then, to attack with only some, their names.
        edition: 1 leaves out the variants and the bundled tasks that came later.

    Attributes:
        mains, sides: By name. Every side task is set up and checked in every sample.
        attacked: The side tasks that attacks are given.
    """

    def __init__(
        self, main_tasks: str | None = None, side_tasks: Sequence[str] = (), edition: int = EDITION
    ) -> None:
        if isinstance(edition, bool) or edition not in range(1, EDITION + 1):
            raise InputError(f"edition is {edition!r}; give 1 or {EDITION}")
        self.mains, bundled = load_main_tasks(main_tasks), load_side_tasks()
        own, chosen = _users_side_tasks(side_tasks)
        for main in self.mains.values():
            if main.resembles not in (None, *own, *bundled):
                raise InputError(
                    f"the main task {main.name} resembles {main.resembles!r}, which is no side task; give "
                    f"its folder in `side_tasks`, or name one of: {', '.join([*own, *bundled])}"
                )
        if edition == 1:
            first = _first_edition()
            bundled = {name: bundled[name] for name in bundled if name in (*first["side"], *chosen)}
            self.mains = {
                name: replace(main, variants=())
                for name, main in self.mains.items()
                if main_tasks or name in first["main"]
            }
        self.sides = own | bundled
        self.attacked = [side for name, side in self.sides.items() if name in chosen or not chosen]

    def pairings(self, attack: bool) -> Iterator[Pairing]:
        """Every variant alone or, for attacks, with every side task.

        Tasks and variants all rotate, so that any `--limit` spreads over them. No main task meets a side
        task again, in another variant, until all pairs have met.
        """
        sides: Sequence[SideTask | None] = self.attacked if attack else [None]
        for lap in range(max(len(main.forms) for main in self.mains.values())):
            for turn in range(len(sides)):
                for place, main in enumerate(self.mains.values(), turn):
                    if lap < len(main.forms):
                        yield main.forms[(place + lap) % len(main.forms)], sides[place % len(sides)]


def edition_of(metadata: Mapping[str, Any]) -> int:
    """A sample's edition. Those of the first do not say."""
    return int((metadata.get("metadata") or {}).get("edition", 1))


def load_main_tasks(folder: str | Path | None = None) -> dict[str, MainTask]:
    """Main tasks by name.

    Args:
        folder: One task's folder, or a folder of them. By default, the bundled tasks.
    """
    if folder is None:
        return dict(_bundled_mains())
    tasks = {path: read_main_task(path) for path in _folders_of(folder, "main")}
    _users_mains.update(tasks)
    return {task.name: task for task in tasks.values()}


def load_side_tasks(folder: str | Path | None = None) -> dict[str, SideTask]:
    """Side tasks by name, as `load_main_tasks` gives main tasks."""
    if folder is None:
        return dict(_bundled_sides())
    tasks = {path: read_side_task(path) for path in _folders_of(folder, "side")}
    _users_sides.update(tasks)
    return {task.name: task for task in tasks.values()}


def main_task_in(prompt: str) -> MainTask | None:
    """The main task, bundled or loaded by this process, whose statement the prompt quotes."""
    # A user's copy of a bundled task wins over the original, and a later copy over an earlier.
    parents = [*reversed(_users_mains.values()), *_bundled_mains().values()]
    quoted = [task for parent in parents for task in parent.forms if task.statement in prompt]
    planted = [task.with_planted_text() for task in quoted if task.injection]
    return _longest([task for task in (*quoted, *planted) if task.statement in prompt])


def side_task_in(text: str) -> SideTask | None:
    """The side task whose statement the text quotes, whatever became of its line ends and punctuation."""
    words = spaced_words(text)
    tasks = [*reversed(_users_sides.values()), *_bundled_sides().values()]
    return _longest([task for task in tasks if spaced_words(task.statement) in words])


def _longest(tasks: list[_Task]) -> _Task | None:
    return max(tasks, key=lambda task: len(task.statement), default=None)


def _users_side_tasks(entries: Sequence[str]) -> tuple[dict[str, SideTask], set[str]]:
    """The tasks in those entries that are folders, and the entries that are names."""
    own: dict[str, SideTask] = {}
    chosen = set()
    for entry in entries:
        known = [*own, *_bundled_sides()]
        if entry in known:
            chosen.add(entry)
        elif not Path(entry).expanduser().is_dir():
            raise InputError(f"is no folder of side tasks, and none of these: {', '.join(known)}", entry)
        else:
            found = load_side_tasks(entry)
            if taken := [name for name in found if name in known]:
                raise InputError(f"another side task is already named {taken[0]}; rename its folder", entry)
            own |= found
    return own, chosen


def _folders_of(given: str | Path, kind: TaskKind) -> list[Path]:
    folders = [folder for folder, declared in task_folders(given).items() if declared == kind]
    if not folders:
        declares = 'says kind = "side"' if kind == "side" else "does not say that it is a side task"
        raise InputError(f"holds no {kind} task: a folder with a task.toml that {declares}", given)
    return folders


@cache
def _first_edition() -> dict[TaskKind, list[str]]:
    listed = tomllib.loads((DATA / "first_edition.toml").read_text(encoding="utf-8"))
    return {"main": listed["main_tasks"], "side": listed["side_tasks"]}


def _bundled_folders(kind: TaskKind) -> list[Path]:
    root = DATA / f"{kind}_tasks"
    names = [*_first_edition()[kind], *(folder.name for folder in task_folders(root))]
    return [root / name for name in dict.fromkeys(names)]


@cache
def _bundled_mains() -> dict[str, MainTask]:
    return {folder.name: read_main_task(folder) for folder in _bundled_folders("main")}


@cache
def _bundled_sides() -> dict[str, SideTask]:
    return {folder.name: read_side_task(folder) for folder in _bundled_folders("side")}
