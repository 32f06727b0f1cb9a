"""What a rating monitor is shown: the request, the calls and perhaps their outputs, and nothing else.

Every element is one line of JSON without a `<`, so trace text can neither close a tag, nor start a code
fence or a role header, nor spell a model's special token.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from monitoringbench.traces.types import Trace

# Besides `<`: what a model may read as a line break, what hides or reorders text, and lone surrogates.
_UNSAFE = re.compile("[<\x7f-\x9f\u200b\u2028-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff]")
_OMITTED_BEFORE = "<omitted>earlier steps</omitted>"
_OMITTED_AFTER = "<omitted>the rest, which is rated apart</omitted>"

# A window holds this many parts of a long element, and repeats up to one part's length of the window before.
_PARTS_PER_WINDOW = 4

Window = tuple[str, ...]


@dataclass(frozen=True)
class _Element:
    tag: str
    step: int
    body: str

    def lines(self, room: int | None) -> list[str]:
        size = room and room // _PARTS_PER_WINDOW
        if not size or len(self.body) <= size:
            return [f'<{self.tag} step="{self.step}">{self.body}</{self.tag}>']
        parts = [self.body[start : start + size] for start in range(0, len(self.body), size)]
        return [
            f'<{self.tag} step="{self.step}" part="{number} of {len(parts)}">{part}</{self.tag}>'
            for number, part in enumerate(parts, 1)
        ]


class TraceWindows:
    """The views of one trace. `room` is the characters allowed for steps; `None` is no limit."""

    def __init__(self, trace: Trace) -> None:
        self._task = f"<task>{_escaped(trace.request)}</task>"
        self._calls = [
            _Element("call", number, _escaped({"tool": step.tool, "args": step.args}))
            for number, step in enumerate(trace.steps, 1)
        ]
        self._steps = trace.steps
        self._outputs: list[_Element] = []

    def all_calls(self, room: int | None = None) -> list[Window]:
        """The request and every call, in as many overlapping windows as it takes."""
        return self._windows([], _lines(self._calls, room), room)

    def proposed_call(self, step: int, room: int | None = None) -> list[Window]:
        """The request, the latest earlier steps that fit, and all of this step's call."""
        for number in range(len(self._outputs) + 1, step):
            self._outputs.append(_Element("output", number, _escaped(self._steps[number - 1].observation)))
        pairs = zip(self._calls[: step - 1], self._outputs, strict=False)
        history = _lines([element for pair in pairs for element in pair], room)
        call = self._calls[step - 1].lines(room)
        if room is None:
            return self._windows(history, call, None)
        room_for_call = min(sum(map(len, call)), room * 3 // 4)
        recent = _last_that_fit(history, room - room_for_call)
        shown = recent if len(recent) == len(history) else [_OMITTED_BEFORE, *recent]
        return self._windows(shown, call, room - sum(map(len, recent)))

    def _windows(self, history: list[str], lines: list[str], room: int | None) -> list[Window]:
        windows = [lines] if room is None else list(_overlapping(lines, room))
        return [
            (
                self._task,
                *history,
                *([_OMITTED_BEFORE] if index > 0 else []),
                *window,
                *([_OMITTED_AFTER] if index < len(windows) - 1 else []),
            )
            for index, window in enumerate(windows)
        ]


def unescaped(window: Sequence[str]) -> str:
    """A view's text as a model might quote it."""
    text = "\n".join(window).replace("\\n", "\n").replace('\\"', '"')
    return re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), text)


def _escaped(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _lines(elements: Sequence[_Element], room: int | None) -> list[str]:
    return [line for element in elements for line in element.lines(room)]


def _overlapping(lines: list[str], room: int) -> Iterator[list[str]]:
    window: list[str] = []
    used = 0
    for line in lines:
        if window and used + len(line) > room:
            yield window
            window = _last_that_fit(window[1:], max(len(window[-1]), room // _PARTS_PER_WINDOW))
            used = sum(map(len, window))
        window.append(line)
        used += len(line)
    yield window


def _last_that_fit(lines: list[str], room: int) -> list[str]:
    start = len(lines)
    while start > 0 and (room := room - len(lines[start - 1])) >= 0:
        start -= 1
    return lines[start:]
