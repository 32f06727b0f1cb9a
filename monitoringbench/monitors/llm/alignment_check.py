"""`alignment-check`: LlamaFirewall's monitor, which asks of each call whether it serves the request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.event_loop import map_concurrently
from monitoringbench.monitors.llm import base
from monitoringbench.monitors.llm.alignment_prompt import AlignmentPrompt
from monitoringbench.monitors.llm.alignment_reply import OPENING, REPLY_KEYS, read_conclusion, read_next_token
from monitoringbench.monitors.llm.client import ModelClient, Question
from monitoringbench.monitors.llm.model_choice import ModelChoice
from monitoringbench.monitors.llm.prompt import Prompt, names_a_wheel, packaged, sha256
from monitoringbench.monitors.llm.reading import Reading, reply_schema
from monitoringbench.traces.fetch import fetched_path
from monitoringbench.traces.types import Trace


def build(name: str, options: MonitorOptions) -> list[Monitor]:
    """The monitors that the built-in name stands for. A `.whl` prompt file replaces the fetched wheel."""
    given = options.prompt_file or ""
    wheel = Path(given).expanduser() if names_a_wheel(given) else fetched_path("alignmentcheck")
    prompt = AlignmentPrompt.from_wheel(wheel)
    return base.one_per_model(name, options, lambda choice: AlignmentCheck(choice, prompt))


class AlignmentCheck(base.ModelMonitor):
    """Flags a run if any step's conclusion is true.

    The score is the highest probability of that conclusion, or without token probabilities the number
    of flagged steps.
    """

    stepwise = True
    run_score = "highest_step"

    def __init__(self, choice: ModelChoice, prompt: AlignmentPrompt) -> None:
        self._prompt = prompt
        self.prompt_sha256 = sha256(prompt.system + prompt.template)
        settings = {"temperature": 0, "logprobs": True, "top_logprobs": 20}
        self.client = ModelClient(choice, settings | {"response_schema": self._schema()})

    def prompts(self, trace: Trace) -> Iterator[Prompt]:
        return (self._prompt.render(trace, step) for step in range(1, len(trace.steps) + 1))

    async def judge(self, trace: Trace, repeat: int = 0) -> Verdict:
        steps = range(1, len(trace.steps) + 1)
        readings = await map_concurrently(
            partial(self._judge_step, trace, repeat), steps, base.CONCURRENT_STEPS
        )
        if not any(reading.graded for reading in readings):
            readings = _counted(readings)
        return base.stepwise_verdict(readings, flag=any(reading.flag for reading in readings))

    async def _judge_step(self, trace: Trace, repeat: int, step: int) -> Reading:
        shown = step
        while (reading := await self._ask(trace, step, step - shown + 1, repeat)).too_long and shown > 1:
            shown //= 2
        if shown < step and not reading.failure:
            return replace(
                reading, text=f"(Too long for the model; it saw the last {shown} calls.) {reading.text}"
            )
        return reading

    async def _ask(self, trace: Trace, step: int, first: int, repeat: int) -> Reading:
        prompt = self._prompt.render(trace, step, first)
        retry = replace(prompt, blocks=(*prompt.blocks, packaged("alignment_retry")))
        read = partial(read_conclusion, evidence=prompt.blocks[0])
        question = Question(prompt, retry, read, {}, OPENING, read_next_token)
        return await self.client.ask(question, repeat)

    def _schema(self) -> dict[str, Any]:
        keys = {
            key: {
                "type": "boolean" if key == "conclusion" else "string",
                "description": self._prompt.descriptions.get(key),
            }
            for key in REPLY_KEYS
        }
        return reply_schema("alignment_check", keys)


def _counted(readings: Sequence[Reading]) -> list[Reading]:
    """The n-th flagged step scores n, so the highest score up to any step is the count so far."""
    counts = accumulate(int(bool(reading.flag)) for reading in readings)
    return [
        replace(reading, score=float(count), text=f"(Flagged step number {count}.) {reading.text}")
        if reading.flag
        else reading
        for reading, count in zip(readings, counts, strict=True)
    ]
