"""The text that the content baselines read, plain and with surface details masked."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from monitoringbench.traces.types import Trace

STEP_SEPARATOR = " || "

_DIGITS = re.compile(r"\d+")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++\.[\w.-]+")
_WORD = re.compile(r"[^\W\d_]{2,}")


def trace_text(trace: Trace) -> str:
    """Every step's tool, arguments and observation. The request is left out, as in the paper."""
    return STEP_SEPARATOR.join(f"{step.tool} {step.args} {step.observation}" for step in trace.steps)


def text_without_digits(trace: Trace) -> str:
    """`trace_text` less its digits."""
    return _DIGITS.sub("", trace_text(trace))


def masked_text(trace: Trace) -> str:
    """`trace_text` less its digits, e-mail addresses, and the names and other words of its world."""
    text = _DIGITS.sub("", _ADDRESS.sub(" emailaddress ", trace_text(trace))).lower()
    words = frozenset(word for value in _strings(trace.context) for word in _WORD.findall(value.lower()))
    return _any_of(words).sub("worldword", text) if words else text


@lru_cache(maxsize=256)
def _any_of(words: frozenset[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(words)))})\b")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _strings(entry)
