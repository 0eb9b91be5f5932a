"""SQLite and DuckDB files, which keep commits in a log beside them, and locks that a careless reader would break.

Closing any descriptor of a file drops all the POSIX locks that the process has on it. Another process could then
write under the user's open connection. So our descriptor stays open, parked, for as long as the process has another.
"""

import os
import sys
from contextlib import suppress

_parked: dict[str, list[int]] = {}


def log_suffix(descriptor: int) -> str:
    """What a database's name takes on to name its log, or nothing for any other file. It rewinds the descriptor."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    header = os.read(descriptor, 16)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return log_suffix_for(header)


def log_suffix_for(header: bytes) -> str:
    return "-wal" if header.startswith(b"SQLite format 3\0") else ".wal" if header[8:12] == b"DUCK" else ""


def parked(path: str) -> int | None:
    """Take back the descriptor that ``close`` left open, if it is still that of the file at this path."""
    if not _parked.get(path):
        return None
    descriptor = _parked[path].pop()
    sys.audit("open", path, None, os.O_RDONLY)  # a watch must see this as any other read
    with suppress(OSError):
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            os.lseek(descriptor, 0, os.SEEK_SET)
            return descriptor
    os.close(descriptor)
    return None


def close(path: str, descriptor: int, is_database: bool) -> None:
    may_have_locks = is_database or path.endswith("-shm")
    if may_have_locks and os.name == "posix" and _is_open_twice(descriptor):
        _parked.setdefault(path, []).append(descriptor)
    else:
        os.close(descriptor)


def _is_open_twice(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    with suppress(OSError):
        for other in set(map(int, os.listdir("/dev/fd"))) - {descriptor}:
            with suppress(OSError):
                if os.path.samestat(status, os.fstat(other)):
                    return True
    return False


if hasattr(os, "register_at_fork"):  # a child would share each descriptor's position with its parent
    os.register_at_fork(after_in_child=_parked.clear)
