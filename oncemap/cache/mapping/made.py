"""What a map made, apart from the columns that merely pass through it, and how the two come together."""

from typing import NamedTuple

from oncemap._digests import digest_of
from oncemap._errors import TransformError
from oncemap.cache import reshape
from oncemap.cache.frame import Column, Frame
from oncemap.cache.mapping.job import Job
from oncemap.cache.rows import get_positions
from oncemap.cache.store.store import Record, Ref, Store
from oncemap.cache.types import Mismatch


class Made(NamedTuple):
    frame: Frame  # the columns that were stored
    returned: list[str]  # those, and the ones that came back unchanged, in the order of the function
    partial: list[str]  # those that some calls left out, and that so depend on the rest of the input
    in_place: bool
    kept: Ref | None  # the input row behind each output row, unless they are the same
    resized: str | None  # the first call that changed the number of rows, in words

    @property
    def refs(self) -> list[Ref]:
        return self.frame.refs + ([self.kept] if self.kept else [])

    def to_json(self) -> Record:
        return self._asdict() | {"frame": self.frame.manifest}

    @classmethod
    def from_json(cls, store: Store, data: Record) -> "Made":
        parts: Record = {
            "frame": Frame.from_manifest(store, data["frame"]),
            "kept": data["kept"] and Ref(*data["kept"]),
        }
        return cls(**data | parts)


def basis(job: Job, whole: Frame, names: list[str]) -> str:
    """The digest of some columns of the input, as far as they are there and not removed."""
    return whole.only(name for name in names if name in whole.columns and name not in job.options.remove_columns).digest


def identity(job: Job, whole: Frame) -> str:
    return digest_of(whole.digest, job.options.remove_columns)


def leftover_error(job: Job, resized: str, names: list[str]) -> TransformError:
    return TransformError(
        f"{job.name} {resized}, so the columns that it does not return no longer line up: {names}.\n"
        f"  Return them too, or pass remove_columns={names}. The calls are kept, and will not be made again."
    )


def merge(job: Job, whole: Frame, made: Made) -> Frame:
    """``{**row, **returned}`` for all rows. As in ``datasets``, a removed column stays if a new dict has it."""
    removed = set(job.options.remove_columns)
    removed -= set() if made.in_place else set(made.returned)
    names = [name for name in dict.fromkeys([*whole.columns, *made.returned, *job.schema.names]) if name not in removed]
    passed = [name for name in names if name in whole.columns and name not in made.frame.columns]
    if made.resized and passed:
        raise leftover_error(job, made.resized, passed)
    untouched = names == passed == list(whole.columns) and not job.schema.names
    source = whole if untouched else whole.only(passed)
    if made.kept and not made.resized:
        source = source.select(get_positions(job.store, made.kept))
    if untouched:
        return source
    rest = Frame(job.store, source.columns.values(), made.frame.length)
    columns = (made.frame.columns.get(name) or _passed(job, rest, name) for name in names)
    return Frame(job.store, columns, made.frame.length)


def _passed(job: Job, rest: Frame, name: str) -> Column:
    """A column that the function did not make, in the type that ``schema`` gives it, if it gives one."""
    if name not in job.schema.names:
        return rest.columns[name]
    column, field = rest.columns.get(name), job.schema.field(name)
    if column and column.field.type == field.type:
        return column._replace(field=field)
    try:
        return reshape.rewrite(rest, field)
    except Mismatch as error:
        raise TransformError(f"{job.name}: row {error.row}, column {name!r} does not fit the schema: {error}") from None
