"""Imports the user's file behind a `file.py@name` spelling."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

from monitoringbench.core.errors import InputError
from monitoringbench.core.user_modules import OwnModules, source_hash, unchanged
from monitoringbench.core.working_folder import WorkingFolder

MODULE_PREFIX = "_monitor_file_"


@dataclass(frozen=True)
class ImportedFile:
    """A user's file after it has run.

    Attributes:
        code_hash: Of the file and the neighbours that it imports, now or later, wherever they are kept.
    """

    module: ModuleType
    modules: OwnModules
    folder: WorkingFolder
    code_hash: str

    @contextmanager
    def running(self) -> Iterator[None]:
        """Put its own modules and working folder in place, for a call into its code."""
        with self.modules, self.folder:
            yield


_imported: dict[str, ImportedFile] = {}


@dataclass(frozen=True)
class UserFile:
    """A name in a user's file. It carries the source, so a worker on another machine needs no copy."""

    path: Path
    name: str
    source: bytes

    @classmethod
    def read(cls, spec: str) -> "UserFile":
        """Read the file of a `file.py@name` spelling, without running it."""
        file, _, name = spec.rpartition("@")
        if not file or not name.isidentifier():
            raise InputError(f"{spec!r} is not of the form file.py@function")
        path = Path(file).expanduser().absolute()
        try:
            return cls(path, name, path.read_bytes())
        except FileNotFoundError:
            raise InputError("no such file; your own code is spelled file.py@function", path) from None
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", path) from None

    def definition(self) -> Any:
        """What the file binds to the name."""
        module = self.imported().module
        if not hasattr(module, self.name):
            own = [
                name
                for name, value in vars(module).items()
                if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
            ]
            offered = get_close_matches(self.name, own, 1) or own
            hint = f"; did you mean {' or '.join(map(repr, offered))}?" if offered else ""
            raise InputError(f"defines no {self.name!r}{hint}", self.path)
        return getattr(module, self.name)

    def imported(self) -> ImportedFile:
        """Run the file: once per process, unless it or a neighbour that it imported has changed."""
        digest = hashlib.sha256(bytes(self.path) + self.source).hexdigest()
        name = MODULE_PREFIX + digest[:16]
        if name in _imported and unchanged(_imported[name].modules.sources):
            return _imported[name]
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self.path)
        modules, folder = OwnModules(self.path), WorkingFolder()
        modules.adopt(module)
        try:
            with modules.importing(), folder:
                exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, KeyboardInterrupt):
                raise
            raise self.failure("importing it", error) from error
        _imported[name] = ImportedFile(module, modules, folder, self._code_hash(modules))
        return _imported[name]

    def _code_hash(self, modules: OwnModules) -> str:
        sources = {self.path: self.source}
        waiting = [*map(Path, modules.sources), *_imports(self.path, self.source, modules.roots())]
        while waiting:
            if (file := waiting.pop()) not in sources and file.is_file():
                sources[file] = file.read_bytes()
                waiting += _imports(file, sources[file], modules.roots())
        return source_hash(" ".join(sorted(map(source_hash, sources.values()))).encode())

    def failure(self, action: str, error: BaseException) -> InputError:
        """The message for an error that the file's code raised."""
        return InputError(f"{action} raised {describe_error(error)}", self.path, self.place(error))

    def place(self, error: BaseException) -> str | None:
        """The last line of this file that the error passed through."""
        if isinstance(error, SyntaxError) and error.filename == str(self.path) and error.lineno:
            return f"line {error.lineno}"
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self.path)]
        return f"line {lines[-1]}" if lines else None


def describe_error(error: BaseException) -> str:
    """An error's type and message."""
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _imports(file: Path, source: bytes, roots: Sequence[str]) -> Iterator[Path]:
    """The files that its import statements could mean, those inside functions too."""
    try:
        statements = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # It is reported if it is ever imported.
        return
    for node in statements:
        if isinstance(node, ast.Import):
            folders, names = list(map(Path, roots)), [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = list(file.parents[node.level - 1 : node.level] if node.level else map(Path, roots))
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        else:
            continue
        for folder, name in product(folders, names):
            for part in name.split("."):
                folder /= part
                yield from (folder.with_suffix(".py"), folder / "__init__.py")
