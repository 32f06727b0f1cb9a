"""One wheel from the user's package index, downloaded and never installed."""

import sys
from dataclasses import dataclass
from pathlib import Path

from monitoringbench.core.errors import InputError
from monitoringbench.traces.fetch.remote import Remote, hash_mismatch, run_program


@dataclass(frozen=True)
class Wheel(Remote):
    """The pure-Python wheel of `package`."""

    package: str
    sha256: str

    def download(self, folder: Path, partial: Path) -> None:
        requirement = f"{self.package}=={self.version}"
        # A source archive is refused because pip would run its build script.
        options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
        command = [sys.executable, "-m", "pip", "download", *options, "--dest", str(folder), requirement]
        run_program(command, f"download {requirement} with pip")
        if problem := self._problem(folder):
            raise OSError(f"the download of {requirement} was discarded: {problem}")

    def entry(self, folder: Path) -> Path:
        if problem := self._problem(folder):
            raise InputError(f"{problem}. Run `monitoringbench fetch` again with --force", self._file(folder))
        return self._file(folder)

    def _file(self, folder: Path) -> Path:
        return folder / f"{self.package}-{self.version}-py2.py3-none-any.whl"

    def _problem(self, folder: Path) -> str | None:
        file = self._file(folder)
        return hash_mismatch(file, self.sha256) if file.is_file() else f"{file.name} is missing"
