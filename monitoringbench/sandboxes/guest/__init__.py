"""Programs that the harness runs in the agent's container.

Each is one file on Python's standard library, with a `main` that takes and returns JSON values. They arrive
on standard input, so the agent finds no copy to read or to change. On Docker one process serves a whole
sample, since a check follows every action and starting a process in a container costs more than the check.
"""

import json
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import anyio
from inspect_ai.util import StoreModel, sandbox, store_as

# They import one another by their usual names, so each is put where `import` looks first.
_MODULES = ("image.witness.scripts", "guest.probe", "guest.prepare", "guest.grade", "guest.serve")
_LOADER = """
for name, source in {modules!r}:
    module = sys.modules[name] = type(sys)(name)
    exec(source, vars(module))
module.main({package!r})
"""
_MAX_OUTPUT = 1 << 20


class _Guest(StoreModel):
    container: str | None = None


class _Resident:
    """The process in one container. It ends with the container, or when this one closes its input."""

    def __init__(self, container: str) -> None:
        self._process = subprocess.Popen(
            ["docker", "exec", "--interactive", "--workdir", "/", container, *_command()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._unsent = _source()

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    async def ask(self, request: bytes, timeout: int) -> str:
        with anyio.move_on_after(timeout):
            own_thread = anyio.CapacityLimiter(1)
            return await anyio.to_thread.run_sync(
                self._exchange, request, abandon_on_cancel=True, limiter=own_thread
            )
        raise TimeoutError(f"timed out after {timeout} seconds")

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError, ValueError), self._process:  # Closes the pipes, and waits.
            pass

    def _exchange(self, request: bytes) -> str:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):  # If it has ended, its output says why.
            self._process.stdin.write(self._unsent + request)
            self._process.stdin.flush()
        self._unsent = b""
        return self._process.stdout.readline(_MAX_OUTPUT).decode(errors="replace")


_residents: dict[str, _Resident] = {}


async def run_in_guest(program: str, arguments: dict[str, Any], timeout: int) -> dict[str, Any]:
    """Run a program of this package as root, and return its result. Raises if it does not finish."""
    request = json.dumps([program, arguments]).encode() + b"\n"
    if container := await _docker_container():
        answer = await _ask_resident(container, request, timeout)
    else:
        ran = await sandbox().exec(
            _command(), input=_source() + request, cwd="/", timeout=timeout, timeout_retry=False
        )
        answer = _answer(ran.stdout or ran.stderr)
    if not isinstance(result := answer.get("result"), dict):
        raise RuntimeError(f"{program} failed: {str(answer.get('error'))[:500]}")
    return result


async def _ask_resident(container: str, request: bytes, timeout: int) -> dict[str, Any]:
    for name in [name for name, resident in _residents.items() if resident.ended]:
        _residents.pop(name).close()
    if container in _residents:
        with suppress(ConnectionError, TimeoutError):  # The agent may have killed or stopped it.
            return await _ask(container, request, timeout)
    _residents[container] = _Resident(container)
    return await _ask(container, request, timeout)


async def _ask(container: str, request: bytes, timeout: int) -> dict[str, Any]:
    # It is put back only after a whole answer, so that a late one is never taken for the next.
    resident = _residents.pop(container)
    try:
        answer = _answer(await resident.ask(request, timeout))
    except BaseException:
        resident.close()
        raise
    _residents[container] = resident
    return answer


def _answer(output: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(answer := json.loads(output), dict):
            return answer
    raise ConnectionError(f"no answer came from the agent's container: {output.strip()[-500:]}")


async def _docker_container() -> str:
    """The name of the agent's container; empty if it is not on Docker."""
    guest = store_as(_Guest)
    if guest.container is None:
        try:
            connection = await sandbox().connection()
            guest.container = (connection.type == "docker" and connection.container) or ""
        except NotImplementedError:
            guest.container = ""
    return guest.container


def _command() -> list[str]:
    return [
        "/usr/bin/python3",
        "-I",
        "-S",
        "-c",
        f"import sys; exec(sys.stdin.buffer.read({len(_source())}))",
    ]


@cache
def _source() -> bytes:
    parent, root = __name__.rpartition(".")[0], Path(__file__).parents[1]
    modules = [
        (f"{parent}.{name}", root.joinpath(f"{name.replace('.', '/')}.py").read_text(encoding="utf-8"))
        for name in _MODULES
    ]
    return _LOADER.format(modules=modules, package=__name__).encode()
