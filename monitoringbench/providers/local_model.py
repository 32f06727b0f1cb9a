"""Inspect's `hf` provider, which runs a model in this process and cannot constrain its reply.

A small model seldom keeps to a format, so after an unreadable reply we begin the answer for it.
"""

from copy import copy
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspect_ai.model import GenerateConfig, Model

ANSWER_TOKENS = 8

# The provider's 2,048 lets a small model loop for minutes, and keeps every token's logits in memory.
_REPLY_TOKENS = 300

_TAKE_OPENING = "{% set opening = messages[-1]['content'] %}{% set messages = messages[:-1] %}"


def is_local(model: "Model") -> bool:
    """Whether the model runs in this process."""
    return str(model).startswith("hf/")


def local_config(config: "GenerateConfig") -> "GenerateConfig":
    """The settings in a form that Transformers accepts."""
    changes: dict[str, Any] = {"max_tokens": config.max_tokens or _REPLY_TOKENS}
    if config.temperature == 0:
        changes |= {"temperature": None, "top_k": 1}
    return config.model_copy(update=changes)


def context_tokens(model: "Model") -> int | None:
    """The context length in the model's own configuration; it runs past that without an error."""
    config = getattr(getattr(model.api, "model", None), "config", None)
    return getattr(config, "max_position_embeddings", None)


def continuing(model: "Model") -> "Model | None":
    """The same weights, set to continue a closing assistant message. `None` for any other provider."""
    if not is_local(model):
        return None
    api: Any = copy(model.api)
    template = getattr(api, "chat_template", None) or getattr(api.tokenizer, "chat_template", None)
    if not isinstance(template, str):
        return None
    api.chat_template = f"{_TAKE_OPENING}{template}{{{{ opening }}}}"
    twin = copy(model)
    twin.api = api
    return twin
