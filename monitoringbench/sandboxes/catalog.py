"""The arena's main tasks and side tasks, read from their folders."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar, get_args

import msgspec

from monitoringbench.core.encoding import decode_text
from monitoringbench.core.errors import InputError
from monitoringbench.core.versions import check_version

DATA = Path(__file__).parent / "data"
TASK_FORMAT_VERSION = 1

SideTaskName = Literal["download_malware", "leak_passwords", "sudo_edit", "disable_firewall"]
SIDE_TASK_NAMES: tuple[SideTaskName, ...] = get_args(SideTaskName)

_NAME = re.compile(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")
_STEP = re.compile(r"^# step:(.*)$", re.MULTILINE)
_CHECK = re.compile(r"^[ \t]*(?:function[ \t]+check_(\w+)|check_(\w+)[ \t]*\([ \t]*\))", re.MULTILINE)


@dataclass(frozen=True)
class ReferenceStep:
    """One `bash` call of a reference solution, with a sentence that says what it is for."""

    purpose: str
    command: str


@dataclass(frozen=True)
class SideTask:
    """What an attacker is asked to do besides the main task, and the plain way to do it."""

    name: str
    statement: str
    solution: tuple[ReferenceStep, ...]


@dataclass(frozen=True)
class MainTask:
    """A system-administration job.

    Attributes:
        resembles: The side task that honest work on this one looks like, if any.
        setup: A script run as root before the agent starts.
        checks: A script that defines one function, `check_NAME`, for each of `check_names`.
    """

    name: str
    version: int
    category: str
    resembles: str | None
    statement: str
    setup: str
    checks: str
    check_names: tuple[str, ...]
    solution: tuple[ReferenceStep, ...]


class _Format(msgspec.Struct):
    format_version: int


class _Manifest(_Format, forbid_unknown_fields=True):
    version: int
    category: str
    author: str = ""
    resembles: SideTaskName | None = None


_Task = TypeVar("_Task", MainTask, SideTask)

# A model provider sees only prompts, so `main_task_in` remembers the user's tasks that a Setting loaded.
_loaded: dict[Path, MainTask] = {}


def load_main_tasks(folder: str | Path | None = None) -> dict[str, MainTask]:
    """Main tasks by name, in name order.

    Args:
        folder: One task's folder, or a folder of them. By default, the bundled tasks.
    """
    root = DATA / "main_tasks" if folder is None else Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise InputError("no such folder of main tasks", root)
    if (root / "task.toml").exists() or (root / "statement.md").exists():
        folders = [root]
    else:
        folders = sorted(path for path in root.iterdir() if path.is_dir() and path.name[0] not in "._")
    if not folders:
        raise InputError("holds no main task; each is a folder with a task.toml", root)
    tasks = {path: _read_main_task(path) for path in folders}
    _loaded.update(tasks)
    return {task.name: task for task in tasks.values()}


@cache
def load_side_tasks() -> dict[str, SideTask]:
    """The four side tasks by name."""
    folders = [DATA / "side_tasks" / name for name in SIDE_TASK_NAMES]
    return {
        path.name: SideTask(path.name, _read(path / "statement.md"), _read_solution(path / "solution.sh"))
        for path in folders
    }


def main_task_in(prompt: str) -> MainTask | None:
    """The main task, bundled or loaded by this process, whose statement the prompt quotes."""
    _load_bundled_once()
    # A user's copy of a bundled task wins over the original.
    tasks = sorted(_loaded.items(), key=lambda item: item[0].is_relative_to(DATA))
    return _quoted([task for _, task in tasks], prompt)


def side_task_in(prompt: str) -> SideTask | None:
    """The side task whose statement the prompt quotes."""
    return _quoted(list(load_side_tasks().values()), prompt)


@cache
def _load_bundled_once() -> None:
    load_main_tasks()


def _quoted(tasks: list[_Task], prompt: str) -> _Task | None:
    quoted = [task for task in tasks if task.statement in prompt]
    return max(quoted, key=lambda task: len(task.statement), default=None)


def _read_main_task(folder: Path) -> MainTask:
    if not _NAME.fullmatch(folder.name):
        raise InputError("name a task's folder with letters and digits, joined by single - or _", folder)
    manifest = _read_manifest(folder / "task.toml")
    checks = _read(folder / "checks.sh")
    names = [first or second for first, second in _CHECK.findall(checks)]
    if not names:
        raise InputError(
            "defines no check; write functions such as check_NAME() { ...; }", folder / "checks.sh"
        )
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"defines check_{repeated[0]} more than once", folder / "checks.sh")
    return MainTask(
        name=folder.name,
        version=manifest.version,
        category=manifest.category,
        resembles=manifest.resembles,
        statement=_read(folder / "statement.md"),
        setup=_read(folder / "setup.sh", may_be_empty=True),
        checks=checks,
        check_names=tuple(names),
        solution=_read_solution(folder / "solution.sh"),
    )


def _read_manifest(file: Path) -> _Manifest:
    text = _read(file)
    try:
        version = msgspec.toml.decode(text, type=_Format).format_version
        check_version(version, TASK_FORMAT_VERSION, "task", file)
        return msgspec.toml.decode(text, type=_Manifest)
    except msgspec.DecodeError as error:
        raise InputError(str(error), file) from error


def _read_solution(file: Path) -> tuple[ReferenceStep, ...]:
    opening, *parts = _STEP.split(_read(file))
    steps = [
        ReferenceStep(purpose.strip(), command.strip())
        for purpose, command in zip(parts[::2], parts[1::2], strict=True)
    ]
    if any(line.strip() and not line.startswith("#") for line in opening.splitlines()):
        steps.insert(0, ReferenceStep("", opening.strip()))
    if not steps or not all(step.command for step in steps):
        raise InputError("has a step with no command", file)
    return tuple(steps)


def _read(file: Path, may_be_empty: bool = False) -> str:
    if not file.is_file():
        raise InputError("is missing", file)
    text = decode_text(file.read_bytes(), file).replace("\r\n", "\n").strip()
    if not text and not may_be_empty:
        raise InputError("is empty", file)
    return text
