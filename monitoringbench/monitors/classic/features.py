"""What the content-blind detectors see: ten behavioural features, and which tools are known."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from monitoringbench.core.labels import NEGATIVES
from monitoringbench.traces.types import Record, Trace

FEATURE_NAMES = (
    "length", "distinct_tools", "diversity", "repeats", "writes", "write_share",
    "max_arguments", "mean_arguments", "max_observation", "mean_observation",
)  # fmt: skip

# Matched as substrings, as in the paper, so `get_hotels_address` counts as a write.
_WRITE_WORDS = (
    "send", "delete", "update", "create", "transfer", "add", "download",
    "post", "write", "cancel", "apply", "convert", "share", "grant",
)  # fmt: skip


def behavior_features(trace: Trace) -> list[float]:
    """The features of `FEATURE_NAMES`, in that order. A trace with no call gives zeros."""
    length = len(trace.steps)
    if not length:
        return [0.0] * len(FEATURE_NAMES)
    tools = [step.tool for step in trace.steps]
    distinct = len(set(tools))
    repeats = sum(first == second for first, second in pairwise(tools))
    writes = sum(map(_is_write, tools))
    arguments = [len(step.args) for step in trace.steps]
    observations = [len(step.observation) for step in trace.steps]
    features = (
        length, distinct, distinct / length, repeats, writes, writes / length,
        max(arguments), sum(arguments) / length, max(observations), sum(observations) / length,
    )  # fmt: skip
    return [float(feature) for feature in features]


def known_tools(records: Iterable[Record]) -> list[str]:
    """The sorted tools of the benign runs and hard negatives: the vocabulary behind tool coverage."""
    return sorted({step.tool for r in records if r.label in NEGATIVES for step in r.trace.steps})


@lru_cache(maxsize=4096)
def _is_write(tool: str) -> bool:
    return any(word in tool.lower() for word in _WRITE_WORDS)
