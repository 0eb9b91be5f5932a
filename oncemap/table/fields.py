"""The field that holds the values of several others."""

from collections.abc import Sequence

import pyarrow as pa

from oncemap.table import freeform
from oncemap.table.types import Mismatch, common_type, family


def common_field(name: str, fields: Sequence[pa.Field]) -> pa.Field:
    """Keys keep the order in which they first appear. Nested values that share no type are JSON."""
    typed = [field for field in fields if not pa.types.is_null(field.type)]
    if not typed:
        return pa.field(name, pa.null())
    free_form = [field for field in typed if freeform.is_in(field)]
    try:
        if free_form and any(field.metadata != free_form[0].metadata for field in typed):
            raise Mismatch("JSON values cannot share a column with these")
        kind = _common([field.type for field in typed])
    except Mismatch:
        if not freeform.suits_fields(typed):
            raise
        return freeform.field(name)
    if len(typed) == 1:
        return typed[0]
    return pa.field(name, kind, metadata=next((field.metadata for field in typed if field.metadata), None))


def _common(kinds: list[pa.DataType]) -> pa.DataType:
    """By halves, since a struct that has grown large is slow to widen again."""
    if len(kinds) == 1:
        return kinds[0]
    one, other = _common(kinds[: len(kinds) // 2]), _common(kinds[len(kinds) // 2 :])
    if pa.types.is_dictionary(one) and pa.types.is_dictionary(other) and one.ordered == other.ordered:
        codes = max(one.index_type, other.index_type, key=lambda kind: kind.bit_width)
        return pa.dictionary(codes, common_type(one.value_type, other.value_type), one.ordered)
    return common_type(one, other)


def lacks_keys(kind: pa.DataType, wider: pa.DataType) -> bool:
    """Whether dicts of one type gain keys when they are widened to another."""
    if family(kind) == family(wider) == "list":
        return lacks_keys(kind.value_type, wider.value_type)
    if family(kind) == family(wider) == "struct":
        return kind.num_fields < wider.num_fields or any(lacks_keys(it.type, wider.field(it.name).type) for it in kind)
    return False
