"""Answers each line of standard input, a call of a guest program, with a line of standard output."""

import ctypes
import json
import os
import sys
from contextlib import suppress

_PR_SET_DUMPABLE = 4


def main(package: str) -> None:
    # Now only a process with CAP_SYS_PTRACE, which the container lacks, can reach our memory or our pipes.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    for line in sys.stdin.buffer:
        program, arguments = json.loads(line)
        try:
            answer = {"result": sys.modules[f"{package}.{program}"].main(**arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # An earlier probe's listener.
