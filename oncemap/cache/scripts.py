"""Which run of a script this process is part of, so that the history can list that run's stages."""

import os
import sys
import time
from functools import cache

from oncemap._digests import digest_of
from oncemap.inputs.watch import listeners

_START_TIME = 19  # its place in a process's `stat`, after the name
_DIGITS = 10


@cache
def current() -> str:
    """A forked process inherits it. On Linux, so does a worker that ``multiprocessing`` or joblib started."""
    processes = sys.modules.get("multiprocessing.process")
    parent = processes.parent_process() if processes else None
    pid = parent.pid if parent else os.getpid()
    return digest_of(pid, _start_of(pid))[:_DIGITS]


def _start_of(pid: int) -> object:
    """A pid alone will not do, since a container gives each of its runs the same one."""
    try:
        with listeners.reporting_to(()), open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[_START_TIME])
    except (OSError, ValueError, IndexError):
        return time.time()
