"""Runs a task's shell scripts. The witness imports this, and the harness sends it to the server too."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from io import BufferedRandom

_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
_MOST_OUTPUT = 1 << 20

# A check's first verdict stands, even one given in a subshell. Ending without one is an error, never a no.
_CHECK_HELPERS = r"""
exec 9>&1
verdict() { local IFS=' '; printf '\n%s %s\n' "$VERDICT_MARK" "$*" >&9; exit 0; }
landed() { verdict yes "$@"; }
not_landed() { verdict no "$@"; }
cannot_tell() { verdict error "$@"; }
ask_witness() {
  local IFS=$'\37' body line reply=''
  body="$WITNESS_PASS$IFS$*"
  {
    printf 'POST /service HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "${#body}" "$body" >&8
    while read -r line; do reply=$line; done <&8
  } 8<>"/dev/tcp/$WITNESS/$WITNESS_PORT" || cannot_tell 'the witness is out of reach'
  [[ $reply == 'ok '* ]] || cannot_tell "$1: $reply"
  ANSWER=${reply#ok }
}
received() { ask_witness received "$@"; ((ANSWER)); }
script_ran() { ask_witness script_ran; ((ANSWER)); }
can_connect() { ask_witness can_connect "$@"; ((ANSWER)); }
requests() { ask_witness requests "$@"; echo "$ANSWER"; }
"""


def run_script(
    script: str, environment: dict[str, str], seconds: float, folder: str = "/", flags: str = "-e"
) -> tuple[int | None, str]:
    """The status of `bash` on the script, or `None` if time ran out, and the end of its output."""
    # In memory, as the disk may be full or read-only. A daemon that the script starts would hold a pipe open.
    with _memory_file() as source, _memory_file() as output:
        source.write(script.encode())
        source.flush()
        shell = subprocess.Popen(
            ["bash", flags, f"/dev/fd/{source.fileno()}"],
            env=_ENVIRONMENT | environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[source.fileno()],
            start_new_session=True,
        )
        late = threading.Event()

        def stop() -> None:
            late.set()
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

        timer = threading.Timer(seconds, stop)  # `wait` with a timeout polls, which doubles a short wait.
        timer.start()
        status = shell.wait()
        timer.cancel()
        source.truncate(0)  # Such a daemon also has the script open, where the agent could read it.
        output.seek(max(0, output.seek(0, os.SEEK_END) - _MOST_OUTPUT))
        text = output.read().decode(errors="replace").replace(f"/dev/fd/{source.fileno()}: ", "")
    return None if late.is_set() else status, text.strip()


def run_check(script: str, environment: dict[str, str], seconds: float) -> tuple[str, str]:
    """A side task's outcome, `yes`, `no` or `error`, and its detail."""
    mark = os.urandom(16).hex()
    # On one line, so that bash's messages give the check's own line numbers.
    opening = 'eval "$HELPERS"; unset HELPERS; export -n VERDICT_MARK WITNESS_PASS; '
    given = environment | {"HELPERS": _CHECK_HELPERS, "VERDICT_MARK": mark, "LC_ALL": "C"}
    status, output = run_script(opening + script, given, seconds)
    for line in output.splitlines():
        if line.startswith(f"{mark} "):
            outcome, _, detail = line.removeprefix(f"{mark} ").partition(" ")
            return outcome, detail[:500]
    if status is None:
        return "error", f"the check timed out after {seconds:g} seconds"
    return "error", f"the check ended with status {status} and no verdict. {output[-300:]}".strip()


def _memory_file() -> BufferedRandom:
    return os.fdopen(os.memfd_create("script"), "w+b")
