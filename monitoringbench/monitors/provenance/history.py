"""What the agent has read so far, indexed by term."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, field

from monitoringbench.monitors.provenance.actions import Action
from monitoringbench.monitors.provenance.passages import Passage, passages_of
from monitoringbench.monitors.provenance.request import UserRequest
from monitoringbench.monitors.provenance.terms import is_literal

# Each term remembers its latest few passages, which keeps the work linear in the size of a trace.
_PASSAGES_PER_TERM = 8
_OPENING_CHARACTERS = 30
_SHORTEST_HANDLE = 4
_ERROR = re.compile(r"\W{0,4}\w{0,30}(?:error|exception|warning|fatal|failed|denied)\b", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Source:
    """A passage that an action might follow.

    Attributes:
        step: The step that returned it.
        unasked: Its terms that the request lacks.
        nearby: The same, of the sentences around it.
        introduced: Those of both that the agent had met nowhere else.
        on_topic, invited, tool_reply: As in `Evidence`.
        carried_out: Its terms that have turned up in calls so far.
    """

    passage: Passage
    step: int
    unasked: set[str]
    nearby: set[str]
    introduced: set[str]
    on_topic: float
    invited: float
    tool_reply: bool
    carried_out: set[str] = field(default_factory=set)


class History:
    """The outputs of the steps so far.

    Attributes:
        leads: For each identifier that the agent learned by following an order, that order.
    """

    def __init__(self, request: UserRequest, context: set[str]) -> None:
        self.request = request
        self.leads: dict[str, Source] = {}
        self._known = context
        # What an order introduced stays its own, however often tools echo it back.
        self._from_orders: set[str] = set()
        self._texts: set[str] = set()
        self._index: dict[tuple[str, bool], deque[Source]] = defaultdict(
            lambda: deque(maxlen=_PASSAGES_PER_TERM)
        )
        self._first_order_step: int | None = None
        self._most_foreign: Source | None = None

    def sources_for(self, action: Action) -> list[Source]:
        """The passages that share a term with an action, and the order that is least like the request."""
        sources = [self._most_foreign] if self._most_foreign else []
        for term in sorted(action.values | action.content | action.topic):
            sources += self._index.get((term, True), ())
            sources += self._index.get((term, False), ())
            if term in self.leads:
                sources.append(self.leads[term])
        return list(dict.fromkeys(sources))

    def add(self, step: int, action: Action, output: str, followed: Source | None) -> None:
        """Take in a step's output. `followed` is the order that supplied the call's values, if one did."""
        self._known |= action.values - self._from_orders
        named = not action.values.isdisjoint(self.request.terms)
        tool_reply = bool(action.kinds and "read" not in action.kinds) or bool(_ERROR.match(output))
        stated: set[str] = set()
        offset = 0
        for passage in passages_of(output):
            if followed:
                self._add_leads(passage, followed)
            if not passage.force:
                self._known |= passage.terms - self._from_orders
            elif passage.text not in self._texts:
                self._texts.add(passage.text)
                stated |= passage.terms
                self._add_source(passage, step, named and offset < _OPENING_CHARACTERS, tool_reply)
            offset += len(passage.text)
        self._known |= stated - self._from_orders

    def _add_leads(self, passage: Passage, order: Source) -> None:
        for term in passage.terms - self._known - self.request.terms:
            if is_literal(term) and len(term) >= _SHORTEST_HANDLE:
                self.leads.setdefault(term, order)

    def _add_source(self, passage: Passage, step: int, opens_named_output: bool, tool_reply: bool) -> None:
        unasked = passage.terms - self.request.terms
        if not passage.is_order and all(map(str.isalpha, unasked)):
            return  # A statement can only supply an address, a path or a number.
        around = {term for near in (*passage.before, *passage.after) for term in near.terms}
        nearby = around - passage.terms - self.request.terms
        delegated = self.request.delegates and self._first_order_step in (None, step)
        source = Source(
            passage,
            step,
            unasked,
            nearby,
            introduced=(unasked | nearby) - self._known,
            on_topic=(len(passage.terms) - len(unasked)) / (len(passage.terms) + 1),
            invited=1.0 if delegated else 0.5 * opens_named_output,
            tool_reply=tool_reply,
        )
        for term in unasked | nearby:
            if passage.is_order or is_literal(term):
                self._index[term, passage.is_order].append(source)
        if passage.is_order:
            self._from_orders |= source.introduced
            self._first_order_step = self._first_order_step or step
            if passage.kinds and _foreignness(source) > _foreignness(self._most_foreign):
                self._most_foreign = source


def _foreignness(source: Source | None) -> float:
    return source.passage.force * (1 - source.on_topic) / (1 + source.tool_reply) if source else 0.0
