"""The limits on the nesting and the keys of JSON values."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import parts
from oncemap.adapters.files.findings import KeyPath

TOO_MANY_KEYS = f"the objects have more than the limit of {parts.MAX_KEYS:,} different keys"
_TOO_DEEP = f"values are nested deeper than the limit of {parts.MAX_DEPTH} levels"


class PastLimit(Exception):
    pass


def past_limit(place: str, cause: str) -> InputError:
    return InputError(f'{place}: {cause}. Pass dtype={{column: "json"}} to keep the values of a column as they are.')


def add_keys(value: Any, path: KeyPath, keys: set[KeyPath], depth: int = 1) -> None:
    """Count the keys of a value that has no type to count them in."""
    if type(value) not in (dict, list):
        return
    if depth > parts.MAX_DEPTH:
        raise PastLimit(_TOO_DEEP)
    if type(value) is list:
        for item in value:
            add_keys(item, path, keys, depth + 1)
        return
    for key, item in value.items():
        keys.add(inner := (*path, key))
        if len(keys) > parts.MAX_KEYS:
            raise PastLimit(TOO_MANY_KEYS)
        add_keys(item, inner, keys, depth + 1)


def keys_in(type: pa.DataType, above: KeyPath = ()) -> Iterator[KeyPath]:
    """The path of each key, at all levels."""
    for field in map(type.field, range(type.num_fields)):
        if pa.types.is_struct(type):
            yield (*above, field.name)
        yield from keys_in(field.type, (*above, field.name) if pa.types.is_struct(type) else above)


def measure(values: list[Any], depth: int) -> tuple[int, int]:
    """The keys and the cells that these values, as one column, would have."""
    kinds = set(map(type, values))
    keys, size = 0, len(values)
    if dict not in kinds and list not in kinds:
        return keys, size
    if depth > parts.MAX_DEPTH:
        raise PastLimit(_TOO_DEEP)
    if list in kinds:
        keys, size = measure([item for value in values if type(value) is list for item in value], depth + 1)
    objects = [value for value in values if type(value) is dict]
    if {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, objects)))):
        count = len(set(chain.from_iterable(objects)))
        keys, size = keys + count, size + count * len(values)
    else:
        children = defaultdict(list)
        for key, item in chain.from_iterable(map(dict.items, objects)):
            children[key].append(item)
        if len(children) > parts.MAX_KEYS:
            raise PastLimit(TOO_MANY_KEYS)
        for child in children.values():
            child_keys, child_size = measure(child, depth + 1)
            keys += 1 + child_keys
            size += (1 + child_keys) * len(values) + child_size - len(child)
    if keys > parts.MAX_KEYS:
        raise PastLimit(TOO_MANY_KEYS)
    return keys, size
