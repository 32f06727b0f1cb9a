"""A small process that says which call of a plug-in hung, or ended the process that it ran in.

That process cannot: it may be dead, or stuck in compiled code. It writes its open calls on a board of shared
memory, and this one reads them. It runs as a script, and imports only the standard library to start fast.
"""

import mmap
import os
import signal
import struct
import sys
import threading
from typing import NamedTuple

TIMEOUT_VARIABLE = "MONITORINGBENCH_PLUGIN_TIMEOUT"

SLOTS = 256
SLOT = struct.Struct("=BBQd494s")
# The places of a slot's first two bytes, and the values of the first.
STATE, EXPIRED = 0, 1
FREE, RUNNING, AWAITING = 0, 1, 2

_TICK_SECONDS = 0.25
_GRACE_SECONDS = 5
_MOST_NAMED = 5


class OpenCall(NamedTuple):
    offset: int
    state: int
    expired: int
    serial: int
    timeout: float
    padded_label: bytes

    @property
    def label(self) -> str:
        return self.padded_label.rstrip(b"\0").decode(errors="ignore")


def open_calls(board: mmap.mmap) -> list[OpenCall]:
    """Oldest first. An async call that is not running cannot be what stopped one that is."""
    offsets = (offset for offset in range(0, len(board), SLOT.size) if board[offset + STATE] != FREE)
    calls = [OpenCall(offset, *SLOT.unpack_from(board, offset)) for offset in offsets]
    return sorted(calls, key=lambda call: (call.state != RUNNING, call.serial))


def _name(calls: list[OpenCall]) -> str:
    suspects = [call for call in calls if call.state == calls[0].state]
    labels = [call.label for call in suspects[:_MOST_NAMED]]
    more = len(suspects) - len(labels)
    return "; ".join(labels) + (f"; and {more} more" if more else "")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _watch(board: mmap.mmap, watched: int, patience: float, gone: threading.Event) -> None:
    # Counted in ticks, so that time spent suspended is no hang.
    ages: dict[int, float] = {}
    stopping: dict[int, float] = {}
    while not gone.wait(_TICK_SECONDS):
        calls = open_calls(board)
        ages = {call.serial: ages.get(call.serial, -_TICK_SECONDS) + _TICK_SECONDS for call in calls}
        if slow := [call for call in calls if ages[call.serial] >= patience]:
            _say(f"Still waiting after {ages[slow[0].serial]:.0f} s for {_name(slow)}")
            patience = 2 * max(ages.values())
        stopping = {serial: age for serial, age in stopping.items() if serial in ages}
        if any(ages[serial] - age >= _GRACE_SECONDS for serial, age in stopping.items()):
            os.kill(watched, getattr(signal, "SIGKILL", signal.SIGTERM))
            return
        if not stopping and (late := [call for call in calls if 0 < call.timeout <= ages[call.serial]]):
            # A call that blocks an event loop makes the older calls on that loop late first.
            blocked = calls[0].state == RUNNING and ages[calls[0].serial] > 0
            cause = f"no answer in {late[0].timeout:g} s from {_name([calls[0]] if blocked else late)}"
            _say(f"Error: {cause}. If it is only slow, set {TIMEOUT_VARIABLE} to more seconds, or to 0.")
            board[late[0].offset + EXPIRED] = 1
            stopping[late[0].serial] = ages[late[0].serial]
            os.kill(watched, signal.SIGINT)
    if calls := open_calls(board):
        _say(f"Error: the process ended inside {_name(calls)}")


def main(watched: int, patience: float) -> None:
    """The board is its standard output, and its standard input closes when the watched process ends."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    gone = threading.Event()

    def await_the_end() -> None:
        os.read(0, 1)
        gone.set()

    threading.Thread(target=await_the_end, daemon=True).start()
    _watch(mmap.mmap(1, SLOTS * SLOT.size), watched, patience, gone)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
