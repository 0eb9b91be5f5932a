"""Reading a stored snapshot: its items in order, or shard by shard."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError, TransformError, UnhashableError
from oncemap.adapters.memo.packing import Unpacker
from oncemap.cache import entries
from oncemap.cache.cache import mode
from oncemap.cache.frame import Frame
from oncemap.cache.rows import Positions, as_arrow
from oncemap.cache.store.store import SHARD_BYTES, Ref
from oncemap.fingerprint import key

_STEP = 1024


def packed_items(frame: Frame) -> Iterator[bytes]:
    frame.store.hold(frame, frame.refs)
    for table in frame.tables(min(frame.block, _STEP)):
        yield from table.column(0).to_pylist()


def items(frame: Frame) -> Iterator[Any]:
    return map(Unpacker().loads, packed_items(frame))


class Shard:
    """Some of a snapshot's items, in the source's order."""

    def __init__(self, frame: Frame, positions: Positions) -> None:
        self._frame, self._positions = frame, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Any]:
        loads = Unpacker().loads
        step = max(1, min(self._frame.block // 16, _STEP))  # many shards may be open at once
        for start in range(0, len(self), step):
            yield from map(loads, self._frame.gather(self._positions[start : start + step]).column(0).to_pylist())


def shards(frame: Frame, name: str, shard_func: Callable[[Any], Any] | None) -> list[Shard]:
    """In the order of their numbers. Without ``shard_func``, a shard is a run of items of a fixed size in bytes."""
    frame.store.hold(frame, frame.refs)
    numbers = _by_size(frame) if shard_func is None else _by_function(frame, name, shard_func)
    order = np.argsort(numbers, kind="stable")
    cuts = np.flatnonzero(np.diff(numbers[order])) + 1
    return [Shard(frame, positions) for positions in np.split(order, cuts) if len(positions)]


def _by_size(frame: Frame) -> Positions:
    import pyarrow.compute as pc

    sizes = [pc.binary_length(table.column(0)).to_numpy() for table in frame.tables()]
    ends: Positions = np.cumsum(np.concatenate([np.empty(0, np.int64), *sizes]))
    return ends // SHARD_BYTES


def _by_function(frame: Frame, name: str, shard_func: Callable[[Any], Any]) -> Positions:
    """The numbers are kept apart from the items, so that a new ``shard_func`` does not run the source again."""
    store = frame.store
    try:
        entry = digest_of("shards", frame.digest, str(key(shard_func)))
    except UnhashableError:
        return _numbers(frame, name, shard_func)
    with suppress(CacheError):
        if mode() in ("on", "readonly") and (record := entries.recall(store, entry)):
            return np.asarray(store.get(Ref(*record["objects"][0])).column(0).to_numpy())
    numbers = _numbers(frame, name, shard_func)
    with suppress(CacheError):
        entries.remember(
            store, entry, "snapshot", f"{name} (shards)", None, [store.put(pa.table([as_arrow(numbers)], ["shard"]))]
        )
    return numbers


def _numbers(frame: Frame, name: str, shard_func: Callable[[Any], Any]) -> Positions:
    numbers = np.empty(frame.length, np.int64)
    for place, item in enumerate(items(frame)):
        number = shard_func(item)
        try:
            numbers[place] = operator.index(number)
        except (TypeError, OverflowError):
            raise TransformError(
                f"shard_func gave {number!r} for item {place} of {name}, but must give a 64-bit whole number."
            ) from None
    return numbers
