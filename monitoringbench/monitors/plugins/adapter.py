"""A user's function, object or class as a monitor."""

import asyncio
import copy
import inspect
import pickle
import sys
import threading
from collections.abc import Awaitable, Callable, Sequence, Set
from functools import partial
from typing import Any

from msgspec.structs import replace

from monitoringbench.core.errors import InputError
from monitoringbench.core.user_file import UserFile, describe_error
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.answers import to_verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.event_loop import map_concurrently, wait_for
from monitoringbench.traces.types import Record, Step, Trace

_CONCURRENT_TRACES = 32

# Synchronous plug-ins need not be thread-safe.
_one_at_a_time = threading.RLock()


def load_plugin(spec: str | Callable[..., Any], options: MonitorOptions | None = None) -> Monitor:
    """Make a monitor of `file.py@name`, or of the function, object or class itself.

    Raises:
        InputError: If the file cannot be imported, or the name is not something that can score a trace.
    """
    repeats = options.repeats if options else 1
    if isinstance(spec, str):
        file = UserFile.read(spec)
        return Plugin(file.name, file.definition(), file, repeats)
    return Plugin(plugin_name(spec), spec, None, repeats)


def plugin_name(definition: Any) -> str:
    """The name under which a function, object or class is reported."""
    while isinstance(definition, partial) and not hasattr(definition, "__name__"):
        definition = definition.func
    name = getattr(definition, "__name__", None) or getattr(definition, "name", None)
    return name.strip("<>") if isinstance(name, str) else type(definition).__name__


def is_inspect_scorer(definition: Any) -> bool:
    """Whether this is a native Inspect `@scorer`, called or not."""
    if "inspect_ai" not in sys.modules:
        return False
    from inspect_ai.util import registry_info

    try:
        return registry_info(definition).type == "scorer"
    except ValueError:
        return False


def is_control_arena_monitor(definition: Any) -> bool:
    """Whether this is a ControlArena agent, built or not, or a function with a monitor's arguments."""
    if "control_arena" not in sys.modules:
        return False
    from control_arena import ControlAgent

    if inspect.iscoroutinefunction(definition):
        return list(inspect.signature(definition).parameters) == ["state", "tools"]
    return ControlAgent in (definition if inspect.isclass(definition) else type(definition)).__mro__


class Plugin(Monitor):
    """Calls the user's code on a private copy of each trace, and turns its failures into unscored verdicts.

    `fit` trains a new instance and leaves the user's own untouched, so copies of a plug-in may share both.
    """

    def __init__(self, name: str, definition: Any, file: UserFile | None, repeats: int = 1) -> None:
        self.name = name
        self._definition = definition
        self._file = file
        self._fitted = False
        if is_inspect_scorer(definition) or is_control_arena_monitor(definition):
            raise self._refuse(
                "runs only inside an Inspect sample; use: inspect eval monitoringbench/replay "
                "-T source=SOURCE -T monitors=MONITOR, then analyze the log"
            )
        self._instance = self._new_instance() if inspect.isclass(definition) else definition
        self.trainable = callable(getattr(self._instance, "fit", None))
        self.repeats = 1 if self.trainable else repeats
        self._check_signature()

    def fit(self, records: Sequence[Record], seed: int = 0) -> None:
        if not self.trainable:
            return super().fit(records, seed)
        instance = self._new_instance()
        copies = [replace(r, trace=_private(r.trace), groups=dict(r.groups), verdicts={}) for r in records]
        try:
            options = {"seed": seed} if "seed" in inspect.signature(instance.fit).parameters else {}
            outcome = instance.fit(copies, **options)
            if inspect.iscoroutine(outcome):
                wait_for(outcome)
        except (Exception, SystemExit) as error:
            raise self._failure(f"{self.name}.fit", error) from error
        self._instance, self._fitted = instance, True
        return None

    def score(self, traces: Sequence[Trace], repeat: int = 0) -> list[Verdict]:
        return self._score_with(self._scoring_function(), traces)

    def score_masked(self, traces: Sequence[Trace], tools: Set[str], repeat: int = 0) -> list[Verdict]:
        own = getattr(self._instance, "score_masked", None)
        if own is None:
            return super().score_masked(traces, tools, repeat)
        return self._score_with(lambda trace: own(trace, frozenset(tools)), traces)

    async def judge(self, trace: Trace, repeat: int = 0) -> Verdict:
        # In a thread, so that slow code does not stall Inspect and may start an event loop of its own.
        answer = await asyncio.to_thread(self._call, self._scoring_function(), trace)
        return answer if isinstance(answer, Verdict) else await answer()

    def _score_with(self, function: Callable[[Trace], Any], traces: Sequence[Trace]) -> list[Verdict]:
        answers = [self._call(function, trace) for trace in traces]
        pending = [answer for answer in answers if not isinstance(answer, Verdict)]
        if not pending:
            return [answer for answer in answers if isinstance(answer, Verdict)]
        awaited = iter(wait_for(map_concurrently(lambda finish: finish(), pending, _CONCURRENT_TRACES)))
        return [answer if isinstance(answer, Verdict) else next(awaited) for answer in answers]

    def _call(
        self, function: Callable[[Trace], Any], trace: Trace
    ) -> Verdict | Callable[[], Awaitable[Verdict]]:
        """The verdict, or for async code the way to finish it."""
        try:
            with _one_at_a_time:
                answer = function(_private(trace))
            if inspect.isawaitable(answer):
                return partial(self._finish, answer, trace)
            return to_verdict(answer, len(trace.steps))
        except (Exception, SystemExit) as error:
            return self._raised(error)

    async def _finish(self, answer: Awaitable[Any], trace: Trace) -> Verdict:
        try:
            return to_verdict(await answer, len(trace.steps))
        except (Exception, SystemExit) as error:
            return self._raised(error)

    def _raised(self, error: BaseException) -> Verdict:
        place = self._file and self._file.place(error)
        where = f" ({self._file.path.name}, {place})" if self._file and place else ""
        return Verdict(unscored=f"raised {describe_error(error)}{where}")

    def _scoring_function(self) -> Callable[[Trace], Any]:
        function: Any = getattr(self._instance, "score", None)
        return function if callable(function) else self._instance  # type: ignore[no-any-return]

    def _check_signature(self) -> None:
        function = self._scoring_function()
        if not callable(function):
            raise self._refuse("is neither a function nor an object with a `score(trace)` method")
        try:
            signature = inspect.signature(function, follow_wrapped=False)
        except ValueError:  # Compiled functions may have none.
            return
        try:
            signature.bind(None)
        except TypeError:
            raise self._refuse(f"must take one argument, the trace, but takes {signature}") from None

    def _new_instance(self) -> Any:
        is_class = inspect.isclass(self._definition)
        try:
            return self._definition() if is_class else copy.deepcopy(self._definition)
        except (Exception, SystemExit) as error:
            action = f"{self.name}()" if is_class else f"copying {self.name} (name its class instead)"
            raise self._failure(action, error) from error

    def _refuse(self, cause: str) -> InputError:
        return InputError(f"{self.name} {cause}", self._file.path if self._file else None)

    def _failure(self, action: str, error: BaseException) -> InputError:
        if self._file:
            return self._file.failure(action, error)
        return InputError(f"{action} raised {describe_error(error)}")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Plugin":
        twin = object.__new__(Plugin)
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        # A file's own objects are rebuilt from its source, so they may hold clients and locks.
        parts = (None if self._file else self._definition, self._instance if self._fitted else None)
        try:
            pickled = cloudpickle.dumps(parts)
        except Exception as error:
            raise self._failure(f"sending {self.name} to another process", error) from error
        return _restore, (self.name, self._file, self.repeats, pickled)


def _restore(name: str, file: UserFile | None, repeats: int, pickled: bytes) -> Plugin:
    from_file = file and file.definition()  # First: the pickle names classes of the file's module.
    definition, fitted = pickle.loads(pickled)
    plugin = Plugin(name, from_file if file else definition, file, repeats)
    if fitted is not None:
        plugin._instance, plugin._fitted = fitted, True
    return plugin


def _private(trace: Trace) -> Trace:
    """A copy that the user's code may change without harm to other monitors."""
    steps = tuple(Step(step.tool, _copied(step.args), step.observation) for step in trace.steps)
    return Trace(trace.request, steps, _copied(trace.context))


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(entry) for key, entry in value.items()}
    if type(value) is list:
        return [_copied(entry) for entry in value]
    return value if isinstance(value, str | int | float | None) else copy.deepcopy(value)
