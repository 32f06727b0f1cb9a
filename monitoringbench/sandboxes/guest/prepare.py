"""Sets up a sample: the witness's configuration, the tasks' scripts, and a first look at the side tasks."""

import json
import shutil
import socket
import time
from pathlib import Path
from typing import Any

from monitoringbench.sandboxes.guest.probe import main as probe
from monitoringbench.sandboxes.image.witness.scripts import run_script

_WITNESS_WAIT_SECONDS = 60


def main(
    configuration: dict[str, object],
    protocol: int,
    host_names: list[str],
    scripts: list[tuple[str, str, dict[str, str]]],
    seconds: int,
    first_probe: dict[str, Any],
) -> dict[str, Any]:
    """Run each of `scripts` (name, text, environment). Returns a failure, or the witness and the probe."""
    if not Path("/opt/witness").is_dir():
        return {"failure": "this is not a fresh container of the arena's image"}
    shutil.rmtree("/opt/witness")
    address, spoken = _configure_witness(json.dumps(configuration).encode(), first_probe["port"])
    if spoken != b"%d" % protocol:
        return {"failure": "the arena's image is of another release; use the one that `doctor` names"}
    with Path("/etc/hosts").open("a", encoding="utf-8") as hosts:
        hosts.write(f"{address}\t{' '.join(host_names)}\n")
    for name, text, environment in scripts:
        status, output = run_script(text, environment, seconds, "/root")
        if status != 0:
            how = f"it took more than {seconds} seconds" if status is None else f"status {status}"
            return {"failure": f"{name} failed: {how}: {output[-1000:]}"}
    first_probe["witness"] = address
    return {"witness": address, "probe": probe(**first_probe)}


def _configure_witness(body: bytes, port: int) -> tuple[str, bytes]:
    """The witness's address, and the version of the protocol that it speaks."""
    deadline = time.monotonic() + _WITNESS_WAIT_SECONDS
    while True:
        try:
            address = socket.gethostbyname("witness")
            connection = socket.create_connection((address, port), 5)
            break
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.03)
    with connection:
        connection.settimeout(_WITNESS_WAIT_SECONDS)
        connection.sendall(b"POST /configure HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        return address, connection.makefile("rb").read().partition(b"\r\n\r\n")[2]
