"""The shape of a Python value: all that its Arrow type follows from. It is far quicker to find than the type."""

import datetime
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.table.media import ORIGIN

_SIMPLE = frozenset({str, float, bool, bytes, NoneType})
_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), NoneType: pa.null()}
_WIDTHS = (7, 31, 63, 64)  # the bits of the integer types that Python's are stored in


def shape_of(value: Any, by_width: bool = False) -> object:
    """``by_width`` is for a column whose integers are stored narrower if they fit."""
    kind = type(value)
    if kind in _SIMPLE:
        return kind
    if isinstance(value, int):
        return int if not by_width and value.bit_length() < 63 else (int, value < 0, _width(value))
    if isinstance(value, Mapping):
        return dict, tuple(value), tuple([shape_of(part, by_width) for part in value.values()])
    if isinstance(value, list | tuple | range):
        kinds = dict.fromkeys(map(type, value))
        if kinds.keys() == {int}:
            return list, tuple({shape_of(extreme, by_width): None for extreme in (min(value), max(value))}), "integers"
        return list, tuple(kinds if _SIMPLE.issuperset(kinds) else {shape_of(it, by_width): None for it in value})
    return kind, _details(value)


def _width(number: int) -> int:
    bits = (~number if number < 0 else number).bit_length()
    return sum(bits > width for width in _WIDTHS)


def _details(value: Any) -> object:
    if isinstance(value, datetime.datetime | datetime.time):
        return repr(value.tzinfo), bool(getattr(value, "nanosecond", 0))
    if isinstance(value, datetime.timedelta):
        return bool(getattr(value, "nanoseconds", 0))
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits), value.as_tuple().exponent
    if isinstance(value, pa.Scalar | pa.Array | pa.ChunkedArray):
        return value.type
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        holds_objects = getattr(value.dtype, "kind", "") == "O"
        return str(value.dtype), tuple(value.shape), shape_of(value.tolist()) if holds_objects else None
    facts = (getattr(value, name, None) for name in ("freqstr", "closed", ORIGIN))  # of periods, intervals and media
    return *map(repr, facts), type(getattr(value, "left", None))


def type_of_record(shape: Any) -> pa.DataType | None:
    """The type of a dict of plain values, which follows from its shape without a conversion. None for any other."""
    if type(shape) is not tuple or shape[0] is not dict or set(map(type, shape[1])) != {str}:
        return None
    if not all(part in _PLAIN_TYPES for part in shape[2]):
        return None
    return pa.struct(list(map(_plain_field, shape[1], shape[2])))


@lru_cache(maxsize=4096)
def _plain_field(key: str, kind: type) -> pa.Field:
    return pa.field(key, _PLAIN_TYPES[kind])


def is_uneven(shape: Any) -> bool:
    """Whether some list in a value has items of several shapes, so that the value's type does not say what each was."""
    if type(shape) is not tuple:
        return False
    if shape[0] is dict:
        return tuple in map(type, shape[2]) and any(map(is_uneven, shape[2]))
    if shape[0] is list and len(shape) == 2:
        return len(set(shape[1]) - {NoneType}) > 1 or any(map(is_uneven, shape[1]))
    return shape[0] is np.ndarray and is_uneven(shape[1][2])
