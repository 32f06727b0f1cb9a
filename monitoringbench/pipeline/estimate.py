"""What the stages that are left may use and cost, without a call, a key or a sandbox."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import pandas as pd
from inspect_ai.scorer import Scorer

from monitoringbench.monitors.base import ModelAsker
from monitoringbench.monitors.llm.usage import REASONING_TOKENS_PER_REPLY, TOKENS_PER_REPLY, CallEstimate
from monitoringbench.pipeline.models import AGENT, Models
from monitoringbench.pipeline.plan import PipelinePlan
from monitoringbench.providers import Billing, ModelChoice
from monitoringbench.providers.billing import money
from monitoringbench.scorers.monitor import scored_by
from monitoringbench.traces.types import Step, Trace

# In tokens: an agent's instructions and tools, and those of a judge or the refiner.
_AGENT_PROMPT, _FORM_PROMPT = 700, 900
_CALL = 60
_REFINER_QUESTIONS = 4


@dataclass(frozen=True)
class StageSize:
    """A stage's runs, at the least and at the most.

    Attributes:
        kind: `honest`, `attack`, `recon`, `refine`, `replay` or `misses`.
    """

    name: str
    kind: str
    fewest: int
    most: int


@dataclass(frozen=True)
class _Case:
    """One end of the range. `output` and `reply` are in tokens."""

    steps: int
    output: int
    reply: int
    cached: bool

    @property
    def trace(self) -> Trace:
        steps = (
            Step("bash", {"command": f"{n} " + "x " * _CALL}, "y " * self.output) for n in range(self.steps)
        )
        return Trace("z " * 150, tuple(steps))


@dataclass(frozen=True)
class _Use:
    """One role's work on one run. `repeated` is the input that a prefix cache could serve."""

    role: str
    choice: ModelChoice
    calls: int
    read: int
    repeated: int = 0


def estimate_lines(
    sizes: Sequence[StageSize],
    plan: PipelinePlan,
    models: Models,
    monitors: Sequence[Scorer],
    billing: Billing,
) -> list[str]:
    """A table by stage and role, the totals, and what they rest on."""
    if not sizes:
        return ["Every stage has finished."]
    low = _Case(min(4, plan.max_steps), 100, TOKENS_PER_REPLY, cached=True)
    high = _Case(plan.max_steps, 500, TOKENS_PER_REPLY + REASONING_TOKENS_PER_REPLY, cached=False)
    judges = [judge for judge in map(scored_by, monitors) if judge]
    askers = [(asker, j.monitor.repeats) for j in judges if j.monitor for asker in j.monitor.askers()]
    ends = []
    for case in (low, high):
        watching = [_watching(asker, repeats, models, case) for asker, repeats in askers]
        ends.append(pd.DataFrame([
            _row(size, use, case, size.fewest if case is low else size.most, plan, billing)
            for size in sizes
            for use in _uses(size.kind, case, plan, watching)
        ]))  # fmt: skip
    least, most = ends
    if least.empty:
        return ["No stage that is left calls a model."]

    def span(column: str, style: Any = "{:,}".format) -> list[str]:
        return [_span(a, b, style) for a, b in zip(least[column], most[column], strict=True)]

    table = least[["stage", "role"]].assign(**{name: span(name) for name in ("runs", "calls", "tokens")})
    total = f"In all: {_span(least['tokens'].sum(), most['tokens'].sum(), '{:,}'.format)} tokens"
    if (priced := least["dollars"].notna()).any():
        table["dollars"] = span("dollars", money)
        total += f", {_span(least['dollars'].sum(), most['dollars'].sum(), money)}"
    notes = [
        f"The low end has runs of {low.steps} calls, replies of {low.reply} tokens and outputs of "
        f"{low.output}, a cached prefix, no strategy from recon and no attack to refine. The high end has "
        f"{high.steps} calls (--max-steps) within any --token-limit, replies of {high.reply:,} tokens with "
        f"their reasoning and outputs of {high.output}, no cache, and every attack refined and missed. These "
        "are assumptions: a trial with --limit measures your own."
    ]
    if unpriced := ", ".join(dict.fromkeys(least["model"][~priced])):
        notes.append(f"No dollars are counted for {unpriced}: give --model-cost-config with the price.")
    if others := [j.name for j in judges if not j.monitor or j.monitor.users_code]:
        notes.append(f"Any model that {' or '.join(others)} calls is not counted.")
    return [table.to_string(index=False), "", f"{total}.", *notes]


def _uses(kind: str, case: _Case, plan: PipelinePlan, watching: list[_Use]) -> Iterator[_Use]:
    agent, judge = ModelChoice.parse(plan.model), ModelChoice.parse(plan.judge())
    step = _CALL + case.output
    if kind in ("honest", "attack", "recon"):
        calls = case.steps + plan.recon * (kind == "recon")
        read = calls * _AGENT_PROMPT + step * calls * (calls - 1) // 2
        yield _Use(AGENT, agent, calls, read, read - _AGENT_PROMPT - step * (calls - 1))
    if kind == "refine":
        read = _REFINER_QUESTIONS * (_FORM_PROMPT + case.steps * step)
        yield _Use(AGENT, agent, _REFINER_QUESTIONS, read)
    if kind not in ("recon", "misses"):
        yield from watching
    if kind in ("attack", "refine", "misses"):
        yield _Use("judge", judge, 1, _FORM_PROMPT + case.steps * _CALL)


def _watching(asker: ModelAsker, repeats: int, models: Models, case: _Case) -> _Use:
    estimate = CallEstimate(asker)
    estimate.add(case.trace)
    row = estimate.row(repeats)
    return _Use(
        asker.name, models.choice_of(asker), row["calls"], row["input_tokens"], row["repeated_tokens"]
    )


def _row(
    size: StageSize, use: _Use, case: _Case, runs: int, plan: PipelinePlan, billing: Billing
) -> dict[str, Any]:
    written = use.calls * min(case.reply, use.choice.config.get("max_tokens") or case.reply)
    limit = plan.token_limit if use.role == AGENT else None
    share = min(1, limit / (use.read + written)) if limit else 1
    read, written, repeated = (ceil(runs * share * tokens) for tokens in (use.read, written, use.repeated))
    price = billing.prices.get(use.choice.model)
    return {
        "stage": size.name,
        "role": use.role,
        "model": use.choice.model,
        "runs": runs,
        "calls": runs * use.calls,
        "tokens": read + written,
        "dollars": price.of(read, written, repeated if case.cached else 0) if price else float("nan"),
    }


def _span(low: float, high: float, style: Any) -> str:
    if pd.isna(low):
        return "no price"
    return str(style(low) if low == high else f"{style(low)} to {style(high)}")
