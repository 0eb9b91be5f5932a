"""Changes to a record, as lines that are added to a file beside it. That costs a tenth of writing the record again."""

import os
from contextlib import suppress
from typing import NamedTuple

from oncemap._errors import CacheError
from oncemap.cache.store.files import BINARY, LocalFiles
from oncemap.cache.store.store import Record, Store, sealed, unsealed

FULL_BYTES = 96 * 2**10
_APPENDING = os.O_WRONLY | os.O_APPEND | os.O_CREAT | BINARY


class Added(NamedTuple):
    start: int  # in the journal
    line: bytes


class Journal:
    """Only a local folder has them. Each line is sealed as a record is, so one that is torn is passed over."""

    def __init__(self, store: Store, folder: str, digest: str) -> None:
        self._files, self._name = store.files, f"{folder}/{digest}.jsonl"

    def add(self, change: Record) -> Added | None:
        """None if it could not be added."""
        if not isinstance(self._files, LocalFiles):
            return None
        line = sealed(self._name, change)
        try:
            descriptor = os.open(self._files.path(self._name), _APPENDING, 0o666)
            try:
                written, size = os.write(descriptor, line), os.lseek(descriptor, 0, os.SEEK_CUR)
            finally:
                os.close(descriptor)
        except OSError:
            return None
        if size == written:
            self._files.ledger.add(FULL_BYTES)  # once, for all that it may grow to
        return Added(size - written, line) if written == len(line) else None

    def size(self) -> int:
        return 0 if self._files.remote else self._files.size(self._name) or 0

    def read(self) -> bytes:
        """Its whole lines. Another may be on its way."""
        text = b"" if self._files.remote else self._files.read(self._name) or b""
        return text[: text.rfind(b"\n") + 1]

    def take(self) -> bytes:
        """Read and remove it. Of several processes that try, one gets the lines."""
        if not isinstance(self._files, LocalFiles):
            if text := self.read():
                self._files.delete(self._name)
            return text
        aside = f"tmp/{os.urandom(16).hex()}"
        try:
            if not self.size():
                return b""
            self._files.move(self._name, aside)
        except CacheError:
            return b""
        try:
            return self._files.read(aside) or b""
        finally:
            with suppress(CacheError):
                self._files.delete(aside)

    def changes(self, text: bytes) -> list[Record]:
        return [change for line in text.splitlines(keepends=True) if (change := unsealed(self._name, line))]
