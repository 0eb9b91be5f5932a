"""A snapshot's items as the rows of a Dataset. They are converted once, when that is first asked for."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap.adapters import memory
from oncemap.adapters.media import MediaCodec
from oncemap.adapters.memo.packing import Unpacker
from oncemap.cache import entries
from oncemap.cache.cache import Cache
from oncemap.cache.dataset import Dataset
from oncemap.cache.frame import Frame
from oncemap.cache.ingest import ingest


def as_dataset(cache: Cache, name: str, packed: Frame) -> Dataset:
    store, entry = packed.store, digest_of("rows", packed.digest)
    record = entries.recall(store, entry)
    if record and (frame := entries.stored_frame(store, record["dataset"])):
        return Dataset(cache, frame, MediaCodec())
    store.hold(packed, packed.refs)
    result = Dataset(cache, frame := ingest(store, _tables(name, packed), name), MediaCodec())
    entries.remember(store, entry, "snapshot", f"{name} (rows)", frame)
    cache._written()
    return result


def _tables(name: str, packed: Frame) -> Iterator[pa.Table]:
    loads, start = Unpacker().loads, 0
    for table in packed.tables():
        try:
            yield from memory.tables([_row(loads(data)) for data in table.column(0).to_pylist()])
        except InputError as error:
            raise InputError(f"{name} does not make a table, counting from item {start}: {error}") from None
        start += len(table)


def _row(item: Any) -> Any:
    if isinstance(item, tuple):
        return dict(zip(getattr(item, "_fields", map(str, range(len(item)))), item, strict=True))
    return item if isinstance(item, dict) else {"item": item}
