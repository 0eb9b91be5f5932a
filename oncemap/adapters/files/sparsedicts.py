"""Convert dicts that have many keys between them and few each, without a visit to each key that one lacks."""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.table import as_arrow, values
from oncemap.table.types import lists, structs
from oncemap.table.values import Notes

_MIN_KEYS = 500
_MAX_SHARE = 0.02  # of the keys, that a dict has on average


def are_sparse(objects: list[dict[str, Any]]) -> bool:
    keys = len(set(chain.from_iterable(objects)))
    return keys > _MIN_KEYS and sum(map(len, objects)) < _MAX_SHARE * keys * len(objects)


def by_key(objects: list[dict[str, Any]]) -> dict[str, dict[int, Any]]:
    """For each key, its value in each row that has it."""
    present: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, value in enumerate(objects):
        for key, item in value.items():
            present[key][row] = item
    return present


def spread(array: pa.Array, rows: list[int], length: int) -> pa.Array:
    """A column with an array's values in these rows. The array has one null before them, for all the other rows."""
    choices = np.zeros(length, np.int32)
    choices[rows] = np.arange(1, len(rows) + 1)
    return array.take(as_arrow(choices))


def converted(cells: list[Any], notes: Notes) -> pa.Array:
    """As `values.converted`, but quicker for a column of sparse dicts, or of lists of them."""
    first = next(filter(None, cells), None)
    if type(first) not in (list, dict) or not set(map(type, cells)) <= {type(first), type(None)}:
        return values.converted(cells, notes)
    missing = pa.array([cell is None for cell in cells], pa.bool_())
    if type(first) is list:
        items = converted(list(chain.from_iterable(filter(None, cells))), notes)
        return lists(items, [len(cell or ()) for cell in cells], missing)
    if not are_sparse(objects := [cell or {} for cell in cells]):
        return values.converted(cells, notes)
    notes.are_padded = True
    children = {
        key: spread(converted([None, *items.values()], notes), list(items), len(cells))
        for key, items in by_key(objects).items()
    }
    return structs(list(children.values()), [pa.field(key, child.type) for key, child in children.items()], missing)
