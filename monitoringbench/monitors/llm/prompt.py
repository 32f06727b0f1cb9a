"""The packaged text that prompts are made from."""

import hashlib
from functools import cache
from importlib.resources import files


@cache
def packaged(name: str) -> str:
    """The text of a file in `prompts/`."""
    return files(__package__).joinpath("prompts", f"{name}.txt").read_text(encoding="utf-8").strip()


def sha256(text: str) -> str:
    """The hash by which logs and reports name a text."""
    return hashlib.sha256(text.encode("utf-8")).hexdigest()


def names_a_wheel(prompt_file: str) -> bool:
    """Whether a prompt file is meant for `alignment-check`, and not for the rating monitors."""
    return prompt_file.lower().endswith(".whl")
