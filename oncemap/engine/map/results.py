"""A map's whole result: its new columns beside the untouched ones, and the entry by which a hit reads no data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_hexdigest

from oncemap._digests import digest_of
from oncemap._errors import CacheError, TransformError
from oncemap.cache import Column, Manifest, Record, Ref, Store, entries, get_positions, lineage, reshape
from oncemap.cache.entries import KEY_DIGITS
from oncemap.engine.call.job import Job
from oncemap.engine.map.files import Digests
from oncemap.engine.report import Failure
from oncemap.table import Mismatch, Positions, freeform, has_column

_FIELDS = ("frame", "returned", "partial", "in_place", "kept", "resized")  # as an entry spells them


class NewColumns(NamedTuple):
    stored: Manifest
    returned: list[str]  # the stored ones, and those that came back unchanged, in the order of the function
    partial: list[str]  # those that some calls left out, and that so depend on the rest of the input
    in_place: bool  # whether a call returned the very row or batch that it was given
    input_rows: Ref | None  # the input row behind each output row, unless they are the same
    resized: str | None  # the first call that changed the number of rows, in words

    @property
    def refs(self) -> list[Ref]:
        return self.stored.refs + ([self.input_rows] if self.input_rows else [])

    def to_record(self) -> Record:
        return dict(zip(_FIELDS, [self.stored.record, *self[1:]], strict=True))

    @classmethod
    def from_record(cls, store: Store, record: Record) -> "NewColumns":
        stored, returned, partial, in_place, rows, resized = (record[name] for name in _FIELDS)
        return cls(Manifest.from_record(store, stored), returned, partial, in_place, rows and Ref(*rows), resized)


def leftover_error(job: Job, resized: str, names: list[str]) -> TransformError:
    return TransformError(
        f"{job.name} {resized}, so the columns that it does not return no longer line up: {names}.\n"
        f"  Return them too, or pass remove_columns={names}. The calls are kept, and will not be made again."
    )


def merge(job: Job, original: Manifest, new: NewColumns) -> Manifest:
    """``{**row, **returned}`` for all rows. As in ``datasets``, a removed column stays if a new dict has it."""
    removed = job.removed if new.in_place else job.removed - set(new.returned)
    every_name = dict.fromkeys([*original.columns, *new.returned, *job.schema.names])
    names = [name for name in every_name if name not in removed]
    untouched = [name for name in names if name in original.columns and name not in new.stored.columns]
    if new.resized and untouched:
        raise leftover_error(job, new.resized, untouched)

    same_columns = names == untouched == list(original.columns) and not job.schema.names
    rest = original if same_columns else original.only(untouched)
    if new.input_rows and not new.resized:
        rest = rest.select(get_positions(job.store, new.input_rows))
    if same_columns:
        return rest
    rest = Manifest(job.store, rest.columns.values(), new.stored.length)
    return rest.with_columns(new.stored.columns.get(name) or _as_declared(job, rest, name) for name in names)


def _as_declared(job: Job, rest: Manifest, name: str) -> Column:
    """An untouched column, in the type that ``schema`` gives it, if it gives one."""
    if not has_column(job.schema, name):
        return rest.columns[name]
    column, field = rest.columns.get(name), job.schema.field(name)
    if column and column.field.type == field.type and freeform.is_in(column.field) <= freeform.is_in(field):
        return column._replace(field=field)
    try:
        return reshape.rewrite(rest, field)
    except Mismatch as error:
        row = job.row_numbers(error.row or 0)
        raise TransformError(f"{job.name}: row {row}, column {name!r} does not fit the schema: {error}") from None


class Result(NamedTuple):
    manifest: Manifest
    seconds_saved: float  # what the calls that it reuses took to make
    rows_computed: int = 0
    invocations: int = 0
    errors: Sequence[Failure] = ()
    left_out: Positions = np.empty(0, np.int64)  # the input rows that failed, or that the limit did not reach


def entry_name(job: Job, files: Digests | None) -> str:
    named = "" if files is None else xxh3_128_hexdigest(files.tobytes())
    named += " distinct" * job.options["distinct"]
    return ending_with_key(digest_of(job.kind, str(job.key), job.input.digest, named), str(job.key))


def ending_with_key(digest: str, key: str) -> str:
    """The name of an entry, by which all results of one function are found without reading any."""
    return digest[:-KEY_DIGITS] + key[:KEY_DIGITS]


def load(job: Job, original: Manifest, entry: Record) -> Result:
    """The stored result, or its new columns beside an input that differs only in columns that were not read."""
    same_input = entry["identity"] == _identity(job, original)
    if same_input and (manifest := entries.stored_manifest(job.store, entry["dataset"])):
        return Result(manifest, entry["seconds"])
    columns = NewColumns.from_record(job.store, entry["made"])
    job.store.hold(columns.stored, columns.refs)
    if entry["basis"] == _basis(job, original, columns) and job.store.has(columns.refs):
        return Result(merge(job, original, columns), entry["seconds"])
    raise CacheError(f"the result of {job.name} has lost some of its data, or was made beside other columns")


def kept_rows(entry: Record) -> Ref | None:
    """The ``input_rows`` of a stored result."""
    rows = entry["made"]["kept"]
    return Ref(*rows) if rows else None


def describe(job: Job, original: Manifest, columns: NewColumns, seconds: float) -> Record:
    """The fields that a map's entry has."""
    return {
        "key": str(job.key),
        "input": original.digest,
        "made_by": lineage.behind(original.digest),
        "reads": list(job.input.columns),
        "whole_row": job.is_given_whole_row,
        "calls": job.calls,
        "seconds": seconds,
        "identity": _identity(job, original),
        "basis": _basis(job, original, columns),
        "made": columns.to_record(),
    }


def _identity(job: Job, original: Manifest) -> str:
    return digest_of(original.digest, job.options["remove_columns"])


def _basis(job: Job, original: Manifest, columns: NewColumns) -> str:
    """The digest of the input columns that show through where a call left them out."""
    staying = original.columns.keys() - job.removed
    return original.only(name for name in columns.partial if name in staying).digest


def forget(store: Store, key: str) -> list[str]:
    """Drop a function's whole results, on any input. It gives the segments of their calls, which remain."""
    segments = []
    for name in store.entries.digests():
        if name.endswith(key[:KEY_DIGITS]) and (entry := store.entries.read(name) or {}).get("key") == key:
            store.entries.delete(name)
            segments += entry["segments"]
    return list(dict.fromkeys(segments))
