"""What a function returned, as an output table."""

import copy
import inspect
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from operator import is_
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap.engine.call import own
from oncemap.engine.call.cells import declared_part, stored_parts
from oncemap.engine.call.exact import exact_values
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import IN_PLACE, LENGTH, LENGTH_FIELD, Failed, Output, flag, lists_own_types
from oncemap.table import freeform
from oncemap.table.arrays import Positions, as_arrow, as_flags
from oncemap.table.columns import Part, parts_of, table_of
from oncemap.table.digests import column_digest
from oncemap.table.features import described
from oncemap.table.formats import to_batch
from oncemap.table.shapes import shape_of
from oncemap.table.types import Mismatch
from oncemap.table.values import has_maps, split_dicts, split_rows, types_in

KEEP = "keep"  # the one column of a filter's outputs
_IMMUTABLE = {str, bytes, int, float, bool, NoneType}


class Given:
    """Some input rows in the function's format, with the means to tell whether it hands a column back unchanged."""

    def __init__(self, job: Job, table: pa.Table) -> None:
        self.job, self.table = job, table
        self.batch = to_batch(table, job.options["batch_format"])
        is_python = job.options["batch_format"] == "python"
        self._handed = {name: cells[:] for name, cells in self.batch.items()} if is_python else {}

    def only(self, places: list[int]) -> "Given":
        """Some of the rows that a per-row function was given."""
        some = copy.copy(self)
        some.table = self.table.take(places) if self.table.num_columns else self.table.slice(0, len(places))
        some._handed = {name: [cells[at] for at in places] for name, cells in self._handed.items()}
        return some

    def unchanged(self, name: str, cells: Any) -> bool:
        place = self.table.schema.get_field_index(name)
        is_column = isinstance(cells, Sized) and getattr(cells, "shape", None) != ()
        if place < 0 or not is_column or len(cells) != len(self.table):
            return False
        column, form = self.table.column(place), self.job.options["batch_format"]
        if form == "arrow":
            chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
            alike = isinstance(cells, pa.Array | pa.ChunkedArray) and cells.equals(column)
            return alike and column_digest(chunks) == column_digest(column.chunks)  # 0.0 "equals" -0.0
        if form == "python":
            if not isinstance(cells, list) or not all(map(is_, cells, self._handed[name])):
                return False
            if not set(map(type, cells)) - _IMMUTABLE:
                return True
        elif form == "numpy" and isinstance(cells, np.ndarray) and not np.may_share_memory(cells, self.batch.get(name)):
            return False
        # The very objects that it was given may have been changed inside, so compare them with new ones.
        fresh = to_batch(self.table.select([place]), form)[name]
        if form == "pandas":
            return str(getattr(cells, "dtype", "")) == str(fresh.dtype) and _alike(cells.tolist(), fresh.tolist())
        return _alike(cells, list(fresh) if isinstance(cells, list) else fresh)


def _alike(a: object, b: object) -> bool:
    """Stricter than ``==``, for which 1, 1.0 and True are the same."""
    try:
        return pickle.dumps(a) == pickle.dumps(b)
    except Exception:
        return False


class RowResults(NamedTuple):
    """What a per-row function has given so far for some rows. A row that is in ``errors`` has None as its result.

    Most functions return one column, and it is quicker to keep its cells than their dicts. So with ``only_key``, each
    result stands for a dict of that key alone, except at the places in ``whole``.
    """

    given: Given
    calls: Positions
    results: list[Any]
    in_place: set[int]  # the places of the results that are the very row that was given
    errors: dict[int, Exception]
    only_key: str | None
    whole: set[int]

    def likely_only_key(self) -> str | None:
        """For the rows that come next."""
        if self.whole or self.in_place or not self.results:
            return None
        if self.only_key is not None:
            return self.only_key
        last = self.results[-1]
        is_alone = self.given.job.kind == "map" and type(last) is dict and len(last) == 1
        return key if is_alone and type(key := next(iter(last))) is str else None

    def converted(self) -> tuple[list[Output], list[Failed]]:
        """The results that can be kept, and the others as failures."""
        if (key := self.only_key) is None:
            return self._converted()
        if len(self.results) == len(self.calls) and not self.whole and not self.errors:
            with suppress(Mismatch):
                table = _table(self.given, {key: self.results}, False, {})
                return [Output(self.calls, np.ones(len(table), np.int64), table)], []
        results = [result if at in self.whole else {key: result} for at, result in enumerate(self.results[:])]
        return self._replace(results=results)._converted()

    def _converted(self) -> tuple[list[Output], list[Failed]]:
        done, errors = len(self.results), dict(self.errors)  # another thread may be adding to them
        places = [at for at in range(done) if at not in errors] if errors else range(done)
        outputs: list[Output] = []
        with suppress(Mismatch):
            outputs = [self._output(places)] if places else []
        for alike in self._by_shape(places) if places and not outputs else ():
            outputs += _fitting(self._output, alike, errors)
        return outputs, [Failed(self.calls[[at]], errors[at]) for at in sorted(errors)]

    def _by_shape(self, places: Sequence[int]) -> Iterable[list[int]]:
        alike: dict[object, list[int]] = {}
        for at in places:
            try:
                shape = shape_of(self.results[at])
            except RecursionError:
                shape = None
            alike.setdefault(shape, []).append(at)
        return alike.values()

    def _output(self, places: Sequence[int]) -> Output:
        ones = np.ones(len(places), np.int64)
        if len(places) == len(self.calls):
            return Output(self.calls, ones, _of_rows(self.given, self.results, self.in_place))
        chosen = list(places)
        results = [self.results[at] for at in chosen]
        in_place = {place for place, at in enumerate(chosen) if at in self.in_place}
        return Output(self.calls[chosen], ones, _of_rows(self.given.only(chosen), results, in_place))


def _fitting(
    output_of: Callable[[Sequence[int]], Output], places: Sequence[int], errors: dict[int, Exception]
) -> list[Output]:
    """Some rows in parts that can be converted. Whether those have a type in common is for the whole result to say."""
    try:
        return [output_of(places)]
    except Mismatch as error:
        if len(places) == 1:
            errors[places[0]] = error.without_row()
            return []
    half = len(places) // 2
    return _fitting(output_of, places[:half], errors) + _fitting(output_of, places[half:], errors)


def _of_rows(given: Given, results: list[Any], in_place: set[int]) -> pa.Table:
    """The outputs of a per-row function."""
    if given.job.kind == "filter":
        return _verdicts(results, len(results))
    if types_in(results) == {dict}:
        columns, ragged = split_dicts(results)
    else:
        results = [_as_mapping(result, "a dict", row) for row, result in enumerate(results)]
        columns, ragged = split_rows(results)
    present = {name: np.array([name in result for result in results], np.int8) for name in ragged}
    table = _table(given, columns, bool(in_place), present)
    are_in_order = not ragged and (len(columns) < 2 or len(set(map(tuple, results))) == 1)
    if are_in_order and len(in_place) in (0, len(results)):
        return table
    numbers: dict[tuple[tuple[str, ...], bool], int] = {}
    codes = [numbers.setdefault((tuple(result), at in in_place), len(numbers)) for at, result in enumerate(results)]
    return table.append_column(own.LAYOUT, own.side_column([own.layout_bytes(*pair) for pair in numbers], codes))


def of_batch(given: Given, result: Any) -> pa.Table:
    """The outputs of a function that was handed ``given.batch``: a batch, or one row as a table or frame."""
    job, rows = given.job, len(given.table)
    if job.kind == "filter":
        return _verdicts(result if job.options["batched"] else _one(result), rows)
    columns = dict(_as_mapping(result, "a dict of columns, a table or a frame", None))
    if not job.options["batched"]:
        columns = {name: _one(cell) for name, cell in columns.items()}
    table = _table(given, columns, result is given.batch, {})
    if len(table) != rows and (job.unit == "row" or not job.options["batched"]):
        remedy = 'To change the number of rows, use batched=True with reuse="batch"'
        raise Mismatch(f"it gave {len(table)} rows for {rows}, but each row must give one. {remedy}")
    return table


def of_packed(given: Given, calls: Positions, result: Any) -> tuple[list[Output], list[Failed]] | None:
    """Packed rows whose outputs do not fit together, in parts that do. None, unless each row has its outputs."""
    try:
        columns = _as_mapping(result, "", None)
    except Mismatch:
        return None
    are_sliced = all(isinstance(cells, list | tuple) or getattr(cells, "ndim", 0) for cells in columns.values())
    if given.job.kind == "filter" or not are_sliced or any(len(cells) != len(calls) for cells in columns.values()):
        return None

    def output_of(places: Sequence[int]) -> Output:
        rows = slice(places[0], places[-1] + 1)
        part = {name: getattr(cells, "iloc", cells)[rows] for name, cells in columns.items()}
        table = _table(given.only(list(places)), part, result is given.batch, {})
        return Output(calls[list(places)], np.ones(len(places), np.int64), table)

    errors: dict[int, Exception] = {}
    outputs = _fitting(output_of, range(len(calls)), errors)
    return outputs, [Failed(calls[[at]], error) for at, error in errors.items()]


def _one(cell: Any) -> Any:
    is_column = isinstance(cell, pa.Array | pa.ChunkedArray) or type(cell).__name__ == "Series"
    return cell if is_column else [cell]


def _as_mapping(result: Any, expected: str, row: int | None) -> Mapping[Any, Any]:
    library, kind = type(result).__module__.partition(".")[0], type(result).__name__
    if isinstance(result, Mapping):
        return result
    if row is not None and (library, kind) == ("pandas", "Series"):
        return dict(result)
    if isinstance(result, pa.Table | pa.RecordBatch):
        return _unique(zip(result.column_names, result.columns, strict=True), row)
    if kind == "DataFrame" and library == "polars":
        return _unique(((column.name, column) for column in result), row)
    if hasattr(result, "reset_index") and result.ndim == 2:
        named = set(result.index.names) - {None, *result.columns}  # the keys of a groupby, say
        return _unique((result.reset_index() if named else result).items(), row)
    if inspect.iscoroutine(result):
        result.close()
        raise Mismatch("it is a coroutine; pass the `async def` function itself", row=row)
    hint = "; is a `return` missing?" if result is None else ""
    raise Mismatch(f"it is {'None' if result is None else f'of type {kind}'}, not {expected}{hint}", row=row)


def _unique(items: Iterable[tuple[Any, Any]], row: int | None) -> dict[Any, Any]:
    """A table's columns by name. A table that stands for one row gives that row."""
    columns: dict[Any, Any] = {}
    for name, column in items:
        if name in columns:
            raise Mismatch("it has two columns of that name", name, row)
        if row is not None and len(column) != 1:
            raise Mismatch(f"it is a table of {len(column)} rows; use batched=True to return several", row=row)
        columns[name] = column if row is None else next(iter(column))
    return columns


def _verdicts(results: Any, rows: int) -> pa.Table:
    if isinstance(results, pa.Array | pa.ChunkedArray):
        results = results.to_pylist()
    if isinstance(results, str | Mapping) or not isinstance(results, Iterable) or getattr(results, "ndim", 1) != 1:
        raise Mismatch(f"it is of type {type(results).__name__}, not one true or false for each row")
    if not isinstance(results, list):
        results = results.tolist() if hasattr(results, "tolist") else list(results)
    if len(results) != rows:
        raise Mismatch(f"it gave {len(results)} answers for {rows} rows")
    try:
        answers = bytes(results)  # by far the quickest way through a list of bools
    except (TypeError, ValueError):
        answers = bytes(_truth(result, row) for row, result in enumerate(results))
    return table_of([(pa.field(KEEP, pa.bool_()), as_flags(answers)), (LENGTH_FIELD, pa.nulls(rows))])


def _truth(result: Any, row: int) -> bool:
    if inspect.iscoroutine(result):
        _as_mapping(result, "", row)
    if isinstance(result, Mapping):
        raise Mismatch("it is a dict, where a filter gives true or false; is `map` meant?", row=row)
    try:
        return type(result).__name__ != "NAType" and bool(result.as_py() if isinstance(result, pa.Scalar) else result)
    except (TypeError, ValueError):
        raise Mismatch(f"it is of type {type(result).__name__}, which is neither true nor false", row=row) from None


def _table(given: Given, columns: Mapping[Any, Any], in_place: bool, present: Mapping[str, Any]) -> pa.Table:
    parts: list[Part] = []
    lengths: dict[str, int] = {}
    for name, cells in columns.items():
        if not isinstance(name, str) or name.startswith(LENGTH):
            raise Mismatch(f"{name!r} cannot be the name of a column")
        if name in present or not given.unchanged(name, cells):
            try:
                stored = stored_parts(given.job, name, cells)
            except Mismatch as error:  # its row is one of the input's only if it has as many
                aligned = error.row is not None and len(cells) == len(given.table)
                raise Mismatch(str(error), name, error.row if aligned else None) from None
        elif in_place and not given.job.converts_together:  # it may have been left as it was only to be removed
            continue
        else:
            stored = [(pa.field(flag(name), pa.null()), pa.nulls(len(cells)))]
        parts += stored
        lengths[name] = len(stored[0][1])
        if name in present:
            parts.append((pa.field(flag(name), pa.int8()), as_arrow(present[name])))
    if len(set(lengths.values())) > 1:
        raise Mismatch(f"its columns differ in length: {lengths}")
    rows = next(iter(lengths.values()), len(given.table))
    marks = [LENGTH_FIELD, pa.field(IN_PLACE, pa.null())] if in_place else [LENGTH_FIELD]
    parts += [(mark, pa.nulls(rows)) for mark in marks]
    return table_of(parts)


def cast(job: Job, outputs: pa.Table) -> pa.Table:
    """Outputs that were stored with no ``schema``, as they would have been with this one."""
    parts = parts_of(outputs)
    for declared in job.schema:
        name = declared.name
        sides = [side for side in (own.types_of(name), own.exact_of(name)) if side in parts]
        if name not in parts or (declared.equals(outputs.schema.field(name), check_metadata=True) and not sides):
            continue
        needs_values = has_maps(declared.type) or freeform.is_in(declared)
        if needs_values and not lists_own_types(outputs.schema):
            raise Mismatch("which keys a dict had is not known")
        is_plain = not (needs_values or sides or described(declared) or freeform.is_in(outputs.schema.field(name)))
        parts[name] = declared_part(declared, outputs[name] if is_plain else exact_values(outputs, name))
        for side in sides:
            del parts[side]
    return table_of(parts.values())
