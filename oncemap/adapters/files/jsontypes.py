"""Types that are JSON, or have a part that is, such as a list of JSON values."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from oncemap.table import Mismatch, conform, family, freeform, to_array


def has_json(type: pa.DataType) -> bool:
    return isinstance(type, pa.JsonType) or any(has_json(type.field(number).type) for number in range(type.num_fields))


def encode(values: Sequence[Any], type: pa.DataType) -> pa.Array:
    """Values as an array of such a type, or a Mismatch with the row that does not fit."""
    if isinstance(type, pa.JsonType):
        return conform(freeform.to_array(values), type)
    stored: list[Any] = []
    try:
        for value in values:
            stored.append(_stored(value, type))
    except (TypeError, ValueError, RecursionError) as error:
        raise Mismatch(f"a value cannot be kept as JSON: {error}", row=len(stored)) from None
    return conform(to_array(stored), type)


def _stored(value: Any, type: pa.DataType | None) -> Any:
    """The value with JSON text in each place where the type has it."""
    if value is None or type is None:
        return value
    if isinstance(type, pa.JsonType):
        return freeform.dumps(value)
    if family(type) == "list" and isinstance(value, list):
        return [_stored(item, type.value_type) for item in value]
    if family(type) == "struct" and isinstance(value, dict):
        types = {field.name: field.type for field in type}
        return {key: _stored(item, types.get(key)) for key, item in value.items()}
    return value
