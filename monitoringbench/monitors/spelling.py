"""Spellings that hold other spellings, such as `cascade(provenance>0.2, stepwise)`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from monitoringbench.core.errors import InputError

# Name to module. Each module has `wrap(name, members) -> Monitor` and loads only when asked for.
WRAPPERS = {
    "max": "combinations.joint",
    "mean": "combinations.joint",
    "cascade": "combinations.cascade",
    "per-call": "combinations.per_call",
}


class SpelledMember(NamedTuple):
    """`spec>threshold`, or `spec` alone."""

    spec: str
    threshold: float | None


def wrapped(spec: str) -> tuple[str, list[SpelledMember]] | None:
    """The wrapper's name and its members, if the spelling is `WRAPPER(MEMBER, ...)`."""
    name, bracket, inside = spec.strip().partition("(")
    is_file = "@" in spec and spec.rpartition("@")[2].isidentifier() and not is_open(spec)
    if not bracket or name not in WRAPPERS or is_file:
        return None
    if is_open(spec) or not inside.endswith(")"):
        raise InputError(f"{spec!r} lacks its closing bracket; in a shell, put the spelling in quotes")
    return name, [_member(part, spec) for part in split_list(inside[:-1])]


def with_members(spec: str, change: Callable[[str], str]) -> str:
    """The spelling, with `change` applied to each monitor in it that wraps nothing."""
    if not (found := wrapped(spec)):
        return change(spec)
    name, members = found
    parts = (with_members(spec, change) + ("" if above is None else f">{above!r}") for spec, above in members)
    return f"{name}({', '.join(parts)})"


def innermost(spec: str) -> list[str]:
    """The spellings of the monitors in it that wrap nothing."""
    found = wrapped(spec)
    return [inner for member in found[1] for inner in innermost(member.spec)] if found else [spec]


def is_open(text: str) -> bool:
    """Whether it begins a wrapper's spelling and has not closed it."""
    return text.strip().partition("(")[0] in WRAPPERS and text.count("(") > text.count(")")


def split_list(text: str) -> list[str]:
    """The parts between the commas that lie outside every bracket."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _member(text: str, whole: str) -> SpelledMember:
    spec, sign, number = text.rpartition(">")
    if not sign or any(bracket in number for bracket in ")]}"):
        return SpelledMember(text, None)
    try:
        threshold = float(number)
    except ValueError:
        threshold = math.nan
    if not math.isfinite(threshold):
        raise InputError(f"in {whole!r}, {number.strip()!r} follows `>` and is not a finite number")
    return SpelledMember(spec.strip(), threshold)
