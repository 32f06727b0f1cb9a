"""Settings that a call can do without, and the record of what was used in their place."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from monitoringbench.providers.failures import Failure

if TYPE_CHECKING:
    from inspect_ai.model import GenerateConfig, ModelOutput

# By how a provider that lacks one names it in its error.
_OPTIONAL = {
    "logprobs": "logprobs|log_probs|log probabilities",
    "response_schema": "(response|output)_format|(json|response)_schema|structured.output|json mode",
    "temperature": "temperature",
}
_FEW_CANDIDATES = 5  # Azure's limit, and that of some of OpenAI's models.
_METADATA_KEY = "monitoringbench_fallbacks"


class Fallback(msgspec.Struct, frozen=True):
    """Something that a call asked for and did not get.

    Attributes:
        setting: A field of Inspect's `GenerateConfig`, or `model` if another model answered.
        used: What stood in; `None` if the call went without.
        reason: The provider's words, where it gave any.
    """

    setting: str
    used: int | str | None
    reason: str


def fallback_for(failure: Failure, sent: "GenerateConfig", fixed: Collection[str]) -> Fallback | None:
    """What to try after an error that names one of these settings. Those in `fixed` are the user's."""
    if failure.cause != "rejected":
        return None
    for setting, names in _OPTIONAL.items():
        if getattr(sent, setting) is None or not re.search(names, failure.words, re.IGNORECASE):
            continue
        if (
            setting == "logprobs"
            and "top_logprobs" not in fixed
            and (sent.top_logprobs or 0) > _FEW_CANDIDATES
        ):
            return Fallback("top_logprobs", _FEW_CANDIDATES, failure.words)
        if setting not in fixed and not (setting == "logprobs" and "top_logprobs" in fixed):
            return Fallback(setting, None, failure.words)
    return None


def fallen_back(config: "GenerateConfig", fallbacks: Iterable[Fallback]) -> "GenerateConfig":
    """The settings to send."""
    config = config.model_copy(update={one.setting: one.used for one in _of(config, fallbacks)})
    return config if config.logprobs else config.model_copy(update={"top_logprobs": None})


def record(
    output: "ModelOutput", config: "GenerateConfig", fallbacks: Iterable[Fallback], request: Any
) -> None:
    """Keep a call's fallbacks in its reply, so that they are in the log and come back from the cache."""
    taken = {fallback.setting: fallback for fallback in _of(config, fallbacks)}
    if "logprobs" in taken:
        taken.pop("top_logprobs", None)
    if config.temperature is not None and request and not _holds(request, "temperature"):
        taken.setdefault("temperature", Fallback("temperature", None, "this model takes none"))
    if taken:
        output.metadata = (output.metadata or {}) | {_METADATA_KEY: msgspec.to_builtins([*taken.values()])}


def recorded(output: "ModelOutput") -> list[Fallback]:
    """The fallbacks behind a reply."""
    found = msgspec.convert((output.metadata or {}).get(_METADATA_KEY, []), list[Fallback])
    if output.fallback:
        found.append(Fallback("model", output.fallback.fallback_model, "the model asked for refused"))
    return found


def _of(config: "GenerateConfig", fallbacks: Iterable[Fallback]) -> list[Fallback]:
    return [fallback for fallback in fallbacks if getattr(config, fallback.setting) is not None]


def _holds(request: Any, key: str) -> bool:
    """Inspect leaves out what it knows that a model would reject."""
    if not isinstance(request, dict):
        return False
    return request.get(key) is not None or any(_holds(value, key) for value in request.values())
