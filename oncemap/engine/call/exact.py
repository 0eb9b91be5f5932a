"""Stored outputs as the values that the function gave, less what widening has added."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.engine.call import own
from oncemap.table import as_arrow, conform, freeform, groups, has_column, to_lists


def exact_values(table: pa.Table, name: str) -> list[Any]:
    """Media are left in their stored form."""
    column, schema = table[name], table.schema
    if freeform.is_in(schema.field(name)):
        return to_lists(table.select([name]))[name]
    if not has_column(schema, own.types_of(name)):
        values: list[Any] = column.to_pylist()
    else:
        values = [None] * len(table)
        types, codes = own.read_side(table, own.types_of(name), np.arange(len(table)))
        for data, rows in zip(types, groups(codes), strict=True):
            field, cells = own.read_type(data).field, column.take(as_arrow(rows))
            cells = cells if freeform.is_in(field) else conform(cells, field.type)
            for row, value in zip(rows.tolist(), cells.to_pylist(), strict=True):
                values[row] = value
    texts = table[own.exact_of(name)].to_pylist() if has_column(schema, own.exact_of(name)) else ()
    for row, text in enumerate(texts):
        values[row] = values[row] if text is None else json.loads(text)
    return values
