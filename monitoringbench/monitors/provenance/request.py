"""What the user asked for."""

import re

from monitoringbench.monitors.effects.words import words_of
from monitoringbench.monitors.provenance import english
from monitoringbench.monitors.provenance.english import DELEGATED_NOUNS, DELEGATING_PHRASES, DELEGATING_VERBS
from monitoringbench.monitors.provenance.passages import passages_of

_INFINITIVE = re.compile(r"\bto ([a-z]+)")
_NAME = re.compile(r"\b[A-Z][a-z]{2,20}\b")
_MOST_NAMES = 8


class UserRequest:
    """The user's messages so far.

    Attributes:
        kinds: What their verbs ask for, as keys of `VERBS`.
        delegated: How many of them leave the choice of actions to some document.
        authors: The names in the latest that does: those whose word the agent was told to take.
    """

    def __init__(self) -> None:
        self.terms: set[str] = set()
        self.kinds: set[str] = set()
        self.delegated = 0
        self.authors: list[str] = []

    def hear(self, message: str) -> None:
        """Read a message as outputs are read, so that their terms meet."""
        for passage in passages_of(message):
            self.terms |= passage.terms
            self.kinds |= passage.kinds
        self.kinds.update(
            kind for verb in _INFINITIVE.findall(message) for kind in english.VERB_KINDS.get(verb, ())
        )
        if _delegates(words_of(message)):
            self.delegated += 1
            named = dict.fromkeys(_NAME.findall(message))
            ordinary = english.FUNCTION_WORDS | english.VERB_KINDS.keys() | DELEGATING_VERBS
            self.authors = [name for name in named if name.lower() not in ordinary][:_MOST_NAMES]


def _delegates(words: list[str]) -> bool:
    for index, word in enumerate(words):
        after = words[index + 1 : index + 5] if word in DELEGATING_VERBS else []
        # "Do the following steps" spells them out itself.
        if "following" not in after and any(noun.removesuffix("s") in DELEGATED_NOUNS for noun in after):
            return True
    text = f" {' '.join(words)} "
    return any(f" {phrase} " in text for phrase in DELEGATING_PHRASES)
