"""A Dataset as a ``datasets.Dataset`` over the same files."""

from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import InputError
from oncemap._extras import require
from oncemap.adapters.hf.blocks import to_block
from oncemap.cache import Column, Home, Manifest, Store, get_positions
from oncemap.engine.conversion import Conversion
from oncemap.table import conform_table, features


def to_hf(manifest: Manifest, home: Home, info: Any = None, split: Any = None) -> Any:
    datasets = require("datasets", "to_hf")
    info = datasets.DatasetInfo() if info is None else info.copy()
    info.features = features_of(manifest.schema)
    schema, indices = info.features.arrow_schema, None
    if manifest.length and schema.names:
        shown = _showable(manifest, home, schema)
        concat, sides = datasets.table.concat_tables, []
        # Only neighbours share blocks: a table that is unpickled has its columns in the order of its blocks.
        for rows, columns in groupby(shown.columns.values(), attrgetter("rows")):
            stored = {column.field.name: column.stored for column in columns}
            sides.append(concat([to_block(shown, piece, stored) for piece in rows.pieces]))
        table = concat(sides, axis=1)
        if rows.positions:
            indices = pa.table({"indices": get_positions(shown.store, rows.positions).astype(np.uint64)})
    else:
        table = pa.Table.from_batches([], schema)
    return datasets.Dataset(table, info, split, indices, fingerprint=manifest.digest)


def features_of(schema: pa.Schema) -> Any:
    return require("datasets", "to_hf").Features({field.name: _feature(field) for field in schema})


def _feature(field: pa.Field) -> Any:
    try:
        return features.to_feature(field.type, features.described(field))
    except ValueError:
        raise InputError(
            f"column {field.name!r} is of type {field.type}, for which datasets has no feature. Convert or remove it."
        ) from None


def _showable(manifest: Manifest, home: Home, schema: pa.Schema) -> Manifest:
    """The dataset with a copy of each column that ``datasets`` cannot read in place.

    It needs every object to have the column's exact type, and it has one list of row numbers for all columns.
    """
    store, columns = manifest.store, manifest.columns.values()
    copied = [column.field.name for column in columns if not _exact(store, column, schema)]
    orders = {(rows.positions, sum(stop - start for _, start, stop in rows.pieces)) for _, _, rows in columns}
    if copied or len(orders) > 1:
        copied = [field.name for field, _, rows in columns if rows.positions or field.name in copied]
    if not copied:
        return manifest
    source, wanted = manifest.only(copied), pa.schema(schema.field(name) for name in copied)
    step = Conversion(home, "columns copied for datasets", lambda: digest_of("hf view", source.digest))
    copy = step.run(conform_table(table, wanted) for table in source.tables())
    shown = manifest.moved(step.store).columns | copy.columns
    return Manifest(step.store, shown.values(), manifest.length).held()


def _exact(store: Store, column: Column, schema: pa.Schema) -> bool:
    kind = schema.field(column.field.name).type
    stored = (store.get(ref).schema for ref in column.rows.refs)
    return all(column.stored in one.names and one.field(column.stored).type == kind for one in stored)
