"""Imports the user's file behind a `file.py@name` spelling."""

import hashlib
import sys
import traceback
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from monitoringbench.core.errors import InputError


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
        """What the file binds to the name. Each version of a file runs once per process."""
        module = self._module()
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

    def _module(self) -> ModuleType:
        digest = hashlib.sha256(bytes(self.path) + self.source).hexdigest()
        name = f"_monitor_file_{digest[:16]}"
        if name in sys.modules:
            return sys.modules[name]
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))  # Last, so that a neighbour cannot hide a library.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self.path)
        try:
            exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, KeyboardInterrupt):
                raise
            raise self.failure("importing it", error) from error
        return module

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
