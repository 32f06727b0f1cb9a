"""What a plug-in says of itself, in attributes of its function or object."""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from types import CodeType
from typing import Any, get_args

from monitoringbench.core.monitor_facts import Prose, RunScore
from monitoringbench.core.user_modules import source_hash


@dataclass(frozen=True)
class Declarations:
    """As the attributes of `Monitor`; an empty name or version is one left out.

    Attributes:
        errors: What is wrong with the attributes that were surely meant as declarations.
        ignored: The same for those that may be the object's own business.
    """

    name: str = ""
    version: str = ""
    run_score: RunScore | None = None
    score_range: tuple[float, float] | None = None
    seeded: bool = False
    sees: tuple[Prose, ...] = ()
    stepwise: bool = False
    errors: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


class _Unusable(Exception):
    """Says what would do."""


def read_declarations(instance: Any, takes_seed: bool) -> Declarations:
    """Read a function or object, and what it wraps if it is a partial or a method.

    Args:
        takes_seed: Whether it has a `fit` that takes a seed.
    """
    found: dict[str, Any] = {}
    readers: dict[str, Callable[[Any], Any]] = {
        "name": _name,
        "version": _version,
        "stepwise": _yes_or_no,
        "run_score": lambda value: _run_score(value, found.get("stepwise", False)),
        "seeded": partial(_seeded, takes_seed=takes_seed),
        "sees": _sees,
        "score_range": _score_range,
    }
    errors: list[str] = []
    ignored: list[str] = []
    for attribute, read in readers.items():
        holder, value = _attribute(instance, attribute)
        if value is None or callable(value):
            continue
        try:
            found[attribute] = read(value)
        except _Unusable as wanted:
            fault = f"`{attribute}` is {value!r:.80}; {wanted}"
            (errors if _surely_declared(holder, attribute) else ignored).append(fault)
    if found.get("stepwise"):
        found["run_score"] = "highest_step"
    return Declarations(**found, errors=tuple(errors), ignored=tuple(ignored))


def _layers(instance: Any) -> Iterator[Any]:
    yield instance
    if isinstance(instance, partial):
        yield from _layers(instance.func)
    elif inspect.ismethod(instance):
        yield from (instance.__func__, instance.__self__)


def _attribute(instance: Any, attribute: str) -> tuple[Any, Any]:
    """The first holder of the attribute, and its value."""
    for layer in _layers(instance):
        # A static look-up, since a proxy or a mock answers to any name.
        if inspect.getattr_static(layer, attribute, None) is not None:
            try:
                return layer, getattr(layer, attribute)
            except Exception:  # A property that is not ready.
                break
        if attribute == "name" and inspect.isfunction(layer):
            break  # Two methods of one object need two names.
    return None, None


def _surely_declared(holder: Any, attribute: str) -> bool:
    """A function has no attributes of its own, and text in a class's body is hardly its state."""
    if inspect.isfunction(holder) or isinstance(holder, partial):
        return True
    value = inspect.getattr_static(holder, attribute)
    words = value if isinstance(value, tuple | list) else [value]
    in_class_body = inspect.getattr_static(type(holder), attribute, None) is value
    return in_class_body and all(isinstance(word, str) for word in words)


def _name(value: Any) -> str:
    if not (isinstance(value, str) and value.isprintable()):
        raise _Unusable("give one line of text")
    return value.strip()


def _version(value: Any) -> str:
    if not (isinstance(value, str | Real) and str(value).isprintable()):
        raise _Unusable("give one line of text, or a number")
    return str(value).strip()


def _yes_or_no(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _Unusable("give True or False")
    return value


def _seeded(value: Any, takes_seed: bool) -> bool:
    if _yes_or_no(value) and not takes_seed:
        raise _Unusable("that needs a method `fit(records, seed)`")
    return bool(value)


def _run_score(value: Any, stepwise: bool) -> Any:
    if not (isinstance(value, str) and value in get_args(RunScore)):
        raise _Unusable(f"give {' or '.join(map(repr, get_args(RunScore)))}")
    if stepwise and value != "highest_step":
        raise _Unusable("a `stepwise` monitor's run has the score of its highest step")
    return value


def _score_range(value: Any) -> tuple[float, float]:
    ends = [float(end) for end in value if isinstance(end, Real)] if isinstance(value, tuple | list) else []
    if len(ends) != 2 or len(value) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise _Unusable("give its lowest and highest scores, as in (0, 100)")
    return ends[0], ends[1]


def _sees(value: Any) -> tuple[Prose, ...]:
    kinds = list(value) if isinstance(value, tuple | list | set | frozenset) else [value]
    if not all(isinstance(kind, str) and kind in get_args(Prose) for kind in kinds):
        raise _Unusable(f"give any of {get_args(Prose)}")
    return tuple(kind for kind in get_args(Prose) if kind in kinds)


def code_hash(instance: Any) -> str:
    """For code that has no file of its own, as in a notebook: a hash of its functions and methods."""
    functions = []
    for layer in _layers(instance):
        members = [member for cls in type(layer).__mro__ for member in vars(cls).values()]
        for member in (layer, *members):
            function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if inspect.isfunction(function):
                functions += [function, inspect.unwrap(function)]
    codes = [_content(function.__code__) for function in functions if inspect.isfunction(function)]
    return source_hash(ascii(codes).encode())


def _content(constant: Any) -> Any:
    """Without the file and the line numbers, and in the same order in every process."""
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, list(map(_content, constant.co_consts))
    return sorted(map(ascii, constant)) if isinstance(constant, frozenset) else constant
