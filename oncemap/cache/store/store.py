"""Immutable objects, and small JSON records that point at them. Objects are written first and records last."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from oncemap._digests import compact_json
from oncemap._errors import CacheError
from oncemap.cache.store import root
from oncemap.cache.store.batches import Batches, batch_rows
from oncemap.cache.store.files import Files, LocalFiles, failing
from oncemap.cache.store.holds import leases
from oncemap.cache.store.objects import encode, open_tables
from oncemap.inputs.place import MISSING
from oncemap.table import Positions, has_column

Record = dict[str, Any]
SHARD_BYTES = 64 * 2**20
_FETCHES = 8
_DIGEST = re.compile("[0-9a-f]{32}")
_BODY_START = len('{"digest":"","record":') + 32
_decode = json.JSONDecoder().raw_decode


class Ref(NamedTuple):
    """An object."""

    digest: str
    size: int
    rows: int


def checked(digest: str) -> str:
    """Names come from records, and a record must not be able to point outside the cache."""
    if not isinstance(digest, str) or not _DIGEST.fullmatch(digest):
        raise CacheError(f"the cache names {digest!r}, which is not a digest. Run `oncemap verify` on it.")
    return digest


def object_name(digest: str) -> str:
    return f"objects/{checked(digest)[:2]}/{digest}.arrow"


def _sealed(name: str, body: bytes) -> bytes:
    return b'{"digest":"%s","record":%s}\n' % (xxh3_128_hexdigest(name.encode() + body).encode(), body)


def sealed(name: str, record: Record) -> bytes:
    return _sealed(name, compact_json(record).encode())


def unsealed(name: str, data: bytes) -> Record | None:
    """The record in a file's bytes, unless they are damaged or belong under another name."""
    body = data[_BODY_START:-2]
    return _decode(body.decode())[0] if body and data == _sealed(name, body) else None


class Records:
    """The sealed records in one of a store's folders, each named by a digest."""

    def __init__(self, store: "Store", folder: str) -> None:
        self._store, self._folder, self.url = store, folder, store.files.url

    def _name(self, digest: str) -> str:
        return f"{self._folder}/{checked(digest)}.json"

    def read(self, digest: str) -> Record | None:
        """A record, or None if it is missing or damaged."""
        data = self._store.files.read(name := self._name(digest))
        return unsealed(name, data) if data else None

    def read_bytes(self, digest: str) -> bytes:
        return self._store.files.read(self._name(digest)) or b""

    def parse(self, digest: str, data: bytes) -> Record | None:
        return unsealed(self._name(digest), data)

    def write(self, digest: str, record: Record) -> None:
        name = self._name(digest)
        self._store.mark()
        self._store.files.write(name, [sealed(name, record)])

    def touch(self, digest: str) -> None:
        self._store.files.touch(self._name(digest))

    def delete(self, digest: str) -> None:
        self._store.files.delete(self._name(digest))

    def digests(self) -> list[str]:
        names = (info.name for info in self._store.files.list(self._folder))
        return [name[:32] for name in names if re.fullmatch(r"[0-9a-f]{32}\.json", name)]


class _Folder:
    """Declares a folder of records. They are made on each use, since a Store that they held would never let go."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, store: "Store", owner: type) -> Records:
        return Records(store, self._name)


class Store:
    """Each operation opens its own. It holds the objects that pass through it, until a handle takes them over."""

    entries, manifests, keys, runs, stamps, pins = _Folder(), _Folder(), _Folder(), _Folder(), _Folder(), _Folder()
    accepted, recent = _Folder(), _Folder()

    def __init__(self, files: Files, compression: str | None = None, unmarked: bool = False) -> None:
        self.files, self.compression = files, compression
        self.unmarked = unmarked  # whether the first write must mark the root as a cache
        self._passing: dict[str, object] = {}
        self._has_held = False

    def __reduce__(self) -> tuple[object, ...]:
        return Store, (self.files, self.compression, self.unmarked)

    def mark(self) -> None:
        if self.unmarked:
            self.unmarked = False
            with suppress(CacheError):  # the write that follows says what is wrong, and the next run tries again
                root.mark(self.files)

    def put(self, table: pa.Table) -> Ref:
        """Store a table as one object. Nothing is written if it is there already."""
        return self._put_table(table, None)

    def put_shard(self, table: pa.Table) -> Ref:
        """The same for rows that may be read a few at a time. Release 0.1.0 takes any other object for one batch."""
        return self._put_table(table, batch_rows(table)) if self.compression else self.put(table)

    def _put_table(self, table: pa.Table, rows_in_batch: int | None) -> Ref:
        digest, size, parts = encode(table, self.compression, rows_in_batch)
        ref = Ref(digest, size, len(table))
        self._put(ref, parts)
        return ref

    def copy(self, ref: Ref, source: "Store") -> None:
        """Bring an object from another store."""
        self._keep([ref.digest])
        if not self.has([ref]):
            source.get(ref)
            path = source.files.path(object_name(ref.digest))
            with failing("read", path), pa.memory_map(os.fsencode(path)) as file:
                self._put(ref, [file.read_buffer()])

    def _put(self, ref: Ref, parts: list[Any]) -> None:
        name = object_name(ref.digest)
        self.mark()
        self._keep([ref.digest])
        if not self.files.remote and self.open(name, ref.digest) is not None:
            self.files.touch(name)  # clean-up spares what is recent, even where it sees no holds
            return
        self.files.write(name, parts)
        with suppress(OSError):
            open_tables.trust(self.files.path(name))

    def get(self, ref: Ref) -> pa.Table:
        table = self.open(object_name(ref.digest), ref.digest)
        if table is None:
            raise CacheError(
                f"object {ref.digest} in the cache at {self.files.url} is missing, or was damaged and is now set aside."
                "\n  Run the same code again: only that part is recomputed."
            )
        return table

    def get_slice(self, ref: Ref, start: int, stop: int, wanted: pa.Schema | None = None) -> pa.Table:
        """Some rows. A slice takes time for each column, so those that are not ``wanted`` may be left out."""
        found, length = self._get_lazily(ref), stop - start
        if isinstance(found, Batches):
            found, rows = self.get_around(ref, np.arange(start, stop))
            start = int(rows[0])
        if wanted is not None and len(wanted) < found.num_columns:
            found = found.select([name for name in wanted.names if has_column(found.schema, name)] or [0])
        return found.slice(start, length)

    def get_around(self, ref: Ref, rows: Positions) -> tuple[pa.Table, Positions]:
        """A part of an object that has some rows, or all of it, and the rows' places there."""
        found = self._get_lazily(ref)
        if isinstance(found, Batches):
            return found.around(rows) or (self.get(ref), rows)
        return found, rows

    def _get_lazily(self, ref: Ref) -> pa.Table | Batches:
        leases.resume()
        with suppress(OSError):  # `get` deals with whatever is wrong
            if (found := open_tables.open_lazily(self.files.path(object_name(ref.digest)), ref.digest)) is not None:
                return found
        return self.get(ref)

    def path(self, ref: Ref) -> str:
        """A checked local file that holds the object as an Arrow IPC stream, for as long as this Store lives."""
        if self.files.remote:
            self.hold_names(self, [f"{checked(ref.digest)}.arrow"])  # the local tier spares this copy
        self.get(ref)
        return self.files.path(object_name(ref.digest))

    def open(self, name: str, digest: str) -> pa.Table | None:
        """The table in an immutable file, or None if it is missing or damaged. A damaged file is removed."""
        leases.resume()
        fetched_again = False
        for _ in range(_FETCHES):
            path = self.files.path(name)
            try:
                if (table := open_tables.open(path, digest)) is not None:
                    return table
            except MISSING:
                if self.files.remote and self.files.size(name) is not None:
                    continue  # another process has just trimmed the local tier
                self.files.reject(name, "missing")
                return None
            except OSError:
                with failing("read", path):
                    raise
            open_tables.close(path)
            if fetched_again or not self.files.remote:
                self.files.reject(name, "damaged")
                return None
            self.files.reject(name, "copy")
            fetched_again = True
        raise CacheError(f"the local copy of {name} in {self.files.folder} keeps being removed. Raise local_max_size.")

    def close(self, names: Iterable[str]) -> None:
        """Unmap some files that are done with, which would otherwise count as this process's memory."""
        files = LocalFiles(self.files.folder) if self.files.remote else self.files  # or `path` would fetch them
        for name in names:
            open_tables.close(files.path(name))

    def has(self, refs: Iterable[Ref]) -> bool:
        """Whether all these objects are there, at their full size. It reads no data. Hold them first."""
        return self.files.has({object_name(ref.digest): ref.size for ref in refs})

    def leave_token(self, token: str) -> None:
        """An empty file, by which another process can tell that it reaches this very cache."""
        self.files.write(f"tmp/{checked(token)}", [b""])

    def sees_token(self, token: str) -> bool:
        with suppress(CacheError):
            return self.files.size(f"tmp/{token}") is not None
        return False

    def remove_token(self, token: str) -> None:
        with suppress(CacheError):
            self.files.delete(f"tmp/{token}")

    def hold(self, owner: object, refs: Iterable[Ref]) -> None:
        """Keep clean-up away from these objects for as long as ``owner`` lives. Best effort."""
        digests = [ref.digest for ref in refs]
        self._keep(digests)  # the owner may be gone a moment before the handle on its work is made
        self.hold_names(owner, digests)

    def hand_over(self, handle: object, refs: Iterable[Ref]) -> None:
        """Hold these objects for as long as ``handle`` lives, and no longer for as long as this Store does."""
        self.hold_names(handle, digests := [ref.digest for ref in refs])
        leases.release(self.files.folder, [digest for digest in digests if self._passing.pop(digest, None)])

    def hold_names(self, owner: object, names: list[str]) -> None:
        """Hold by digest, manifests as well as objects, for just as long as ``owner`` lives."""
        if names:
            leases.release_with(self.files.folder, owner, names)
            self._take(names)

    def _keep(self, digests: list[str]) -> None:
        if not self._has_held:  # many a hit holds nothing
            self._has_held = True
            leases.release_with(self.files.folder, self, self._passing)
        mine = object()  # of two threads that add one digest, only one counts it
        if new := [digest for digest in set(digests) if self._passing.setdefault(digest, mine) is mine]:
            self._take(new)

    def _take(self, names: list[str]) -> None:
        if self.files.remote:  # a hit may come before anything has made the local tier
            with suppress(OSError):
                self.files.make_folder()
        leases.take(self.files.folder, names)
