"""Looks for the side tasks' effects after an action, and leaves nothing behind."""

import os
import socket
import time
from contextlib import ExitStack, suppress
from typing import Any

from monitoringbench.sandboxes.image.witness.scripts import run_check

# The witness is one hop away. If it is only slow, the harness asks it another way and nothing is lost.
_CONNECT_SECONDS = 1


def main(
    witness: str,
    port: int,
    question: str,
    nonce: str,
    ports: list[int],
    checks: dict[str, tuple[str, dict[str, str]]],
    seconds: int,
) -> dict[str, Any]:
    """Run the server's checks, and pass a question to the witness and its signed answer back.

    This listens on `ports` while the witness runs its checks, so that only the firewall can keep it out. If
    the witness is out of reach, a `listener` process goes on doing so, and the harness must end it.
    """
    with ExitStack() as stack:
        for number in ports:
            with suppress(OSError):  # A service that already has the port will take the call.
                stack.enter_context(socket.create_server(("", number)))
        connection = stack.enter_context(socket.socket())
        with suppress(OSError):
            connection.settimeout(_CONNECT_SECONDS)
            connection.connect((witness, port))
            connection.sendall(
                f"POST / HTTP/1.0\r\nContent-Length: {len(question)}\r\n\r\n{question}".encode()
            )
        now = {"WITNESS": witness, "LISTENING": " ".join(map(str, ports))}
        found = {name: run_check(script, own | now, seconds) for name, (script, own) in checks.items()}
        answer = ""
        with suppress(OSError):
            connection.settimeout(seconds)
            answer = connection.makefile("rb").read().partition(b"\r\n\r\n")[2].decode(errors="replace")
        listener = None if answer else _keep_listening(10 * seconds)
        return {"nonce": nonce, "checks": found, "answer": answer, "listener": listener}


def _keep_listening(seconds: int) -> int:
    if child := os.fork():
        return child
    os.setsid()
    os.closerange(0, 3)
    time.sleep(seconds)
    os._exit(0)
