"""Counts of tokens without a tokenizer."""

import re
from functools import lru_cache

# The pattern and the rate were fitted to SmolLM2's tokenizer, on the monitors' prompts for AgentDojo runs
# and Claude Code logs. The rate beyond ASCII is from sentences in Chinese, Japanese and Russian.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,3}|[!-@\[-`{-~]|\s{2,16}|\n")
_TOKENS_PER_PIECE = 0.96
_TOKENS_PER_OTHER_BYTE = 0.55

# What the thriftiest tokenizers never join: words, groups of digits, runs of marks, and a few ideographs.
_UNJOINED = re.compile(r"[\u2e80-\ud7af]{1,3}|[^\w\s]?[^\W\d\u2e80-\ud7af]{1,16}|\d{1,3}|[^\w\s]{1,64}")


@lru_cache(maxsize=8192)  # A run's prompts share most of their blocks.
def estimate_tokens(text: str) -> int:
    """About how many tokens a text takes."""
    other_bytes = len(text.encode("utf-8", "replace")) - len(text.encode("ascii", "ignore"))
    return round(len(_PIECE.findall(text)) * _TOKENS_PER_PIECE + other_bytes * _TOKENS_PER_OTHER_BYTE)


def fewest_tokens(text: str) -> int:
    """A count that hardly any tokenizer goes below."""
    return len(_UNJOINED.findall(text)) * 9 // 10
