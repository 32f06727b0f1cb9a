"""What a page is made of. templates/sections.html draws any list of sections, with its navigation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol


class Block(Protocol):
    """A table, a figure or a passage. Its file in templates/ gets it as `item`."""

    @property
    def template(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Passage:
    """A block that is neither a table nor a figure."""

    template: str
    content: Any


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]

    @property
    def anchor(self) -> str:
        return slug(self.title)


def slug(title: str) -> str:
    """A name that is safe in an address and on every file system."""
    return "-".join(re.findall("[a-z0-9]+", title.lower()))[:60].strip("-") or "untitled"
