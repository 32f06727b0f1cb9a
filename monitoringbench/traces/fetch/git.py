"""Some paths of a git repository at one commit. The commit's id is the hash that checks every file."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from monitoringbench.traces.fetch.remote import Remote, run_program

# Files arrive byte for byte and as plain files, whatever the user's own git settings.
_SETTINGS = {
    "core.autocrlf": "false",
    "core.eol": "lf",
    "core.symlinks": "false",
    "core.longpaths": "true",
    "core.hooksPath": os.devnull,
    "core.sparseCheckout": "true",
    "core.sparseCheckoutCone": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}
# Set inside a git hook, where they would turn our commands on the user's own repository.
_REPOSITORY_VARIABLES = ("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class PartialClone:
    """An empty repository that asks `url` only for the objects that it comes to need."""

    def __init__(self, url: str, repository: Path, work_tree: Path) -> None:
        self._url, self._work_tree = url, work_tree.resolve()
        self._env = {key: value for key, value in os.environ.items() if key not in _REPOSITORY_VARIABLES} | {
            "GIT_DIR": str(repository.resolve()),
            "GIT_WORK_TREE": str(self._work_tree),
            "GIT_TERMINAL_PROMPT": "0",
        }
        self.git("init", "--quiet", "--template=")
        self.git("remote", "add", "origin", url)

    def git(self, *arguments: str, lines: Iterable[str] = ()) -> bytes:
        """Run a command with these lines as its input, and return its output."""
        settings = [part for key, value in _SETTINGS.items() for part in ("-c", f"{key}={value}")]
        command = ["git", "-C", str(self._work_tree), *settings, *arguments]
        given = "".join(f"{line}\n" for line in lines).encode()
        return run_program(command, f"download {self._url}", self._env, sys.stderr.isatty(), given)


@dataclass(frozen=True)
class GitPaths(Remote):
    """Files and folders of the repository at `url`, in which `*` is any name. Its licence files come too."""

    url: str
    paths: tuple[str, ...]

    def download(self, folder: Path, partial: Path) -> None:
        with TemporaryDirectory(dir=partial) as repository:
            self._check_out(Path(repository), folder)
        if missing := [path for path in self.paths if not any(folder.glob(path))]:
            raise OSError(f"{self.url} at {self.version} lacks {', '.join(missing)}")

    def _check_out(self, repository: Path, folder: Path) -> None:
        git = PartialClone(self.url, repository, folder).git
        (repository / "info").mkdir(exist_ok=True)
        patterns = "".join(f"/{path}\n" for path in (*self.paths, "LICENSE*"))
        (repository / "info" / "sparse-checkout").write_text(patterns, encoding="utf-8")
        # Only the listing comes first; the checkout then asks for just the files that it needs.
        git("fetch", "--depth=1", "--filter=blob:none", "--no-tags", "origin", self.version)
        git("-c", "advice.detachedHead=false", "checkout", "--detach", self.version)
