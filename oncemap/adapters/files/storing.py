"""Store the rows of a read. Where late rows show that earlier ones need another form, it starts again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import jsoncolumns, sparse
from oncemap.adapters.files.findings import Findings, Groups, Message, NeedsGroups, NeedsJson, NotForJson
from oncemap.adapters.files.formats import COLUMNAR, JSON
from oncemap.adapters.files.options import Options, parse
from oncemap.adapters.files.parts import excerpt
from oncemap.adapters.files.reading import read_parts
from oncemap.adapters.files.sources import Source
from oncemap.cache import Manifest, Store, storable, store_tables
from oncemap.table import Mismatch, common_type, first_failure, freeform, to_array
from oncemap.table.columns import padding_warning


def store_rows(store: Store, sources: Sequence[Source], given: Mapping[str, Any]) -> tuple[Manifest, list[Message]]:
    """The rows, and the warnings about them."""
    options = parse(given, (source.format for source in sources))
    try:
        manifest, findings = _settled(store, sources, options)
    except MemoryError:
        raise InputError(
            f"{sources[0].name}: is too much for this memory. A long JSON value takes up to 30 times its size;"
            " field= streams the rows under a key."
        ) from None
    padded = [name for name in manifest.columns if name in findings.padded and options.type_of(name) is None]
    if padded:
        findings.warnings.append([findings.padded[padded[0]], padding_warning(padded, "", "dtype")])
    return manifest, findings.warnings


def _settled(store: Store, sources: Sequence[Source], options: Options) -> tuple[Manifest, Findings]:
    is_json = all(source.format in JSON for source in sources)
    tried: set[str] = set()
    in_groups = False
    while True:
        findings = Findings(tried, may_restart=is_json)
        findings.may_group = is_json and options.columns is None and not any(source.partitions for source in sources)
        findings.groups = Groups() if in_groups else None
        try:
            return _attempt(store, sources, options, findings), findings
        except NeedsGroups:
            in_groups = True
        except NeedsJson as need:
            tried.update(need.columns)
        except NotForJson as refusal:
            raise _conflict(store, sources, options, refusal.column) from None
        except Mismatch as error:
            name = error.column or ""
            if not is_json or name in tried or options.type_of(name) is not None:
                raise _conflict(store, sources, options, name) from None
            tried.add(name)


def _attempt(store: Store, sources: Sequence[Source], options: Options, findings: Findings) -> Manifest:
    options = _with_json(options, findings.tried)
    parts = (part for _, part in read_parts(sources, options, findings))
    if findings.groups is not None:
        manifest = sparse.store_groups(store, parts, findings.groups)
    else:
        manifest = store_tables(store, (part.table for part in parts)).held()
    for name, examples in findings.tried.items():
        if not freeform.suits_values(list(examples.values())):
            raise NotForJson(name)
    inferred = (field for field in manifest.schema if findings.may_restart and options.type_of(field.name) is None)
    if hollow := [field.name for field in inferred if freeform.has_empty_dict(field.type)]:
        raise NeedsJson(hollow)
    return manifest


def _with_json(options: Options, names: Collection[str]) -> Options:
    if not names:
        return options
    return replace(options, dtype={**(options.dtype or {}), **{name: freeform.field(name) for name in names}})


def _conflict(store: Store, sources: Sequence[Source], options: Options, name: str) -> InputError:
    """Why a column has no type. That is found by reading it again, since the row may lie far behind."""
    is_json = all(source.format in JSON for source in sources)
    options = replace(options, columns=[name]) if is_json else options  # In CSV, one column can explain another.
    try:
        store_tables(store, (part.table for _, part in read_parts(sources, options)))
    except Mismatch as error:
        return _located(sources, options, error)
    return jsoncolumns.conflict(sources[0].name, name, "its values share no type")


def _located(sources: Sequence[Source], options: Options, error: Mismatch) -> InputError:
    """Say which line a row came from."""
    name, row = error.column or "", error.row or 0
    earlier, origin = pa.null(), sources[0]
    for source, (table, place, _) in read_parts(sources, options):
        column = table[name] if name in table.column_names else pa.nulls(len(table))
        origin = source if earlier == pa.null() else origin
        try:
            earlier = common_type(earlier, storable(column.type))
        except Mismatch:
            where = source.name
            if len(column) and source.format not in COLUMNAR:
                where = place(_first_of_another_type(column, earlier))
            other = "earlier rows" if origin is source else origin.name
            return jsoncolumns.conflict(where, name, f"{error} in {other}")
        if 0 <= row < len(table):
            value = excerpt(column[row].as_py())
            return jsoncolumns.conflict(place(row), name, f"other rows give it a type that cannot hold {value}")
        row -= len(table)
    return jsoncolumns.conflict(sources[0].name, name, str(error))


def _first_of_another_type(column: pa.ChunkedArray, earlier: pa.DataType) -> int:
    def attempt(count: int) -> None:
        common_type(earlier, to_array(column[:count].to_pylist()).type)

    return first_failure(len(column), attempt, Mismatch)[0]
