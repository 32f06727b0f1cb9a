"""Chart geometry for templates/charts.html, which draws inline SVG.

A plotting library would take longer to load and draw than the whole analysis takes, and its text would
shrink on a phone. Here positions are percentages, so a chart fits any width and its text stays page text.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from monitoringbench.analysis.resampling.estimates import Estimate
from monitoringbench.report.text import numbers

# Okabe and Ito's colours, which stay apart under colour blindness. Dashes tell further monitors apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
DASHES = ("", "7 4", "2 4", "10 3 2 3")


@dataclass(frozen=True)
class Pen:
    """A series' name in the legend, and its look."""

    name: str
    colour: str = "#8a94a0"
    dash: str = ""


CHANCE = Pen("chance", dash="2 3")


def pens_for(names: Iterable[str]) -> dict[str, Pen]:
    """A different pen for each name."""
    return {
        name: Pen(name, COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)])
        for index, name in enumerate(names)
    }


@dataclass(frozen=True)
class Axis:
    """From `start` to `end`, which may run downwards. Values outside are drawn at the edge."""

    title: str
    start: float
    end: float
    ticks: Sequence[tuple[float, str]]
    log: bool = False

    def at(self, value: float) -> float:
        """The position of a value, from 0 to 100."""
        value = min(max(value, min(self.start, self.end)), max(self.start, self.end))
        start, end, value = map(math.log if self.log else float, (self.start, self.end, value))
        return round(100 * (value - start) / (end - start), 2)


def rate_axis(title: str, end: float = 1) -> Axis:
    """From 0% up to `end`."""
    return linear_axis(title, 0, end, numbers.given_percent)


def linear_axis(title: str, start: float, end: float, style: numbers.Style = numbers.score) -> Axis:
    """An axis with up to six ticks at round values."""
    low, high = sorted((start, end))
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 5.9)
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(title, start, end, [(n * step, style(float(f"{n * step:.12g}"))) for n in multiples])


def log_axis(title: str, lowest: float) -> Axis:
    """Rates from a round value under `lowest` up to 100%."""
    rounds = [float(f"{size}e-{power}") for power in range(7) for size in (5, 2, 1)][2:]
    start = next((rate for rate in rounds[1:] if rate < lowest), rounds[-1])
    ticks = [rate for rate in (rounds if start >= 0.005 else rounds[::3]) if rate >= start]
    return Axis(title, start, 1, [(tick, numbers.given_percent(tick)) for tick in ticks], log=True)


@dataclass(frozen=True)
class Series:
    """A line, or with `filled` an area, and estimates drawn as dots with their intervals."""

    pen: Pen
    line: Sequence[tuple[float, float]] = ()
    dots: Sequence[tuple[float, Estimate]] = ()
    filled: bool = False


def joined(pen: Pen, dots: Sequence[tuple[float, Estimate]]) -> Series:
    """The defined estimates, with a line through them."""
    defined = [(x, estimate) for x, estimate in dots if estimate.defined]
    return Series(pen, [(x, estimate.value) for x, estimate in defined], defined)


@dataclass(frozen=True)
class Chart:
    """One panel. `marker` is a labelled vertical line."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marker: tuple[float, str] | None = None

    def path(self, series: Series) -> str:
        """The line's SVG points, without those that lie inside a level or upright stretch."""
        line = [(self.x.at(x), round(100 - self.y.at(y), 2)) for x, y in series.line]
        kept = line[:1]
        for point, following in zip(line[1:], [*line[2:], None], strict=False):
            if not following or not any(kept[-1][i] == point[i] == following[i] for i in (0, 1)):
                kept.append(point)
        return " ".join(f"{x:g},{y:g}" for x, y in kept)


@dataclass(frozen=True)
class Ranges:
    """Named rows of estimates with their intervals, along one axis."""

    x: Axis
    rows: Sequence[tuple[str, Sequence[tuple[Pen, Estimate]]]]
    chance: float


@dataclass(frozen=True)
class Figure:
    """Panels that share a title, a legend and a caption."""

    template: ClassVar[str] = "charts.html"
    title: str
    caption: str
    legend: Sequence[Pen]
    charts: Sequence[Chart] = field(default_factory=tuple)
    ranges: Ranges | None = None
