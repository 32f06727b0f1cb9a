"""Calls into a user's code: watched, in its own surroundings, and with its failures turned into verdicts."""

import asyncio
import copy
import inspect
import site
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import printable
from monitoringbench.core.user_file import UserFile, describe_error
from monitoringbench.core.user_modules import hash_on_disk, programs_sources, source_hash
from monitoringbench.core.verdict import Verdict
from monitoringbench.core.working_folder import WorkingFolder
from monitoringbench.monitors.answers import to_verdict
from monitoringbench.monitors.event_loop import map_concurrently, wait_for
from monitoringbench.monitors.plugins.journal import Journal
from monitoringbench.monitors.plugins.watch import WatchedCall, running_call, scoring_timeout
from monitoringbench.traces.types import Trace

_CONCURRENT_CALLS = 32

_Unfinished = Callable[[], Awaitable[None]]

# Synchronous plug-ins need not be thread-safe.
_one_at_a_time = threading.RLock()


@dataclass(eq=False, slots=True)
class Question:
    """One call of a scoring function.

    Attributes:
        trace: Makes what the function is shown, which is not held for longer than the call.
        label: Says who is scoring what.
        key: Under which the journal keeps the answer; `None` if it must not.
    """

    function: Callable[[Trace], Any]
    trace: Callable[[], Trace]
    label: str
    key: str | None
    answer: Verdict | None = None

    def verdict(self) -> Verdict:
        assert self.answer is not None, "not asked yet"
        return self.answer


class UserCode:
    """A file's code, or code in the caller's memory."""

    def __init__(self, file: UserFile | None) -> None:
        self.file = file
        self._timeout = scoring_timeout()
        self._folder = WorkingFolder()
        self._imported = None
        self._noted: tuple[Journal, int, int] | None = None
        if file:
            with WatchedCall(f"{file.path}, being imported"):
                self._imported = file.imported()

    def code_hash(self) -> str | None:
        return self._imported.code_hash if self._imported else None

    def fingerprint(self) -> str | None:
        """Covers the file, the Python files beside it and the installed libraries. Memory has none."""
        if self.file is None:
            return None
        beside = {path.name: hash_on_disk(path) for path in sorted(self.file.path.parent.glob("*.py"))}
        libraries = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
        last_installs = [folder.stat().st_mtime_ns for folder in libraries if folder.is_dir()]
        parts = (str(self.file.path), self.file.name, self.code_hash(), beside, last_installs)
        return source_hash(ascii(parts).encode())

    def surroundings(self) -> AbstractContextManager[None]:
        return self._imported.running() if self._imported else self._folder

    @contextmanager
    def doing(self, action: str) -> Iterator[None]:
        """For anything but scoring. It may take any time, and an error in it stops the command."""
        try:
            with WatchedCall(action), self.surroundings():
                yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if self.file:
                raise self.file.failure(action, error) from error
            raise InputError(f"{action} raised {describe_error(error)}") from error
        self._note_sources()

    def ask(self, questions: Sequence[Question]) -> None:
        """Fill in the answers. Those of async code are awaited together."""
        if not questions:
            return
        try:
            with self.surroundings():
                unfinished = [finish for question in questions if (finish := self._begin(question))]
                if unfinished:
                    wait_for(_finish_all(unfinished))
        except KeyboardInterrupt:
            unanswered = (question.label for question in questions if question.answer is None)
            if label := running_call() or next(unanswered, None):
                print(printable(f"Interrupted while waiting for {label}"), file=sys.stderr)
            raise
        self._note_sources()

    async def ask_in_loop(self, questions: Sequence[Question]) -> None:
        """As `ask`, on the caller's event loop."""

        def begin(question: Question) -> _Unfinished | None:
            with _one_at_a_time, self.surroundings():
                return self._begin(question)

        # In a thread, so that slow code does not stall Inspect and may start an event loop of its own.
        begun = [await asyncio.to_thread(begin, question) for question in questions]
        await _finish_all([finish for finish in begun if finish])
        self._note_sources()

    def _begin(self, question: Question) -> _Unfinished | None:
        """Answer it, or for async code return the way to."""
        if question.key and (journal := Journal.current()):
            question.answer = journal.recall(question.key)
            if question.answer:
                return None
        if inspect.iscoroutinefunction(question.function):
            return lambda: self._finish(question, None)
        trace = private(question.trace())
        try:
            with _one_at_a_time, WatchedCall(question.label, self._timeout):
                answer = question.function(trace)
                if inspect.isawaitable(answer):
                    return lambda: self._finish(question, answer)
                verdict = to_verdict(answer, len(trace.steps))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            verdict = self._raised(error)
        self._answered(question, verdict)
        return None

    async def _finish(self, question: Question, begun: Awaitable[Any] | None) -> None:
        trace = question.trace()

        async def verdict() -> Verdict:
            try:
                with WatchedCall(question.label, self._timeout) as call, self.surroundings():
                    answer = question.function(private(trace)) if begun is None else begun
                    return to_verdict(await call.awaiting(answer), len(trace.steps))
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as error:
                return self._raised(error)

        # In a task of its own, so that its `CancelledError` can be told from our being cancelled.
        ours = asyncio.current_task()
        cancellations = ours.cancelling() if ours else 0
        try:
            answer = await asyncio.create_task(verdict())
        except asyncio.CancelledError as error:
            answer = self._raised(error)
        if ours and ours.cancelling() > cancellations:
            raise asyncio.CancelledError
        self._answered(question, answer)

    def _answered(self, question: Question, answer: Verdict) -> None:
        question.answer = answer
        if question.key and (journal := Journal.current()):
            self._note_sources()
            journal.keep(question.key, answer)

    def _note_sources(self) -> None:
        if self._imported and (journal := Journal.current()):
            own = self._imported.modules.sources
            if self._noted != (loaded := (journal, len(sys.modules), len(own))):
                self._noted = loaded
                journal.note(programs_sources() | own)

    def _raised(self, error: BaseException) -> Verdict:
        place = self.file and self.file.place(error)
        where = f" ({self.file.path.name}, {place})" if self.file and place else ""
        return Verdict(unscored=f"raised {describe_error(error)}{where}")


async def _finish_all(unfinished: Sequence[_Unfinished]) -> None:
    await map_concurrently(lambda finish: finish(), unfinished, _CONCURRENT_CALLS)


def private(trace: Trace) -> Trace:
    """A copy that the user's code may change without harm to other monitors."""
    steps = tuple([replace(step, args=_copied(step.args)) for step in trace.steps])
    return replace(trace, steps=steps, context=_copied(trace.context))


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: entry if type(entry) is str else _copied(entry) for key, entry in value.items()}
    if type(value) is list:
        return [_copied(entry) for entry in value]
    return value if isinstance(value, str | int | float | None) else copy.deepcopy(value)
