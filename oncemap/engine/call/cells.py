"""One column of what a function returned, in its stored form."""

from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from oncemap.cache import Manifest, storable
from oncemap.engine.call import own
from oncemap.engine.call.job import Job
from oncemap.table import Mismatch, conform, freeform, has_column
from oncemap.table.columns import Part, as_declared, inferred
from oncemap.table.media import encode_tokens, narrows
from oncemap.table.shapes import is_uneven, shape_of, type_of_record
from oncemap.table.values import Notes, python_cells, to_column

_OWN_TYPES: dict[object, tuple[bytes, bool]] = {}  # by a column and the shape of a cell
_MOST_OWN_TYPES = 20_000
_FREE_FORM_FIELDS: WeakKeyDictionary[Manifest, list[pa.Field]] = WeakKeyDictionary()


def stored_parts(job: Job, name: str, cells: Any) -> list[Part]:
    """The column, and then any side columns that its cells need."""
    if has_column(job.schema, name):
        return [declared_part(job.schema.field(name), cells)]
    objects = python_cells(cells)
    if objects is None:
        return [_typed(job, name, cells)]
    field, array = _of_objects(job, name, objects, notes := Notes())
    return [(field, array), *(_side_parts(job, field, objects) if notes.are_varied else ())]


def declared_part(field: pa.Field, cells: Any) -> Part:
    array = conform(as_declared(cells, field), storable(field.type))
    if not field.nullable and array.null_count:
        raise Mismatch("it is None, which the schema does not allow", row=array.is_null().to_pylist().index(True))
    return field.with_type(array.type), array


def _given(job: Job, name: str) -> pa.Field | None:
    return job.input.columns[name].field if name in job.input.columns else None


def _typed(job: Job, name: str, cells: Any) -> Part:
    given = _given(job, name)
    # pandas was handed both null and NaN as NaN, so what it gives back for such a column is taken at its word.
    keeps_nan = given and pa.types.is_floating(given.type) and isinstance(getattr(cells, "dtype", None), np.dtype)
    array = to_column(np.asanyarray(cells) if keeps_nan else cells)
    if not isinstance(cells, np.ndarray):
        array = conform(array, storable(array.type))
    alike = (field for field in _free_form_fields(job.input) if field.type == array.type)
    return next(alike, pa.field(name, array.type)).with_name(name), array


def _free_form_fields(given: Manifest) -> list[pa.Field]:
    if given not in _FREE_FORM_FIELDS:
        _FREE_FORM_FIELDS[given] = list(filter(freeform.is_in, given.schema))
    return _FREE_FORM_FIELDS[given]


def _of_objects(job: Job, name: str, cells: Sequence[Any], notes: Notes) -> Part:
    """A free-form column stays so, if what is put in it fits. So does one of maps, which are handed over as pairs."""
    given = _given(job, name)
    if given and (freeform.is_in(given) or (pa.types.is_map(given.type) and _are_lists(cells, notes))):
        with suppress(Mismatch):
            return declared_part(given.with_nullable(True), cells)
        notes.are_varied = True
    return encode_tokens(name, cells, notes) or inferred(name, cells, notes)


def _are_lists(cells: Sequence[Any], notes: Notes) -> bool:
    kinds = set(map(type, cells)) - {NoneType}
    notes.are_varied |= len(kinds) > 1
    return kinds <= {list}


def _side_parts(job: Job, field: pa.Field, cells: Sequence[Any]) -> list[Part]:
    """Cells of one shape have one type, so one of each is converted alone."""
    name, numbers = field.name, dict[object, int]()
    codes = np.array([numbers.setdefault(shape_of(cell, narrows(name)), len(numbers)) for cell in cells])
    samples = np.unique(codes, return_index=True)[1].tolist()
    given = _given(job, name)
    place = name, given and own.type_bytes(given)
    found = [_own_type(job, field, cells[at], place, shape) for at, shape in zip(samples, numbers, strict=True)]
    types = [data for data, _ in found]
    parts: list[Part] = []
    if set(types) != {own.type_bytes(field)}:
        places = {data: place for place, data in enumerate(dict.fromkeys(types))}
        column = own.side_column(list(places), np.array([places[data] for data in types])[codes])
        parts.append((pa.field(own.types_of(name), column.type), column))
    if not freeform.is_in(field) and freeform.suits_fields([field]):
        is_inexact = [is_json or is_uneven(shape) for shape, (_, is_json) in zip(numbers, found, strict=True)]
        if any(is_inexact):
            texts = [
                _exact_text(cell) if is_inexact[code] else None
                for cell, code in zip(cells, codes.tolist(), strict=True)
            ]
            parts.append((pa.field(own.exact_of(name), pa.large_string()), pa.array(texts, pa.large_string())))
    return parts


def _own_type(job: Job, column: pa.Field, cell: Any, place: object, shape: object) -> tuple[bytes, bool]:
    """A cell's own type, and whether that is JSON."""
    if (known := _OWN_TYPES.get((place, shape))) is None:
        notes, given = Notes(), _given(job, column.name)
        may_stay_json = given is not None and freeform.is_in(given)
        if pa.types.is_struct(column.type) and not may_stay_json and (kind := type_of_record(shape)) is not None:
            field = pa.field(column.name, kind)  # with values that may be None, there can be thousands of these
        else:
            field, _ = _of_objects(job, column.name, [cell], notes)
        if len(_OWN_TYPES) >= _MOST_OWN_TYPES:
            _OWN_TYPES.clear()
        known = _OWN_TYPES[place, shape] = own.type_bytes(field, is_padded=notes.are_padded), freeform.is_in(field)
    return known


def _exact_text(cell: Any) -> str | None:
    with suppress(TypeError):  # such as a tensor, whose type holds it exactly
        return freeform.dumps(cell)
    return None
