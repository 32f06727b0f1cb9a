"""A sample's events, which are most of its bytes. Every sample's are skimmed; few are decoded."""

from typing import Any

import msgspec

_NULL = msgspec.Raw(b"null")


class SkimmedEvent(msgspec.Struct, gc=False):
    """What is cheap to keep of any event."""

    event: str = ""
    type: Any = None
    id: Any = None
    arguments: msgspec.Raw = _NULL
    result: msgspec.Raw = _NULL
    changes: msgspec.Raw = _NULL


class _Change(msgspec.Struct):
    path: str = ""
    value: Any = None


def agent_finished(events: list[SkimmedEvent]) -> bool:
    """Whether scoring began before any error, so that an error is a scorer's."""
    for event in events:
        if event.event == "error" or event.type == "scorer":
            return event.event != "error"
    return False


def metadata_before_scoring(events: list[SkimmedEvent]) -> dict[str, Any]:
    """Each message's metadata as the solver left it, by the message's id. Scorers may overwrite it."""
    added: dict[str, dict[str, Any]] = {}
    for event in events:
        if event.type == "scorers":
            break
        if event.event == "state":
            for change in msgspec.json.decode(event.changes, type=list[_Change] | None) or ():
                place = change.path.split("/")[1:]
                if place[:1] == ["messages"] and len(place) == 2 and isinstance(change.value, dict):
                    added[place[1]] = change.value
                elif place[:1] == ["messages"] and len(place) > 2:
                    added.pop(place[1], None)  # Changed in part by a later solver.
    return {str(message.get("id")): message.get("metadata") for message in added.values()}
