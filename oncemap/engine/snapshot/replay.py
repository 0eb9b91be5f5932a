"""Reading a stored snapshot: its items in order, shard by shard, or as the rows of a table."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError, InputError, TransformError, UnhashableError
from oncemap.cache import SHARD_BYTES, Home, Manifest, Ref, entries, get_positions, schema_to_text
from oncemap.engine.conversion import Conversion
from oncemap.engine.packing.packer import Unpacker
from oncemap.engine.step import Step
from oncemap.fingerprint import key
from oncemap.table import Positions, as_arrow, from_rows, groups

# Arrow files have two codecs. TensorFlow's names stand for the nearest: the small one and the quick one.
_CODECS = {"zstd": "zstd", "lz4": "lz4", "gzip": "zstd", "snappy": "lz4", "none": None}
_STEP = 1024


class Settings(NamedTuple):
    """How a snapshot is stored and read back. None of this is in its key."""

    home: Home
    shard_func: Callable[..., Any] | None
    reader_func: Callable[[Any], Iterable[Any]] | None

    @classmethod
    def checked(cls, home: Home, shard_func: Any, reader_func: Any, compression: str | None) -> "Settings":
        if (codec := str(compression).lower()) not in (*_CODECS, "auto"):
            raise InputError(f"compression is {compression!r}, but must be one of: auto, {', '.join(_CODECS)}.")
        for name, function in (("shard_func", shard_func), ("reader_func", reader_func)):
            if function is not None and not callable(function):
                raise InputError(f"{name} is {function!r}, but must be a function.")
        return cls(home._replace(compression=_CODECS.get(codec, home.compression)), shard_func, reader_func)


def packed_items(manifest: Manifest) -> Iterator[bytes]:
    for table in manifest.held().tables(min(manifest.block, _STEP)):
        yield from table.column(0).to_pylist()


def items(manifest: Manifest) -> Iterator[Any]:
    return map(Unpacker().loads, packed_items(manifest))


class Shard:
    """Some of a snapshot's items, in the source's order."""

    def __init__(self, manifest: Manifest, positions: Positions) -> None:
        self._manifest, self._positions = manifest, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Any]:
        loads = Unpacker().loads
        step = max(1, min(self._manifest.block // 16, _STEP))  # many shards may be open at once
        for start in range(0, len(self), step):
            yield from map(loads, self._manifest.gather(self._positions[start : start + step]).column(0).to_pylist())


def shards(manifest: Manifest, name: str, settings: Settings) -> list[Shard]:
    """In the order of their numbers. Without ``shard_func``, a shard is a run of items of a fixed size in bytes."""
    if settings.shard_func is None:
        numbers = _by_size(manifest.held())
    else:
        numbers = _Sharding(settings.home, name, manifest.held(), settings.shard_func).run()
    return [Shard(manifest, positions) for positions in groups(numbers)]


def _by_size(manifest: Manifest) -> Positions:
    import pyarrow.compute as pc

    sizes = [pc.binary_length(table.column(0)).to_numpy() for table in manifest.tables()]
    ends: Positions = np.cumsum(np.concatenate([np.empty(0, np.int64), *sizes]))
    return ends // SHARD_BYTES


class _Sharding(Step):
    """The numbers are kept apart from the items, so that a new ``shard_func`` does not run the source again."""

    kind = "snapshot"

    def __init__(self, home: Home, name: str, manifest: Manifest, shard_func: Callable[[Any], Any]) -> None:
        super().__init__(home, f"{name} (shards)")
        self._arguments = manifest, name, shard_func

    def run(self) -> Positions:
        try:
            self.entry = digest_of("shards", self._arguments[0].digest, str(key(self._arguments[2])))
        except UnhashableError:
            return _numbers(*self._arguments)
        with self.cycle() as missed:
            if missed:
                self._numbers = _numbers(*self._arguments)
        return self._numbers

    def recall(self) -> bool:
        with suppress(CacheError):
            if record := entries.recall(self.store, self.entry):
                self._numbers = get_positions(self.store, Ref(*record["objects"][0]))
                return True
        return False

    def keep(self) -> bool:
        with suppress(CacheError):
            self.remember(self.entry, None, [self.store.put(pa.table([as_arrow(self._numbers)], ["shard"]))])
        return True


def _numbers(manifest: Manifest, name: str, shard_func: Callable[[Any], Any]) -> Positions:
    numbers = np.empty(manifest.length, np.int64)
    for place, item in enumerate(items(manifest)):
        number = shard_func(item)
        try:
            numbers[place] = operator.index(number)
        except (TypeError, OverflowError):
            raise TransformError(
                f"shard_func gave {number!r} for item {place} of {name}, but must give a 64-bit whole number."
            ) from None
    return numbers


def as_table(home: Home, name: str, packed: Manifest, types: pa.Schema) -> Manifest:
    declared = [schema_to_text(types)] if types.names else []
    step = Conversion(home, f"{name} (rows)", lambda: digest_of("rows", packed.digest, *declared), "snapshot")
    return step.run(_tables(name, packed.held(), types))


def _tables(name: str, packed: Manifest, types: pa.Schema) -> Iterator[pa.Table]:
    loads, start = Unpacker().loads, 0
    for table in packed.tables():
        try:
            yield from_rows([_row(loads(data)) for data in table.column(0).to_pylist()], types)
        except InputError as error:
            raise InputError(f"{name} does not make a table, counting from item {start}: {error}") from None
        start += len(table)


def _row(item: Any) -> Any:
    if isinstance(item, tuple):
        return dict(zip(getattr(item, "_fields", map(str, range(len(item)))), item, strict=True))
    return item if isinstance(item, dict) else {"item": item}
