"""Free-form values, kept as JSON text so that they come back exactly: keys, their order, and 1 apart from 1.0."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap.table import features
from oncemap.table.types import Mismatch, family

NAME = "json"  # as `schema=` and `dtype=` spell it
LEAF = {"_type": "Json", "decode": True}  # as `datasets` describes it
_SCALARS = frozenset({str, int, float, bool, type(None)})
_NESTED = (Mapping, list, tuple, range, np.ndarray)
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def field(name: str) -> pa.Field:
    return features.tagged(name, pa.json_(), LEAF)


def is_in(column: pa.Field) -> bool:
    """Whether a column is free-form, or has a part that is."""
    return b'"Json"' in (column.metadata or {}).get(features.MEANING, b"")


def dumps(value: object) -> str:
    """It raises TypeError for what would not come back the same."""
    text = _encode(_plain(value))
    if not text.isascii():
        try:
            text.encode()
        except UnicodeError:  # half of a surrogate pair can only be escaped
            return json.dumps(json.loads(text), separators=(",", ":"))
    return text


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the keys of a dict must be text, not {type(odd[0]).__name__}")
        return (
            value
            if type(value) is dict and _are_scalars(value.values())
            else {key: _plain(it) for key, it in value.items()}
        )
    if isinstance(value, list | tuple | range):
        return list(value if _are_scalars(value) else map(_plain, value))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        return _plain(value.tolist())
    if isinstance(value, str | int | float):
        return value
    raise TypeError(f"JSON has no {type(value).__name__} values")


def _are_scalars(values: Iterable[object]) -> bool:
    return _SCALARS.issuperset(map(type, values))


def to_array(values: Iterable[Any]) -> pa.Array:
    texts: list[str | None] = []
    try:
        for value in values:
            texts.append(None if value is None else dumps(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise Mismatch(f"a value cannot be kept as JSON: {error}", row=len(texts)) from None
    return pa.array(texts, pa.json_())


def suits_values(values: Sequence[Any]) -> bool:
    """Whether values that share no type may be JSON. Numbers beside texts are more likely a mistake."""
    kinds = set(map(type, values)) - {type(None)}
    if np.ndarray in kinds and any(type(value) is np.ndarray and value.dtype.kind in "iuf" for value in values):
        return False  # they would lose their dtype
    flat = [kind for kind in kinds if not issubclass(kind, _NESTED)]
    families = {bool if issubclass(kind, bool | np.bool_) else issubclass(kind, str) for kind in flat}
    return len(flat) < len(kinds) and len(families) <= 1


def suits_fields(fields: Sequence[pa.Field]) -> bool:
    """The same, for values of these types."""
    typed = [each for each in fields if not pa.types.is_null(each.type)]
    flat = [each for each in typed if family(each.type) not in ("list", "struct") and not is_in(each)]
    are_plain = all(is_in(each) or not each.metadata for each in typed) and all(_is_plain(it.type) for it in typed)
    return are_plain and len(flat) < len(typed) and len({family(each.type) for each in flat}) <= 1


def _is_plain(kind: pa.DataType) -> bool:
    if pa.types.is_fixed_size_list(kind) and family(kind.value_type) == "number":  # an array
        return False
    if family(kind) in ("list", "struct"):
        return all(_is_plain(kind.field(number).type) for number in range(kind.num_fields))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return is_number or family(kind) in ("text", "bool", "null") or kind == pa.json_()


def has_empty_dict(kind: pa.DataType) -> bool:
    """Neither Parquet nor ``datasets`` can hold a struct with no keys."""
    parts = (kind.field(number).type for number in range(kind.num_fields))
    return (pa.types.is_struct(kind) and not kind.num_fields) or any(map(has_empty_dict, parts))
