"""The rows of a result that take a column's values from the input, when other rows have new ones."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from oncemap.cache import Manifest, storable
from oncemap.engine.call import own
from oncemap.engine.call.cells import declared_part, stored_parts
from oncemap.engine.call.exact import exact_values
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Shard
from oncemap.engine.map.column import Run
from oncemap.table import (
    Mismatch,
    Positions,
    as_arrow,
    categories,
    conform,
    family,
    freeform,
    has_column,
    only_columns,
    to_batch,
)
from oncemap.table.columns import recoded, table_of
from oncemap.table.digests import column_digest

_FIRST_LOOK = 8


def as_returned(job: Job, table: pa.Table) -> pa.Table:
    """A column of the input as it is stored if the function hands it back beside changed cells."""
    name, form = table.schema.names[0], job.options["batch_format"]
    cells = to_batch(table, form)[name]
    return table_of(stored_parts(job, name, cells if job.options["batched"] else list(cells)))


def _as_given(job: Job, table: pa.Table) -> pa.Table:
    """A column that is partly replaced loses its old meaning, unless that is JSON."""
    field, column = table.schema.field(0), table.column(0)
    if has_column(job.schema, field.name):
        declared = job.schema.field(field.name)
        field, column = declared_part(declared, recoded(table, declared).column(0))
    elif not freeform.is_in(field):
        field = pa.field(field.name, storable(field.type))
    return pa.Table.from_arrays([column], schema=pa.schema([field.with_nullable(True)]))


def from_input(job: Job, column: Manifest, places: Positions, rows: Positions, were_returned: bool) -> Iterator[Run]:
    """Some rows of the input, stored as outputs."""
    step = column.python_block
    for start in range(0, len(rows), step):
        table, converted = column.gather(rows[start : start + step]), None
        if were_returned and job.converts_together:
            with suppress(Mismatch):
                converted = as_returned(job, table)
        table = _as_given(job, table) if converted is None else converted
        shard = Shard(job.store.put_shard(table), table.schema, 0.0)
        yield Run(shard, places[start : start + step], np.arange(len(table)), float(places[start]))


def equals_input(job: Job, column: Manifest, run: Run, input_rows: Positions) -> bool:
    """Whether some stored cells are just what handing back the input's gives. Most differ at once."""
    name = column.schema.names[0]
    stored = only_columns(job.store.get(run.shard.ref), own.with_sides(name))
    start, step = 0, _FIRST_LOOK
    while start < len(run.rows):
        given = column.gather(input_rows[run.places[start : start + step]])
        if not has_column(job.schema, name) and _start_apart(given, stored.slice(run.rows[start], 1)):
            return False
        try:
            if _facts(as_returned(job, given), name) != _facts(stored, name, run.rows[start : start + step]):
                return False
        except Mismatch:
            return False
        start, step = start + step, min(64 * step, column.python_block)
    return True


def _start_apart(*tables: pa.Table) -> bool:
    """Whether two tables start with plain values that differ, which is far quicker to see than their facts."""
    fields = [table.schema.field(0) for table in tables]
    if any(field.metadata or family(field.type) not in ("number", "text", "bool") for field in fields):
        return False
    one, other = (table.column(0)[0].as_py() for table in tables)
    is_missing = any(value is None or value != value for value in (one, other))  # NumPy has NaN for both
    return not is_missing and one != other


def _facts(table: pa.Table, name: str, rows: Positions | None = None) -> list[object]:
    """For each own type: the type, which rows have it, and their values in it."""
    rows = np.arange(len(table)) if rows is None else rows
    field, side = table.schema.field(name), own.types_of(name)
    types, codes = [own.type_bytes(field)], np.zeros(len(rows), np.int64)
    if has_column(table.schema, side):
        types, codes = own.read_side(table, side, rows)
    table = table.take(as_arrow(rows))
    facts: list[object] = []
    for code in dict.fromkeys(codes.tolist()):
        kind, chosen = own.read_type(types[code]).field, table.filter(pa.array(codes == code))
        if (freeform.suits_fields([kind]) and kind.type.num_fields) or freeform.is_in(kind) or freeform.is_in(field):
            values: object = repr(exact_values(chosen, name))
        else:
            values = column_digest(conform(chosen[name], categories.decoded_type(kind.type)).chunks)
        facts.append((categories.decoded_type(kind.type), kind.metadata, (codes == code).tobytes(), values))
    return facts
