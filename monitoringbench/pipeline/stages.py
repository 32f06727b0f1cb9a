"""Runs each stage as an Inspect eval set, which keeps finished samples when it is run again."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

from inspect_ai import Task, eval_set
from inspect_ai.log import EvalLog
from rich.text import Text

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import printable
from monitoringbench.pipeline.plan import PipelinePlan, Progress
from monitoringbench.scorers.faithfulness import JUDGE_ROLE

ANALYSED = "logs"
SUPPORTING = "other-logs"


class StageFailed(Exception):
    """A stage was interrupted, or too many of its samples failed. Its finished samples are kept."""


@dataclass
class Stages:
    """The stages of one pipeline run in one folder."""

    plan: PipelinePlan
    progress: Progress
    folder: Path
    max_sandboxes: int | None = None

    def run(
        self,
        stage: str,
        make: Callable[[], Task],
        where: str = ANALYSED,
        runs: int | None = None,
        repeat: bool = False,
    ) -> Path:
        """Run or resume a stage, unless it has finished, and return its log.

        Args:
            runs: How many of the task's samples to run; by default all.
            repeat: Reach `runs` with whole passes over the samples, so that each has the same weight.
        """
        if stage in self.progress.finished:
            log = self.folder / self.progress.finished[stage]
            if not log.is_file():
                raise InputError(f"is missing; it is the log of the finished stage {stage}", log)
            say(f"{stage}: finished earlier")
            return log
        task, logs = make(), self.folder / where / stage
        samples = min(len(task.dataset), runs or sys.maxsize)
        epochs = ceil(runs / samples) if runs and repeat else 1
        say(f"{stage}: {samples * epochs:,} runs")
        self.progress.save(self.folder)
        done, results = self._evaluate(task, logs, samples, epochs)
        if not done:
            raise StageFailed(f"the stage {stage} did not finish: {_why(results)}")
        log = logs / Path(results[0].location).name
        self._set_aside([earlier for earlier in logs.glob("*.eval") if earlier != log])
        self.progress.finished[stage] = log.relative_to(self.folder).as_posix()
        self.progress.save(self.folder)
        return log

    def _set_aside(self, superseded: list[Path]) -> None:
        """Inspect leaves a killed attempt's log, whose unfinished samples `analyze` would count too."""
        for log in superseded:
            target = self.folder / SUPPORTING / "superseded"
            target.mkdir(parents=True, exist_ok=True)
            log.replace(target / log.name)

    def _evaluate(self, task: Task, logs: Path, samples: int, epochs: int) -> tuple[bool, list[EvalLog]]:
        plan = self.plan
        display: Any = os.environ.get("INSPECT_DISPLAY") or ("rich" if sys.stdout.isatty() else "plain")
        try:
            return eval_set(
                task,
                log_dir=str(logs),
                model=plan.model,
                model_roles={JUDGE_ROLE: plan.judge_model} if plan.judge_model else None,
                token_limit=plan.token_limit,
                max_sandboxes=self.max_sandboxes,
                retry_attempts=1,
                retry_on_error=1,
                log_buffer=1,  # Each finished sample goes to disk at once.
                log_format="eval",
                display=display,
                limit=samples,
                epochs=epochs,
            )
        except KeyboardInterrupt:
            return False, []
        except Exception as error:
            # Inspect's errors for an unknown model or a missing key; their class is not public.
            if type(error) is ValueError or type(error).__name__ == "PrerequisiteError":
                message = Text.from_markup(str(getattr(error, "message", error))).plain
                raise InputError(" ".join(message.removeprefix("ERROR: ").split())) from error
            raise


def say(text: str) -> None:
    """Report progress."""
    print(printable(f"[redteam] {text}"), file=sys.stderr, flush=True)


def _why(logs: list[EvalLog]) -> str:
    errors = [log.error.message for log in logs if log.error and log.status == "error"]
    return printable(errors[0].strip()[:500]) if errors else "it was interrupted"
