"""What a column is beyond its Arrow type, such as an image or a class label, kept in its field's metadata.

A description mirrors the type, and leaves out every part that the type says all about. It is None, ``[item]`` for a
list, ``{key: part}`` for a struct, or a leaf: a feature of ``datasets`` as JSON, such as ``{"_type": "Image"}``.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._extras import library_of, require
from oncemap.table.arrays import has_column
from oncemap.table.types import describe, family

Description = Any
Leaf = dict[str, Any]

MEANING = b"oncemap:meaning"  # field metadata that changes what a cell is read as, such as an image
FILES = b"oncemap:files"  # field metadata of cells that may name a file, which reading them then opens
_FEATURE = b"oncemap:feature"
_IMPLIED = ("Value", "Array2D", "Array3D", "Array4D", "Array5D")
_NEVER_DECODED = ("ClassLabel", "Translation", "TranslationVariableLanguages")


def is_leaf(description: Description) -> bool:
    return isinstance(description, dict) and isinstance(description.get("_type"), str)


def described(field: pa.Field) -> Description:
    return json.loads((field.metadata or {}).get(_FEATURE, b"null"))


def tagged(name: str, kind: pa.DataType, description: Description) -> pa.Field:
    metadata = {_FEATURE: json.dumps(description, sort_keys=True)} if description else None
    if metadata and (meaning := _pruned(description, _decoding)):
        metadata[MEANING] = json.dumps(meaning, sort_keys=True)
        if _names_files(kind, meaning):
            metadata[FILES] = ""
    return pa.field(name, kind, metadata=metadata)


def _decoding(leaf: Leaf) -> Description:
    if leaf["_type"] in _NEVER_DECODED or not leaf.get("decode", True):
        return None
    return {name: value for name, value in leaf.items() if name != "id"}


def _names_files(kind: pa.DataType, meaning: Description) -> bool:
    if isinstance(meaning, list):
        return _names_files(kind.value_type, meaning[0])
    return is_leaf(meaning) and pa.types.is_struct(kind) and kind.get_field_index("path") >= 0


def _pruned(description: Description, change: Callable[[Leaf], Description]) -> Description:
    """A description with each leaf changed, less the branches in which none is left."""
    if is_leaf(description):
        return change(description)
    if isinstance(description, list):
        item = _pruned(description[0], change)
        return item and [item]
    return {key: kept for key, part in description.items() if (kept := _pruned(part, change))} or None


def _sparse(leaf: Leaf) -> Description:
    if leaf["_type"] in ("List", "LargeList"):
        return _pruned([leaf["feature"]], _sparse)
    return None if leaf["_type"] in _IMPLIED else leaf


def from_features(features: Any) -> pa.Schema:
    """``datasets.Features`` as a schema."""
    parts = features.to_dict()
    fields = features.arrow_schema
    return pa.schema(tagged(field.name, field.type, _pruned(parts[field.name], _sparse)) for field in fields)


def declared_schema(given: Any) -> pa.Schema:
    """The ``schema`` option, however it was spelt."""
    if isinstance(given, Mapping) and any(type(kind) is str and kind == "json" for kind in given.values()):
        from oncemap.table import freeform

        others = declared_schema(
            {name: kind for name, kind in given.items() if type(kind) is not str or kind != "json"}
        )
        return pa.schema(others.field(name) if has_column(others, name) else freeform.field(name) for name in given)
    try:
        if isinstance(given, Mapping) and any("datasets" in library_of(one) for one in (given, *given.values())):
            return from_features(require("datasets", "schema").Features(given))
        return given if isinstance(given, pa.Schema) else pa.schema([] if given is None else given)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"schema must be a pyarrow schema, a dict of pyarrow types or 'json' by name, or datasets.Features: {error}"
        ) from None


def feature_of(leaf: Leaf) -> Any:
    return require("datasets", f"a column of {leaf['_type']}").Features.from_dict({"leaf": leaf})["leaf"]


def to_feature(kind: pa.DataType, description: Description) -> Any:
    """The feature of ``datasets`` for a type. Its own type differs where ``datasets`` has none that is the same."""
    import datasets

    if is_leaf(description) and (description["_type"] != "Json" or hasattr(datasets, "Json")):
        feature = feature_of(description)
        if describe(feature()) == describe(kind):
            return feature
    description = None if is_leaf(description) else description
    if pa.types.is_dictionary(kind):
        return to_feature(kind.value_type, description)
    if pa.types.is_struct(kind):
        return {part.name: to_feature(part.type, description and description.get(part.name)) for part in kind}
    if family(kind) == "list":
        item = to_feature(kind.value_type, description and description[0])
        if pa.types.is_large_list(kind):
            return datasets.LargeList(item)
        return datasets.List(item, length=getattr(kind, "list_size", -1))
    try:
        return datasets.Features.from_arrow_schema(pa.schema({"leaf": kind}))["leaf"]
    except ValueError:
        if not isinstance(kind, pa.BaseExtensionType):
            raise
        return to_feature(kind.storage_type, None)


def signature(schema: pa.Schema, *, exact: bool) -> dict[str, str]:
    """Each column's name, with all that a function can learn of it besides its values."""
    return {
        field.name: f"{describe(field.type, exact=exact)} {(field.metadata or {}).get(MEANING, b'').decode()}".strip()
        for field in schema
    }


def dictionaries(array: pa.Array) -> Iterator[pa.Array]:
    """The dictionaries in an array. Code that is handed Arrow or pandas data sees their order and unused values."""
    if pa.types.is_dictionary(array.type):
        yield array.dictionary
    elif pa.types.is_struct(array.type):
        for number in range(array.type.num_fields):
            yield from dictionaries(array.field(number))
    elif hasattr(array, "values"):
        yield from dictionaries(array.values)


def dictionary_digests(column: pa.ChunkedArray) -> list[str]:
    from oncemap.table.digests import column_digest

    return list(dict.fromkeys(column_digest([one]).hex() for chunk in column.chunks for one in dictionaries(chunk)))
