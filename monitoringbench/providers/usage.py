"""The count of calls, tokens and dollars."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from monitoringbench.providers.overflow import tokens_seen

if TYPE_CHECKING:
    from inspect_ai.model import ModelOutput

Purpose = Literal["first", "again", "check"]


@dataclass
class Usage:
    """What a caller has used. `cached_` counts came from Inspect's cache; the others were paid for.

    Attributes:
        input_tokens: With those that the provider read from its prefix cache or wrote to it.
        output_tokens: With the reasoning tokens.
        checks: Calls that tested the model, or whether it had cut a prompt.
        extra_input_tokens: The input of checks and repeated tries, which no estimate foresees.
        errors: Prompts that the provider rejected, or kept failing on while it answered others.
        cut_prompts: Prompts past the context that the server answered without an error.
        cost, cached_cost: In dollars; `None` without a price.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_calls: int = 0
    cached_tokens: int = 0
    prefix_read_tokens: int = 0
    prefix_written_tokens: int = 0
    reasoning_tokens: int = 0
    checks: int = 0
    extra_input_tokens: int = 0
    rate_limits: int = 0
    errors: int = 0
    cut_prompts: int = 0
    cost: float | None = None
    cached_cost: float | None = None

    def add_paid(self, output: "ModelOutput", cost: float | None, purpose: Purpose) -> None:
        self.calls += 1
        self.checks += purpose == "check"
        self.cost = _plus(self.cost, cost)
        if used := output.usage:
            self.input_tokens += tokens_seen(output)
            self.extra_input_tokens += 0 if purpose == "first" else tokens_seen(output)
            self.output_tokens += used.output_tokens
            self.prefix_read_tokens += used.input_tokens_cache_read or 0
            self.prefix_written_tokens += used.input_tokens_cache_write or 0
            self.reasoning_tokens += used.reasoning_tokens or 0

    def add_cached(self, output: "ModelOutput", cost: float | None) -> None:
        self.cached_calls += 1
        self.cached_tokens += tokens_seen(output) + (output.usage.output_tokens if output.usage else 0)
        self.cached_cost = _plus(self.cached_cost, cost)


def _plus(total: float | None, more: float | None) -> float | None:
    return total if more is None else (total or 0.0) + more
