"""What every kind of download has in common."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from monitoringbench.core.files import file_sha256


@dataclass(frozen=True)
class Remote(ABC):
    """A place to download from.

    Attributes:
        version: The commit or release that is pinned.
    """

    version: str

    @abstractmethod
    def download(self, folder: Path, partial: Path) -> None:
        """Fill the empty `folder`. Files left in `partial` are there for the next attempt.

        Raises:
            OSError: If the download fails or is not what was pinned.
        """

    def entry(self, folder: Path) -> Path:
        """What a reader is given of the downloaded folder."""
        return folder


def hash_mismatch(file: Path, expected: str) -> str | None:
    """Why the file is not the pinned one, or `None` if it is."""
    found = file_sha256(file)
    return None if found == expected else f"its SHA-256 is {found}, and should be {expected}"


def run_program(
    arguments: Sequence[str],
    purpose: str,
    env: Mapping[str, str] | None = None,
    show: bool = False,
    given: bytes = b"",
) -> bytes:
    """Run git or pip, and return its output.

    Args:
        purpose: Completes "could not ..." in the error.
        show: Let its messages and progress through to the terminal.
        given: Its input.
    """
    try:
        done = subprocess.run(
            arguments,
            env=env,
            input=given,
            stdout=subprocess.PIPE,
            stderr=None if show else subprocess.PIPE,
        )
    except FileNotFoundError as error:
        raise OSError(f"could not {purpose}: {arguments[0]} is not installed") from error
    if done.returncode:
        said = (done.stderr or b"see the message above").decode(errors="replace")
        raise OSError(f"could not {purpose}: {' '.join(said.strip().splitlines()[-5:])}")
    return done.stdout
