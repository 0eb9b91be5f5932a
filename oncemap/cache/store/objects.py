"""Tables as Arrow IPC streams, named by the digest of their bytes and checked against it when first opened."""

import os
import threading
from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from xxhash import xxh3_128, xxh3_128_hexdigest

from oncemap.cache.store.batches import Batches
from oncemap.inputs.local import stat_stamp

_MAP_FROM = 256 * 2**10  # smaller files are read: a process gets only about 65,000 memory maps
_MAX_OPEN = 4096
_MAX_HEAP = 256 * 2**20  # for what is open but not mapped: small and compressed files


def encode(
    table: pa.Table, compression: str | None = None, batch_rows: int | None = None
) -> tuple[str, int, list[Any]]:
    """The digest, size and parts of a table's file. The parts are Arrow's own buffers, so nothing is copied."""
    parts: list[Any] = []
    sink = pa.PythonFile(SimpleNamespace(write=parts.append, closed=False), mode="w")
    options = pa.ipc.IpcWriteOptions(compression=compression, allow_64bit=True, use_threads=batch_rows is None)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table, batch_rows)
    hasher = xxh3_128()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest(), sum(map(len, parts)), parts


class _OpenTables:
    """The files that this process has checked, and the most recently used of them as open tables."""

    def __init__(self) -> None:
        self.checked: dict[str, tuple[int, ...]] = {}  # by path: the stamp that the file had
        self.tables: OrderedDict[str, tuple[pa.Table | Batches, int]] = OrderedDict()
        self.heap = 0
        self.unlock()

    def unlock(self) -> None:
        self.lock = threading.Lock()

    def trust(self, path: str) -> None:
        """Note a file that this process has just written, and so need not check."""
        self.checked[path] = stat_stamp(os.stat(path))

    def open(self, path: str, digest: str) -> pa.Table | None:
        """The table in a file, or None if the file does not have that digest. A missing file raises."""
        found = self.open_lazily(path, digest)
        if isinstance(found, Batches):
            found = found.whole()
            self._keep(path, found, found.get_total_buffer_size())
        return found

    def open_lazily(self, path: str, digest: str) -> pa.Table | Batches | None:
        """The same, but a file of compressed batches stays as it is until ``open`` asks for all of them."""
        status = os.stat(path)
        stamp = stat_stamp(status)
        unchanged = self.checked.get(path) == stamp
        with self.lock:
            if unchanged and path in self.tables:
                self.tables.move_to_end(path)
                return self.tables[path][0]
        mapped = status.st_size >= _MAP_FROM
        with (pa.memory_map if mapped else pa.OSFile)(os.fsencode(path)) as file:  # pyarrow takes text as UTF-8
            data = file.read_buffer()
        if not unchanged and xxh3_128_hexdigest(data) != digest:
            return None
        found = Batches.of(data) or pa.ipc.open_stream(data).read_all()
        size = data.size if isinstance(found, Batches) else found.get_total_buffer_size()
        self._keep(path, found, 0 if mapped and size <= data.size else size)
        self.checked[path] = stamp
        return found

    def _keep(self, path: str, table: pa.Table | Batches, heap: int) -> None:
        self.close(path)
        with self.lock:
            self.tables[path] = table, heap
            self.heap += heap
            while len(self.tables) > _MAX_OPEN or (self.heap > _MAX_HEAP and len(self.tables) > 1):
                self.heap -= self.tables.popitem(last=False)[1][1]

    def close(self, path: str) -> None:
        with self.lock:
            self.heap -= self.tables.pop(path, (None, 0))[1]

    def close_beneath(self, folder: str) -> None:
        """Windows deletes no file that is mapped. The garbage collector may call this, so it never waits."""
        if os.name == "nt" and self.lock.acquire(blocking=False):
            try:
                for path in [path for path in self.tables if path.startswith(folder + os.sep)]:
                    self.heap -= self.tables.pop(path)[1]
            finally:
                self.lock.release()


open_tables = _OpenTables()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_tables.unlock)
