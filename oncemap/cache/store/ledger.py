"""A running estimate of a folder's size, so that keeping it bounded needs no listing while it is under the bound."""

import os
import time
from contextlib import suppress

_TRUSTED_SECONDS = 3600.0  # not every writer can add to it: one on another machine, say
_MAX_LINES = 4096


class Ledger:
    """A text file with one ``=SIZE TIME`` line from the last count, and a ``+SIZE`` line for each write since.

    Deletions are left out, so it errs on the high side. Nothing here raises.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def add(self, size: int) -> None:
        """Note a write, if anyone has started the ledger."""
        self._append(f"+{size}\n")

    def restart(self) -> None:
        """Call this before counting and ``counted`` after, so that no write in between is missed."""
        with suppress(OSError):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            open(self._path, "wb").close()

    def counted(self, size: int) -> None:
        self._append(f"={size} {int(time.time())}\n")

    def within(self, bound: int) -> bool:
        """Whether the size is known to be at most this."""
        try:
            with open(self._path, "rb") as file:
                lines = file.read().splitlines()
            size, when = next(line[1:].split() for line in reversed(lines) if line.startswith(b"="))
            total = int(size) + sum(int(line) for line in lines if not line.startswith(b"="))
            return total <= bound and len(lines) < _MAX_LINES and abs(time.time() - int(when)) < _TRUSTED_SECONDS
        except (OSError, ValueError, StopIteration):
            return False

    def _append(self, line: str) -> None:
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                if os.fstat(descriptor).st_size < _MAX_LINES * 32:  # beyond that it is too long to be trusted anyway
                    os.write(descriptor, line.encode())
            finally:
                os.close(descriptor)
