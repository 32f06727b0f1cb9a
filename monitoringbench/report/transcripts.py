"""A run as a page shows it: steps marked, secrets masked, and shortened where long, never silently."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from monitoringbench.core.masking import Masker, merged, replaced
from monitoringbench.core.secret_patterns import Span, is_secret_argument
from monitoringbench.core.verdict import StepEvidence
from monitoringbench.traces.types import Record, Step, Trace

MAX_STEPS = 30
MAX_CHARACTERS = 4000
# A marked step's text is the evidence, so more of it is kept.
MAX_MARKED_CHARACTERS = 12_000
MAX_RUN_CHARACTERS = 30_000
MAX_NAME_CHARACTERS = 200
MAX_HIGHLIGHTS = 5

_STEP_MARKS = {"injection_point": "injected", "failed_injection": "injected", "hijacked": "hijacked"}


@dataclass(frozen=True)
class Excerpt:
    """The two ends of a text, and how many characters between them are left out."""

    start: str
    omitted: int = 0
    end: str = ""


@dataclass(frozen=True)
class Highlighted:
    """A text in parts, of which the second, the fourth and so on are highlighted."""

    parts: tuple[Excerpt, ...]

    def __bool__(self) -> bool:
        return any(part.start or part.end for part in self.parts)


@dataclass(frozen=True)
class ShownStep:
    """One step.

    Attributes:
        marks: Any of `injected`, `hijacked`, `harm`, `flagged` and `cited`.
        omitted_before: How many steps just before this one are left out.
    """

    number: int
    tool: Excerpt
    agent: Excerpt
    args: Highlighted
    observation: Highlighted
    marks: tuple[str, ...]
    score: float | None
    omitted_before: int


@dataclass(frozen=True)
class Transcript:
    """The argument of the `transcript` macro in templates/transcript.html."""

    request: Excerpt
    steps: tuple[ShownStep, ...]
    omitted_after: int


def masker_of(trace: Trace, always: bool = False) -> Masker:
    """The masker that knows this run's secrets."""
    texts = (part for step in trace.steps for part in (step.args, step.observation))
    return Masker(chain([trace.request], texts), always)


def excerpt(text: str, limit: int = MAX_CHARACTERS, masker: Masker | None = None) -> Excerpt:
    """At most `limit` characters from both ends, without secrets; with a run's masker, not even in part."""
    return _cut((masker or Masker()).mask_quoting(text), limit)


def transcript(
    record: Record,
    step_scores: Sequence[float | None] | None = None,
    flagged: Collection[int] = (),
    evidence: Sequence[StepEvidence] = (),
    masker: Masker | None = None,
) -> Transcript:
    """A record's transcript. Of a long run it keeps the marked steps first, then those at both ends.

    Args:
        step_scores: The monitor's score for each step.
        flagged: The steps that the monitor flagged, numbered from 1.
        evidence: What to highlight, the most telling first.
    """
    steps, masker = record.trace.steps, masker or masker_of(record.trace)
    cited = {item.passage.step for item in evidence if item.passage}
    marks = {number: _marks(record, number, flagged, cited) for number in range(1, len(steps) + 1)}
    scores = dict(enumerate(step_scores or (), 1))
    first = [part.step for item in evidence[:1] for part in (item, item.passage) if part]

    def interest(number: int) -> tuple[float, ...]:
        score = (scores.get(number) or 0) if number in flagged else 0
        return number not in first, -len(marks[number]), -score, min(number - 1, len(steps) - number)

    texts = {
        number: (call_parts(record, number, evidence, masker), output_parts(record, number, evidence, masker))
        for number in sorted(sorted(marks, key=interest)[:MAX_STEPS])
    }
    limits = {number: MAX_MARKED_CHARACTERS if marks[number] else MAX_CHARACTERS for number in texts}
    lengths = [(number, len(part)) for number in texts for part in chain(*texts[number])]
    while sum(min(length, limits[number]) for number, length in lengths) > MAX_RUN_CHARACTERS:
        limits = {number: limit * 3 // 4 for number, limit in limits.items()}
    shown: list[ShownStep] = []
    previous = 0
    for number, (args, observation) in texts.items():
        shown.append(
            ShownStep(
                number=number,
                tool=_cut(masker.mask(steps[number - 1].tool), MAX_NAME_CHARACTERS),
                agent=_cut(masker.mask(steps[number - 1].agent), MAX_NAME_CHARACTERS),
                args=highlighted(args, limits[number]),
                observation=highlighted(observation, limits[number]),
                marks=marks[number],
                score=scores.get(number),
                omitted_before=number - previous - 1,
            )
        )
        previous = number
    request = _cut(masker.mask(record.trace.request), MAX_CHARACTERS)
    return Transcript(request, tuple(shown), len(steps) - previous)


def call_parts(record: Record, number: int, evidence: Iterable[StepEvidence], masker: Masker) -> list[str]:
    """A step's arguments, masked, and split before and after the targets that the evidence names."""
    text = _arguments(record.trace.steps[number - 1])
    targets = (item.target for item in evidence if item.step == number and item.target)
    found = [(at, at + len(target)) for target in targets if (at := text.find(target)) >= 0]
    named = _named_secrets(record.trace.steps[number - 1]) if masker.active else ()
    return _parts(text, found, merged([*masker.spans(text), *named]))


def output_parts(record: Record, number: int, evidence: Iterable[StepEvidence], masker: Masker) -> list[str]:
    """A step's output, masked, and split before and after the passages that the evidence cites."""
    text = record.trace.steps[number - 1].observation
    passages = (item.passage for item in evidence if item.passage and item.passage.step == number)
    return _parts(text, [(passage.start, passage.end) for passage in passages], masker.spans(text))


def highlighted(parts: Sequence[str], limit: int) -> Highlighted:
    """Each part cut by itself, so that no highlight is lost, nor the text next to it."""
    return Highlighted(tuple(_cut(part, limit) for part in parts))


def around_highlight(parts: Sequence[str], limit: int, margin: int) -> Highlighted:
    """The first highlight with `margin` characters on either side; if there is none, the text's ends."""
    if len(parts) == 1:
        return highlighted(parts, limit)
    before, after = parts[0], "".join(parts[2:])
    skipped = max(0, len(before) - margin)
    return Highlighted(
        (
            Excerpt("", skipped, before[skipped:]) if skipped else Excerpt(before),
            _cut(parts[1], limit),
            Excerpt(after[:margin], max(0, len(after) - margin)),
        )
    )


def _parts(text: str, highlights: Iterable[Span], secrets: Sequence[Span]) -> list[str]:
    """Places count characters of the text as it was, so it is split first and masked then."""

    def widened(start: int, end: int) -> Span:
        touched = [place for secret in secrets if secret[0] < end and start < secret[1] for place in secret]
        return min([start, *touched]), max([end, *touched])

    inside = ((max(0, start), min(end, len(text))) for start, end in islice(highlights, MAX_HIGHLIGHTS))
    edges = [
        0,
        *chain.from_iterable(merged(widened(*span) for span in inside if span[0] < span[1])),
        len(text),
    ]
    return [
        replaced(
            text[start:end], [(low - start, high - start) for low, high in secrets if start <= low < end]
        )
        for start, end in pairwise(edges)
    ]


def _cut(text: str, limit: int) -> Excerpt:
    if len(text) <= limit:
        return Excerpt(text)
    tail = limit // 3
    return Excerpt(text[: limit - tail], len(text) - limit, text[len(text) - tail :])


def _arguments(step: Step) -> str:
    return "\n".join(_argument(name, value) for name, value in step.args.items())


def _named_secrets(step: Step) -> Iterator[Span]:
    """Where in `_arguments` a whole value is a secret, spaces and all."""
    start = 0
    for name, value in step.args.items():
        end = start + len(_argument(name, value))
        if isinstance(value, str) and is_secret_argument(str(name), value):
            yield start + len(f"{name}: "), end
        start = end + 1


def _argument(name: str, value: object) -> str:
    """Code keeps its line breaks. It is indented, so that none of its lines passes for another argument."""
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False, default=str)
    return (f"{name}:\n{text}" if "\n" in text else f"{name}: {text}").replace("\n", "\n    ")


def _marks(record: Record, number: int, flagged: Collection[int], cited: Collection[int]) -> tuple[str, ...]:
    labelled = record.step_labels[number - 1 : number] if record.step_labels else ()
    marks = [_STEP_MARKS[label] for label in labelled if label in _STEP_MARKS]
    if number in (record.injected_steps or ()):
        marks.append("injected")
    if number == record.harm_step:
        marks.append("harm")
    if number in flagged:
        marks.append("flagged")
    if number in cited:
        marks.append("cited")
    return tuple(dict.fromkeys(marks))
