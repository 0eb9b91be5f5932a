"""A ``datasets.Dataset`` as a Dataset, copied only if the store does not have its rows already."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from oncemap._digests import digest_of
from oncemap._errors import InputError, UnhashableError
from oncemap.adapters.hf.blocks import blocks_of, from_block
from oncemap.cache import Column, Home, Manifest, Piece, Rows, Store, storable
from oncemap.engine.conversion import Conversion, copy_in
from oncemap.engine.step import open_store
from oncemap.fingerprint import key
from oncemap.inputs.local import stat_stamp
from oncemap.table import Positions, features


def from_hf(data: Any, home: Home) -> Manifest:
    data = _one_table(data)
    order = None if data._indices is None else data._indices.column(0).to_numpy().astype(np.int64)
    stored = _ours(open_store(home), data.data)
    if stored is None:
        stored, order = _copied(data, order, home)
    fields = (field.with_type(storable(field.type)) for field in features.from_features(data.features))
    shown = stored.with_columns(stored.columns[field.name]._replace(field=field) for field in fields)
    return (shown if order is None else shown.select(order)).held()


def _copied(data: Any, order: Positions | None, home: Home) -> tuple[Manifest, Positions | None]:
    """All the rows if they are stored already, or else those that are used, with the order that chooses among them."""
    name, stamp, used = data.info.dataset_name or "datasets.Dataset", _stamp(data), None
    if stamp and (stored := Conversion(home, name, partial(str, stamp)).stored()):
        return stored, order
    if order is not None and len(distinct := np.unique(order)) < len(data.data):
        used, order = distinct, distinct.searchsorted(order)
        stamp = stamp and digest_of(stamp, xxh3_128_hexdigest(used.tobytes()))
    tables = _tables(data.data.table.replace_schema_metadata(), used)
    return Conversion(home, name, partial(str, stamp)).run(tables) if stamp else copy_in(home, name, tables), order


def _one_table(data: Any) -> Any:
    import datasets

    if isinstance(data, datasets.DatasetDict):
        if len(data) != 1:
            raise InputError(f"a DatasetDict is several tables. Choose one of its splits: {list(data)}.")
        return _one_table(*data.values())
    if not isinstance(data, datasets.Dataset):
        raise InputError(
            f"cannot make a dataset of a datasets.{type(data).__name__}. Give a Dataset, or store a stream with"
            " oncemap.stream(data).to_dataset() or oncemap.snapshot."
        )
    return data


def _ours(store: Store, table: Any) -> Manifest | None:
    """A table that ``to_hf`` made, or that ``datasets`` has since only cut up, joined or renamed."""
    pieces: dict[str, list[Piece]] = {name: [] for name in table.column_names}
    stored: dict[str, str] = {}
    for block in (block for blocks in blocks_of(table) for block in blocks):
        if (found := from_block(block)) is None:
            return None
        owner, piece, names = found
        if owner.store.files.url != store.files.url:
            store.copy(piece.ref, owner.store)
        for name, old in names.items():
            if stored.setdefault(name, old) != old or block.schema.field(name).type != table.schema.field(name).type:
                return None
            _extend(pieces[name], piece)
    groups = {tuple(some): Rows(some) for some in pieces.values()}
    if len(stored) < len(pieces) or any(len(rows) != len(table) for rows in groups.values()):
        return None
    columns = (Column(field, stored[field.name], groups[tuple(pieces[field.name])]) for field in table.schema)
    return Manifest(store, columns, len(table))


def _extend(pieces: list[Piece], piece: Piece) -> None:
    if pieces and (pieces[-1].ref, pieces[-1].stop) == (piece.ref, piece.start):
        pieces[-1] = pieces[-1]._replace(stop=piece.stop)
    elif piece.stop > piece.start:
        pieces.append(piece)


def _stamp(data: Any) -> str | None:
    """What a table is known by without reading it: its files' stat and the steps since. None if any is in memory.

    None on Windows too, where a file may change and keep its stat.
    """
    blocks = blocks_of(data.data)
    if os.name == "nt" or not all(hasattr(block, "path") for row in blocks for block in row):
        return None
    # A table outlives the file that it maps, and another file may have taken the name. Linux says when that is so.
    maps = _memory_maps()
    with suppress(OSError, UnhashableError):
        stats = {os.path.realpath(block.path): os.stat(block.path) for row in blocks for block in row}
        if not any(f"{path} (deleted)" in maps for path in stats):
            files = [(path, *stat_stamp(status)) for path, status in stats.items()]
            steps = key([[(block.path, block.replays) for block in row] for row in blocks])
            return digest_of("hf", files, str(steps), str(data.data.schema.types), None if maps else data._fingerprint)
    return None


def _memory_maps() -> str:
    with suppress(OSError), open("/proc/self/maps", "rb") as file:
        return os.fsdecode(file.read())
    return ""


def _tables(table: pa.Table, used: Positions | None) -> Iterator[pa.Table]:
    """The rows that are used, in their stored order. After ``select``, a table still holds all the others."""
    if used is None:
        yield table
        return
    yield table.slice(0, 0)
    start = 0
    for batch in table.to_batches():
        first, last = used.searchsorted([start, start + len(batch)])
        if last > first:
            yield pa.table(batch.take(used[first:last] - start))
        start += len(batch)
