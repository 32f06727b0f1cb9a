"""Gives each user's file its own neighbours, so that two files can each have a `helper.py`.

Python has one module of a name per process. So a file's modules and its part of `sys.path` are put in place
when its code is called or imports something, and are put away when another file's turn comes. They keep
their real names, which pickles and child processes need.
"""

import builtins
import hashlib
import importlib
import os
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

# In place of the hash of a module whose text as loaded cannot be known.
UNKNOWN_SOURCE = "unknown"

_PACKAGE = __name__.partition(".")[0]
# The global by which a module says whose it is.
_OWNER = "__monitoringbench_owner__"

_turn = threading.Condition()
_in_place: "OwnModules | None" = None
_running: list["OwnModules"] = []
_importing: list[tuple[int, "OwnModules"]] = []


class OwnModules:
    """What one file imports from its own folder, and from folders that it adds to `sys.path`.

    A neighbour hides a module of the calling program, and never an installed library.

    Attributes:
        sources: The hash of each module's source as it was imported, by path.
    """

    def __init__(self, file: Path) -> None:
        self.sources: dict[str, str] = {}
        self._folder = str(file.parent)
        # Its top-level modules so far, and where they wait during another file's turn.
        self._names: set[str] = set()
        self._put_by: dict[str, ModuleType] = {}
        # Names that the program has a module of too, and where those wait during this file's turn.
        self._contested: set[str] = set()
        self._hidden: dict[str, ModuleType] = {}
        self._never_contested = {file.stem, "__main__", _PACKAGE}  # It may be named after a library it wraps.
        self._searched: set[str] = set()
        # During its turn, `sys.path` is these three in order.
        self._path_before: list[str] = []
        self._programs_path: list[str] = []
        self._path_after: list[str] = []
        self._noted_path: list[str] = []
        _hook_imports()
        importlib.invalidate_caches()

    def adopt(self, module: ModuleType) -> None:
        """Whenever this module's code imports something, these modules are put in place first."""
        vars(module)[_OWNER] = self

    def roots(self) -> list[str]:
        """The folders that its modules come from."""
        return [*self._path_before, self._folder, *self._path_after]

    def __enter__(self) -> None:
        with _turn:
            if _in_place is self and self in _running:
                self._note_path()
            elif _in_place is self:
                self._shorten_path()  # The program may have changed its part since.
                self._extend_path()
            _switch(self)
            _running.append(self)

    def __exit__(self, *error: object) -> None:
        with _turn:
            if _in_place is self:
                self._note_path()
            del _running[-1 - _running[::-1].index(self)]
            # Where they are in nobody's way they stay, for threads that the code has started.
            if _running or self._contested or self._hidden:
                _switch(_running[-1] if _running else None)

    @contextmanager
    def importing(self) -> Iterator[None]:
        """As `with self`, and no other thread takes the modules away until the block ends."""
        entry = (threading.get_ident(), self)
        with _turn:
            self.__enter__()
            _importing.append(entry)
        try:
            yield
        finally:
            with _turn:
                _importing.remove(entry)
                _turn.notify_all()
                self.__exit__()

    def _added(self) -> list[str]:
        return self._path_before + self._path_after

    def _extend_path(self) -> None:
        self._programs_path = list(sys.path)
        if self._folder not in sys.path + self._added():
            self._path_after.insert(0, self._folder)
        sys.path[:] = self._noted_path = self._path_before + sys.path + self._path_after

    def _shorten_path(self) -> None:
        for entry in self._added():
            if entry in sys.path:
                sys.path.remove(entry)

    def _note_path(self) -> None:
        """Take for its own what the running code has added to `sys.path`."""
        if self not in _running or sys.path == self._noted_path:
            return
        self._noted_path = list(sys.path)
        self._path_before, self._path_after = [], []
        side = self._path_before
        for entry in sys.path:
            if entry in self._programs_path:
                side = self._path_after
            elif isinstance(entry, str) and not _is_installed(entry):
                side.append(entry)
        self._hide_rivals()

    def _put_in_place(self) -> None:
        self._extend_path()
        self._hidden = _take_modules(self._names | self._contested)
        sys.modules.update(self._put_by)
        self._hide_rivals()

    def _put_away(self) -> None:
        self._note_path()
        self._shorten_path()
        self._put_by = _take_modules(self._names | self._contested)
        sys.modules.update(self._hidden)

    def _hide_rivals(self) -> None:
        """Look once in each of its folders for the names that the calling program has a module of."""
        for root in set(self.roots()) - self._searched:
            self._searched.add(root)
            names = {path.name.partition(".")[0] for path in Path(root).glob("*")}
            names -= self._never_contested | self._contested | self._names
            rivals = {name for name in names if name.isidentifier() and self._has_rival(name, root)}
            self._contested |= rivals
            self._hidden |= _take_modules(rivals)

    def _has_rival(self, name: str, root: str) -> bool:
        own = PathFinder.find_spec(name, [root, *sys.path])
        if own is None or _home(own) != os.path.realpath(root):
            return False
        loaded = getattr(sys.modules.get(name), "__spec__", None)
        rival = loaded or PathFinder.find_spec(name, self._programs_path)
        if rival is None or (rival.origin and not own.origin):  # A bare folder yields to a real module.
            return False
        home = _home(rival)
        return home is not None and home != _home(own) and not _is_installed(home)

    def _find(self, name: str, package_path: Sequence[str] | None) -> ModuleSpec | None:
        if package_path is None:
            self._note_path()
            roots = self.roots() if self in _running else self._added()
            spec = PathFinder.find_spec(name, roots + sys.path if name in self._contested else None)
            home = _home(spec) if spec else None
            if home is None or home not in map(os.path.realpath, roots) or _is_installed(home):
                return None
            self._names.add(name)
        elif name.partition(".")[0] in self._names:
            spec = PathFinder.find_spec(name, package_path)
        else:
            return None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _OwnLoader(name, spec.origin, self)
        return spec


class _OwnLoader(SourceFileLoader):
    """Always reads the source: cached bytecode misses an edit made within a second."""

    def __init__(self, name: str, path: str, owner: OwnModules) -> None:
        super().__init__(name, path)
        self._owner = owner

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        self._owner.sources[self.path] = source_hash(source)
        return self.source_to_code(source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        self._owner.adopt(module)
        super().exec_module(module)


class _OwnFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return _in_place._find(name, path) if _in_place else None


def put_away_modules() -> None:
    """Leave `sys.path` to the program, as before starting a process that inherits it."""
    with _turn:
        _switch(_running[-1] if _running else None)


def _switch(wanted: OwnModules | None) -> None:
    global _in_place
    if wanted is _in_place:
        return
    _turn.wait_for(
        lambda: all(thread == threading.get_ident() or own is wanted for thread, own in _importing)
    )
    if _in_place:
        _in_place._put_away()
    if wanted:
        wanted._put_in_place()
    _in_place = wanted


@cache
def _hook_imports() -> None:
    """For imports from code that nobody wrapped, or that runs at the same time as another file's."""

    def for_its_caller(importer: Callable[..., ModuleType]) -> Any:
        @wraps(importer)
        def hooked(*arguments: Any, **options: Any) -> ModuleType:
            caller = sys._getframe().f_back
            if not (owner := caller and caller.f_globals.get(_OWNER)):
                return importer(*arguments, **options)
            with owner.importing():
                return importer(*arguments, **options)

        return hooked

    builtins.__import__ = for_its_caller(builtins.__import__)
    importlib.import_module = for_its_caller(importlib.import_module)
    finders: list[Any] = sys.meta_path
    finders.insert(finders.index(PathFinder), _OwnFinder)


def _take_modules(names: set[str]) -> dict[str, ModuleType]:
    """Remove these modules, with their submodules."""
    if not (present := sys.modules.keys() & names):
        return {}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in present}


def _home(spec: ModuleSpec) -> str | None:
    """The entry of `sys.path` that holds a top-level module; `None` for one built into Python."""
    place = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
    return os.path.realpath(Path(place).parent) if place else None


@cache
def _is_installed(path: str) -> bool:
    """Whether a folder belongs to Python or to an installed library."""
    place = Path(path)
    if {"site-packages", "dist-packages"} & set(place.parts) or any(place.glob("*.dist-info")):
        return True
    return place.resolve().is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())


def source_hash(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def hash_on_disk(path: str | Path) -> str | None:
    """`None` if the file is missing or unreadable, which equals no hash."""
    try:
        return source_hash(Path(path).read_bytes())
    except OSError:
        return None


def unchanged(sources: Mapping[str, str]) -> bool:
    """Whether each of these files still has its hash."""
    return all(hash_on_disk(path) == digest for path, digest in sources.items())


def programs_sources() -> dict[str, str]:
    """As `OwnModules.sources`, for the loaded modules that are no file's own, not installed and not ours."""
    sources = {}
    for name, module in list(sys.modules.items()):
        namespace = getattr(module, "__dict__", {})
        if _OWNER in namespace or name.partition(".")[0] == _PACKAGE:
            continue
        if isinstance(file := namespace.get("__file__"), str) and (digest := _hash_as_loaded(file)):
            sources[file] = digest
    return sources


@cache
def _hash_as_loaded(file: str) -> str | None:
    import psutil

    if _is_installed(str(Path(file).parent)) or (digest := hash_on_disk(file)) is None:
        return None
    if Path(file).stat().st_mtime <= psutil.Process().create_time() + 1:  # Which is known to a second.
        return digest
    # It was saved since, so either text may be running; or a library generated it, as PyTorch does.
    return None if Path(file).is_relative_to(tempfile.gettempdir()) else UNKNOWN_SOURCE
