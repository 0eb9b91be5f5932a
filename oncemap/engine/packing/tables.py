"""How Arrow's and Polars' values, and Datasets, are packed."""

from typing import Any

import pyarrow as pa

from oncemap.cache import entries
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Kind, Unstorable


def _pack_table(packer: Packer, table: pa.Table) -> list[Any]:
    if not pa.ipc.read_schema(table.schema.serialize()).equals(table.schema):
        raise Unstorable(" has an Arrow extension type that is not registered")
    return [packer.table(table)]


def _pack_column(packer: Packer, column: Any) -> list[Any]:
    return _pack_table(packer, pa.table({"": column}))


def _unpack_array(unpacker: Unpacker, place: Any) -> pa.Array:
    column = unpacker.table(place).column(0)
    return column.chunk(0) if column.num_chunks else column.combine_chunks()


def _unpack_batch(unpacker: Unpacker, place: Any) -> pa.RecordBatch:
    table = unpacker.table(place)
    return next(iter(table.to_batches()), None) or pa.RecordBatch.from_pylist([], table.schema)


def _pack_polars(packer: Packer, frame: Any) -> list[Any]:
    import polars as pl

    for name, dtype in frame.schema.items():
        if "Object" in str(dtype) or "Int128" in str(dtype):
            raise Unstorable(f"[{name!r}] is a Polars column of {dtype}")
    as_it_is = {"compat_level": pl.CompatLevel.newest()} if hasattr(pl, "CompatLevel") else {"future": True}  # in 1.0
    table = frame.to_arrow(**as_it_is)
    back = pl.DataFrame(table.slice(0, 1))
    if back.schema != frame.schema or back.height != min(1, frame.height):
        raise Unstorable(f" is a Polars frame whose types, {frame.schema}, Arrow gives back as {back.schema}")
    return _pack_table(packer, table)


def _unpack_polars(unpacker: Unpacker, place: Any) -> Any:
    import polars as pl

    return pl.DataFrame(unpacker.table(place))


def _pack_dataset(packer: Packer, dataset: Any) -> list[Any]:
    if packer.store is None:
        raise Unstorable(" is a Dataset")
    manifest = dataset._manifest.moved(packer.store)
    packer.manifests.append(manifest)
    packer.refs += manifest.refs
    packer.store.hold(packer, manifest.refs)
    entries.publish(packer.store, manifest)
    return [manifest.digest]


def _unpack_dataset(unpacker: Unpacker, digest: str) -> object:
    assert unpacker.store and unpacker.as_dataset
    return unpacker.as_dataset(entries.require_manifest(unpacker.store, digest))


KINDS = {
    "pyarrow.Table": Kind(_pack_table, lambda unpacker, place: unpacker.table(place)),
    "pyarrow.RecordBatch": Kind(lambda packer, batch: _pack_table(packer, pa.table(batch)), _unpack_batch),
    "pyarrow.ChunkedArray": Kind(_pack_column, lambda unpacker, place: unpacker.table(place).column(0)),
    "pyarrow.Array": Kind(_pack_column, _unpack_array, family=True),
    "pyarrow.Scalar": Kind(
        lambda packer, scalar: _pack_column(packer, pa.repeat(scalar, 1)),
        lambda unpacker, place: _unpack_array(unpacker, place)[0],
        family=True,
    ),
    "pyarrow.Schema": Kind(
        lambda packer, schema: _pack_table(packer, pa.Table.from_batches([], schema)),
        lambda unpacker, place: unpacker.table(place).schema,
    ),
    "polars.DataFrame": Kind(_pack_polars, _unpack_polars),
    "polars.Series": Kind(
        lambda packer, series: [series.name, *_pack_polars(packer, series.to_frame("values"))],
        lambda unpacker, name, place: _unpack_polars(unpacker, place).to_series().alias(name),
    ),
    "oncemap.Dataset": Kind(_pack_dataset, _unpack_dataset),
}
