"""A map's new columns, and how they come together with those that it leaves untouched."""

from typing import NamedTuple

from oncemap._errors import TransformError
from oncemap.cache import reshape
from oncemap.cache.manifest import Column, Manifest
from oncemap.cache.rows import get_positions
from oncemap.cache.store.store import Record, Ref, Store
from oncemap.engine.call.job import Job
from oncemap.table.types import Mismatch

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
    if name not in job.schema.names:
        return rest.columns[name]
    column, field = rest.columns.get(name), job.schema.field(name)
    if column and column.field.type == field.type:
        return column._replace(field=field)
    try:
        return reshape.rewrite(rest, field)
    except Mismatch as error:
        raise TransformError(f"{job.name}: row {error.row}, column {name!r} does not fit the schema: {error}") from None
