"""The files used by processes that a call forks, as a pool or a DataLoader does. They list them in a spool."""

import json
import os
import tempfile
from collections.abc import Iterator

from oncemap.inputs.input import Aspect


class Spool:
    def __init__(self) -> None:
        self._parent, self._taken = os.getpid(), 0
        self._file = tempfile.TemporaryFile("ab+", buffering=0)  # noqa: SIM115  (it is closed with its watch)

    def add(self, aspect: Aspect, path: str) -> None:
        if os.getpid() != self._parent:
            self._file.write(json.dumps([aspect, path]).encode() + b"\n")

    def take(self) -> Iterator[tuple[Aspect, str]]:
        """The uses that have been listed since this was last asked."""
        size = os.fstat(self._file.fileno()).st_size
        lines = os.pread(self._file.fileno(), size - self._taken, self._taken).rpartition(b"\n")[0]
        self._taken += len(lines) + bool(lines)
        return map(json.loads, dict.fromkeys(lines.splitlines()))

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
