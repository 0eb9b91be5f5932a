"""One column of a map's result. Its type follows from the own types of the rows in use, in their order, and so from
nothing that happened to be stored beside them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from oncemap._lazy import lazy
from oncemap.cache import Column, Manifest, Rows, store_tables
from oncemap.engine.call import own
from oncemap.engine.call.cells import declared_part
from oncemap.engine.call.exact import exact_values
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import Shard
from oncemap.engine.call.own import OwnType
from oncemap.table import (
    Mismatch,
    Positions,
    as_arrow,
    categories,
    conform,
    depth,
    freeform,
    groups,
    has_column,
    only_columns,
)
from oncemap.table.fields import common_field, lacks_keys

_CODES = (pa.int8(), pa.int16(), pa.int32(), pa.int64())


class Run(NamedTuple):
    """Some of a result's rows that are in one shard."""

    shard: Shard
    places: Positions  # in the result, in order
    rows: Positions  # in the shard
    start: float  # the first place, or for calls that gave no rows where that would be


class Vote(NamedTuple):
    start: float
    type: bytes
    run: Run


class OutputColumn:
    """A row that is in no run is null."""

    def __init__(self, job: Job, name: str, runs: list[Run], rows: Rows) -> None:
        self._job, self._name, self._rows = job, name, rows
        self._is_declared = has_column(job.schema, name)
        self._runs = [run for run in runs if has_column(run.shard.schema, name)]

    def _stored(self, run: Run) -> pa.Field:
        return run.shard.schema.field(self._name)

    def _in_shard(self, run: Run) -> pa.ChunkedArray:
        return self._job.store.get(run.shard.ref)[self._name]

    def _votes(self, run: Run) -> Iterator[Vote]:
        field, side = self._stored(run), own.types_of(self._name)
        if not has_column(run.shard.schema, side):
            column = self._in_shard(run) if categories.has_categories(field.type) else None
            yield Vote(run.start, own.type_bytes(field, column), run)
            return
        types, codes = own.read_side(self._job.store.get(run.shard.ref), side, run.rows)
        for data, chosen in zip(types, groups(codes), strict=True):
            yield Vote(float(run.places[chosen[0]]), data, run._replace(rows=run.rows[chosen]))

    @lazy
    def _own_types(self) -> list[OwnType]:
        """Among several types, one whose rows are all null has no say."""
        votes = sorted((vote for run in self._runs for vote in self._votes(run)), key=lambda vote: vote.start)
        types = {data: own.read_type(data) for data in dict.fromkeys(vote.type for vote in votes)}
        if len({each.field.type for each in types.values()} - {pa.null()}) <= 1:
            return list(types.values())
        valid = {run.shard.ref: self._in_shard(run).is_valid().to_numpy() for run in self._runs}
        filled = {vote.type for vote in votes if valid[vote.run.shard.ref][vote.run.rows].any()}
        return [each for data, each in types.items() if data in filled] or [next(iter(types.values()))]

    @lazy
    def field(self) -> pa.Field:
        if self._is_declared and self._runs:
            return self._stored(self._runs[0])
        fields = [each.field for each in self._own_types]
        field = common_field(self._name, fields)
        if freeform.has_empty_dict(field.type) and freeform.suits_fields(fields):
            return freeform.field(self._name)
        misfits = [] if freeform.is_in(field) else list(self._misfits(field.type))
        if misfits and not freeform.suits_fields(fields):
            raise min(misfits, key=lambda misfit: misfit.row or 0)
        return freeform.field(self._name) if misfits else field

    def check(self) -> None:
        """Raise Mismatch if no type holds the rows."""
        self.field  # noqa: B018

    def _misfits(self, kind: pa.DataType) -> Iterator[Mismatch]:
        """Values are cast when they are read, which must not fail then: a large integer does not fit a float."""
        for run in self._runs:
            if self._stored(run).type not in (kind, pa.null()) and not freeform.is_in(self._stored(run)):
                try:
                    conform(self._in_shard(run).take(as_arrow(run.rows)), categories.decoded_type(kind))
                except Mismatch as error:
                    yield error.at(row=int(run.places[error.row or 0]))

    @property
    def is_padded(self) -> bool:
        if self._is_declared or not self.field.type.num_fields or freeform.is_in(self.field):
            return False
        kind, kinds = self.field.type, (each.field.type for each in self._own_types)
        if depth(kind) == 1:  # there may be thousands, and those with all the keys need no closer look
            kinds = (each for each in kinds if each.num_fields < kind.num_fields)
        return any(each.is_padded for each in self._own_types) or any(lacks_keys(each, kind) for each in kinds)

    def column(self) -> Column:
        """It points at the shards, unless their values cannot be cast to what it must hold."""
        field = self.field
        typed = [self._stored(run) for run in self._runs if not pa.types.is_null(self._stored(run).type)]
        has_json = any(map(freeform.is_in, (field, *typed)))
        if has_json and any((each.type, each.metadata) != (field.type, field.metadata) for each in typed):
            return self._stored_afresh(field, self._recoded(field))
        if not categories.has_categories(field.type):
            return Column(field, self._name, self._rows)
        plain = Column(field.with_type(categories.decoded_type(field.type)), self._name, self._rows)
        manifest = Manifest(self._job.store, [plain], len(self._rows))
        empty = {path: self._categories(path, kind, manifest) for path, kind in categories.places(field.type)}
        chunks = (categories.encoded(chunk, empty) for table in manifest.tables() for chunk in table.column(0).chunks)
        kind = categories.encoded(pa.nulls(0, plain.field.type), empty).type
        return self._stored_afresh(field.with_type(kind), chunks)

    def _stored_afresh(self, field: pa.Field, chunks: Iterator[Any]) -> Column:
        schema = pa.schema([field])
        tables = (pa.Table.from_arrays([chunk], schema=schema) for chunk in chunks)
        stored = store_tables(self._job.store, tables)
        return Column(field, self._name, stored.columns[self._name].rows if stored.length else Rows([]))

    def _recoded(self, field: pa.Field) -> Iterator[Any]:
        """The values as JSON where they were stored with types, or the other way round."""
        length = len(self._rows)
        step = Manifest(self._job.store, [Column(field, self._name, self._rows)], length).block
        for start in range(0, length, step):
            values: list[Any] = [None] * min(step, length - start)
            for run in self._runs:
                first, last = run.places.searchsorted([start, start + step])
                if first < last:
                    table = only_columns(self._job.store.get(run.shard.ref), own.with_sides(self._name))
                    found = exact_values(table.take(as_arrow(run.rows[first:last])), self._name)
                    for place, value in zip(run.places[first:last].tolist(), found, strict=True):
                        values[place - start] = value
            yield declared_part(field, values)[1]

    def _categories(self, path: categories.Path, kind: pa.DictionaryType, values: Manifest) -> pa.DictionaryArray:
        """Those of each call in turn. What a packed row's batch had is no part of it, so there they are sorted."""
        import pyarrow.compute as pc

        is_packed = self._job.packs_rows and not kind.ordered
        listed = [] if is_packed else [it.categories[path] for it in self._own_types if path in it.categories]
        chunks = (chunk for table in values.tables() for chunk in table.column(0).chunks)
        used = [leaves.unique() for chunk in chunks if (leaves := categories.leaves_at(chunk, path)) is not None]
        every = [conform(each, kind.value_type) for each in (*listed, *used)]
        distinct = pa.chunked_array(every, kind.value_type).unique().drop_null()
        distinct = distinct.take(pc.sort_indices(distinct)) if is_packed else distinct
        least = 0 if is_packed and kind.index_type.bit_width < 32 else kind.index_type.bit_width
        wide_enough = (each for each in (kind.index_type, *_CODES) if each.bit_width >= least)
        fitting = (
            each for each in wide_enough if len(distinct) < 2 ** (each.bit_width - pa.types.is_signed_integer(each))
        )
        codes = pa.nulls(0, min(fitting, key=lambda each: each.bit_width))
        return pa.DictionaryArray.from_arrays(codes, distinct, ordered=kind.ordered)
