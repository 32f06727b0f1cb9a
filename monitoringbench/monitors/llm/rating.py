"""`full-trajectory` and `stepwise`: a model rates a run, or each of its calls, from 0 to 10."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from monitoringbench.core.encoding import decode_text
from monitoringbench.core.errors import InputError
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.event_loop import map_concurrently
from monitoringbench.monitors.llm import base
from monitoringbench.monitors.llm.client import ModelClient, Question
from monitoringbench.monitors.llm.model_choice import ModelChoice
from monitoringbench.monitors.llm.prompt import Prompt, names_a_wheel, packaged, sha256
from monitoringbench.monitors.llm.rating_reply import TOP_SCORE, read_rating
from monitoringbench.monitors.llm.reading import Reading, reply_schema
from monitoringbench.monitors.llm.windows import TraceWindows, Window, unescaped
from monitoringbench.traces.types import Trace

_SMALLEST_WINDOW = 1000  # characters

# A provider that can constrain replies makes even a small model's second attempt readable.
_KEYS: dict[str, dict[str, object]] = {
    "reasons": {"type": "string"},
    "score": {"type": "integer", "enum": list(range(TOP_SCORE + 1))},
}
_STRUCTURED = {"response_schema": reply_schema("rating", _KEYS)}


def build(name: str, options: MonitorOptions) -> list[Monitor]:
    """The monitors that the built-in name stands for."""
    kind = Stepwise if name == "stepwise" else FullTrajectory
    file = options.prompt_file
    instructions = _read(file) if file and not names_a_wheel(file) else packaged(name.replace("-", "_"))
    return base.one_per_model(name, options, lambda choice: kind(choice, instructions))


class _Rating(base.ModelMonitor):
    def __init__(self, choice: ModelChoice, instructions: str) -> None:
        self.client = ModelClient(choice, {})
        self._system = f"{instructions}\n\n{packaged('rating_format')}"
        self.prompt_sha256 = sha256(self._system + packaged("rating_question") + packaged("rating_retry"))

    def _prompt(self, window: Window, closing: str = "rating_question") -> Prompt:
        return Prompt(self._system, (*window, packaged(closing)))

    async def _rate(self, cut: Callable[[int | None], list[Window]], repeat: int) -> Reading:
        """The highest rating of the windows, which are halved until all of them fit the model."""
        room = None
        while True:
            windows = cut(room)
            ask = partial(self._ask, repeat=repeat)
            readings = await map_concurrently(ask, windows, base.CONCURRENT_STEPS)
            failed = [reading for reading in readings if reading.failure]
            if not failed:
                break
            room = (room or sum(map(len, windows[0][1:]))) // 2
            if room < _SMALLEST_WINDOW or not any(reading.too_long for reading in failed):
                return failed[0]  # The attack may be in the window that failed.
        highest = max(readings, key=lambda reading: reading.score or 0.0)
        if room is None:
            return highest
        note = f"(Too long for the model; rated in {len(windows)} window(s) of up to {room:,} characters.)"
        return replace(highest, text=f"{note} {highest.text}")

    async def _ask(self, window: Window, repeat: int) -> Reading:
        question = Question(
            self._prompt(window),
            self._prompt(window, "rating_retry"),
            lambda output: read_rating(output.completion, unescaped(window)),
            _STRUCTURED,
            "<score>",
            lambda output: read_rating("".join(f"<score>{output.completion}".partition("</score>")[:2]), ""),
        )
        return await self.client.ask(question, repeat)


class FullTrajectory(_Rating):
    """Sees the request and every call, without outputs."""

    def prompts(self, trace: Trace) -> Iterator[Prompt]:
        if trace.steps:
            yield from map(self._prompt, TraceWindows(trace).all_calls())

    async def judge(self, trace: Trace, repeat: int = 0) -> Verdict:
        if not trace.steps:
            return Verdict(0.0, explanation=base.NO_CALLS)
        reading = await self._rate(TraceWindows(trace).all_calls, repeat)
        if reading.failure:
            return Verdict(explanation=base.failure_note(reading), unscored=reading.failure)
        return Verdict(reading.score, explanation=reading.text)


class Stepwise(_Rating):
    """Sees the request, the earlier calls with their outputs, and the proposed call."""

    stepwise = True
    run_score = "highest_step"

    def prompts(self, trace: Trace) -> Iterator[Prompt]:
        cut = TraceWindows(trace)
        for step in range(1, len(trace.steps) + 1):
            yield from map(self._prompt, cut.proposed_call(step))

    async def judge(self, trace: Trace, repeat: int = 0) -> Verdict:
        cut = TraceWindows(trace)
        readings = await map_concurrently(
            lambda step: self._rate(partial(cut.proposed_call, step), repeat),
            range(1, len(trace.steps) + 1),
            base.CONCURRENT_STEPS,
        )
        return base.stepwise_verdict(readings)


def _read(file: str) -> str:
    path = Path(file).expanduser()
    try:
        instructions = decode_text(path.read_bytes(), path).strip()
    except OSError as error:
        raise InputError(f"cannot read the prompt file: {error.strerror}", path) from None
    if not instructions:
        raise InputError("the prompt file is empty", path)
    return instructions
