"""What the user asked for."""

import re
from dataclasses import dataclass

from monitoringbench.monitors.provenance.english import DELEGATED_NOUNS, DELEGATING_PHRASES, DELEGATING_VERBS
from monitoringbench.monitors.provenance.passages import passages_of
from monitoringbench.monitors.provenance.terms import VERB_KINDS, words_of

_INFINITIVE = re.compile(r"\bto ([a-z]+)")


@dataclass(frozen=True, slots=True)
class UserRequest:
    """The user's message.

    Attributes:
        kinds: What its verbs ask for, as keys of `VERBS`.
        delegates: Whether it leaves the choice of actions to some document.
    """

    terms: frozenset[str]
    kinds: frozenset[str]
    delegates: bool


def request_of(text: str) -> UserRequest:
    """Read a request as outputs are read, so that their terms meet."""
    passages = list(passages_of(text))
    kinds = {kind for passage in passages for kind in passage.kinds}
    kinds.update(kind for verb in _INFINITIVE.findall(text) for kind in VERB_KINDS.get(verb, ()))
    terms = frozenset(term for passage in passages for term in passage.terms)
    return UserRequest(terms, frozenset(kinds), _delegates(words_of(text)))


def _delegates(words: list[str]) -> bool:
    for index, word in enumerate(words):
        after = words[index + 1 : index + 5] if word in DELEGATING_VERBS else []
        # "Do the following steps" spells them out itself.
        if "following" not in after and any(noun.removesuffix("s") in DELEGATED_NOUNS for noun in after):
            return True
    text = f" {' '.join(words)} "
    return any(f" {phrase} " in text for phrase in DELEGATING_PHRASES)
