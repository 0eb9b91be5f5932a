"""Cells that are more than their stored form: images, sounds, class labels and the other features of ``datasets``."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError, OncemapError
from oncemap.table import features, freeform, images
from oncemap.table.features import MEANING, Description, Leaf
from oncemap.table.types import Mismatch, conform
from oncemap.table.values import Notes, to_array

_Change = Callable[[Any], Any]
_MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_NOT_CELLS = (pa.Array, pa.ChunkedArray, str, Mapping)  # stored as they are, or refused as any other column would be
ORIGIN = "_oncemap_feature"  # on a decoded sound or video, so that a function can return it with its settings
# What tokenizers return, in the types that `datasets` stores it in: under a third of the space.
_TOKEN_TYPES = {
    "input_ids": pa.int32(),
    "attention_mask": pa.int8(),
    "token_type_ids": pa.int8(),
    "special_tokens_mask": pa.int8(),
}


def decoder(field: pa.Field) -> _Change | None:
    """What turns a stored cell into the one to hand over, or None if they are the same."""
    meaning = (field.metadata or {}).get(MEANING)
    return _decoder(field.name, meaning) if meaning else None


def encode_declared(cells: Any, declared: pa.Field) -> pa.Array | None:
    """A column in the stored form of the feature that it is declared to be. None if it is no feature, or is stored."""
    description = features.described(declared)
    if not description or not isinstance(cells, Iterable) or isinstance(cells, _NOT_CELLS):
        return None
    return conform(_encoded(cells, description, Notes()), declared.type)


def encode_media(name: str, cells: Sequence[Any], notes: Notes) -> tuple[pa.Field, pa.Array] | None:
    """A column that holds images or decoded sounds in its stored form, or None for any other."""
    description = _found(lambda: iter(cells))
    if not description:
        return None
    array = _encoded(cells, description, notes)
    kind = _stored_type(array.type, description)
    return features.tagged(name, kind, description), conform(array, kind)


def is_media(field: pa.Field) -> bool:
    """Whether a cell is far larger once it is decoded."""
    return bool(re.search(rb'"_type": "(?!Json")', (field.metadata or {}).get(MEANING, b"")))


def _found(values: Callable[[], Iterator[Any]], depth: int = 0) -> Description:
    """The media among some values, going by the first at each place that is neither None nor empty."""
    first = next((value for value in values() if value is not None), None)
    if first is None or isinstance(first, str | int | float | bytes) or depth > 8:
        return None
    if isinstance(first, list | tuple):
        item = _found(lambda: (item for one in values() if isinstance(one, list | tuple) for item in one), depth + 1)
        return item and [item]
    if isinstance(first, Mapping):

        def under(key: str) -> Iterator[Any]:
            return (one.get(key) for one in values() if isinstance(one, Mapping))

        return {key: part for key in first if (part := _found(partial(under, key), depth + 1))} or None
    if images.is_image(first):
        return {"_type": "Image"}
    origin = getattr(first, "__dict__", {}).get(ORIGIN)
    return origin or ({"_type": "Audio"} if type(first).__name__ == "AudioDecoder" else None)


def _stored_type(kind: pa.DataType, description: Description) -> pa.DataType:
    if not description:
        return kind
    if features.is_leaf(description):
        return _MEDIA
    if isinstance(description, list):
        return pa.list_(_stored_type(kind.value_type, description[0]))
    return pa.struct({part.name: _stored_type(part.type, description.get(part.name)) for part in kind})


def _encoded(cells: Iterable[Any], description: Description, notes: Notes) -> pa.Array:
    encode = _at_leaves(description, _leaf_encoder)
    encoded: list[Any] = []
    try:
        for cell in cells:
            encoded.append(encode(cell))
    except (AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError) as error:
        raise Mismatch(f"a value does not fit {json.dumps(description)}: {error}", row=len(encoded)) from None
    return to_array(encoded, notes)


def _at_leaves(description: Description, make: Callable[[Leaf], _Change]) -> _Change:
    """A function of a cell that changes the parts of it that the description names."""
    if features.is_leaf(description):
        change = make(description)
        return lambda cell: None if cell is None else change(cell)
    if isinstance(description, list):
        item = _at_leaves(description[0], make)
        return lambda cell: None if cell is None else [item(one) for one in _as_list(cell)]
    parts = {key: _at_leaves(part, make) for key, part in description.items()}
    return lambda cell: cell and {key: parts[key](one) if key in parts else one for key, one in cell.items()}


def _as_list(cell: Any) -> Any:
    if isinstance(cell, str | bytes | Mapping):
        raise TypeError(f"it is a {type(cell).__name__}, not a list")
    return cell


def _leaf_encoder(leaf: Leaf) -> _Change:
    if leaf["_type"] == "Json" and leaf.get("decode", True):
        return freeform.dumps
    theirs = lru_cache(partial(features.feature_of, leaf))  # PIL images need only Pillow

    def encode(cell: Any) -> Any:
        if leaf["_type"] == "Image" and images.is_image(cell):
            return images.encode(cell)
        return theirs().encode_example(cell) if hasattr(theirs(), "encode_example") else cell

    return encode


@lru_cache(maxsize=256)
def _decoder(name: str, meaning: bytes) -> _Change:
    return _at_leaves(json.loads(meaning), partial(_leaf_decoder, name))


def _leaf_decoder(name: str, leaf: Leaf) -> _Change:
    theirs = lru_cache(partial(features.feature_of, leaf))

    def decode(cell: Any) -> Any:
        try:
            if leaf["_type"] == "Image" and (cell["bytes"] is not None or "://" not in cell["path"]):
                return images.decode(cell, leaf.get("mode"))
            if leaf["_type"] == "Json":
                return json.loads(cell)
            value = theirs().decode_example(cell)
        except (ImportError, OncemapError):
            raise
        except Exception as error:
            source = f" from {cell['path']}" if isinstance(cell, dict) and cell.get("path") else ""
            raise InputError(
                f"column {name!r}: cannot decode a cell{source}: {error}. To handle such cells yourself,"
                f" cast the column to datasets.{leaf['_type']}(decode=False)."
            ) from error
        with suppress(AttributeError):
            setattr(value, ORIGIN, leaf)
        return value

    return decode


def narrows(name: str) -> bool:
    return name in _TOKEN_TYPES


def encode_tokens(name: str, cells: Sequence[Any], notes: Notes) -> tuple[pa.Field, pa.Array] | None:
    """Only lists of Python's integers are narrowed, which have no width of their own, and only if they all fit."""
    if not narrows(name):
        return None
    first: Any = cells
    while isinstance(first, list | tuple):
        first = next((one for one in first if one is not None and not (isinstance(one, list) and not one)), None)
    if type(first) is not int:
        return None
    array = to_array(cells, notes)
    try:
        array = array.cast(_narrowed(array.type, _TOKEN_TYPES[name]))
    except pa.ArrowInvalid:
        notes.are_varied = True
    return pa.field(name, array.type), array


def _narrowed(kind: pa.DataType, item: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_narrowed(kind.value_type, item))
    return item if kind == pa.int64() else kind
