"""What comes of calls: failures, and the table in which outputs are kept.

A column that a call returned is there under its own name. One that it left out, or returned as it was given, takes no
space: then a flag column says, for each row, which of the three it was. Without flags every row is ``STORED``, and
flags of the null type mean that every row is ``SAME``. It may also have the side columns of ``own``.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import TransformError
from oncemap.cache import Ref, Store, combine
from oncemap.engine.call import own
from oncemap.engine.call.job import Job
from oncemap.table import Mismatch, Positions, as_arrow, common_schema, has_column
from oncemap.table.categories import has_categories
from oncemap.table.columns import Part, parts_of, table_of

ABSENT, STORED, SAME, MIXED = range(4)
LENGTH = "__oncemap__"  # always there, so that outputs without columns still have a length
IN_PLACE = "__oncemap__in_place"  # there if a call returned the very row or batch that it was given
LENGTH_FIELD = pa.field(LENGTH, pa.null(), metadata={"own": "listed"})  # release 0.1.0 widened with no such record
_FLAG = "__oncemap__:"


class Output(NamedTuple):
    """Call ``calls[i]`` gave the next ``counts[i]`` rows of the table."""

    calls: Positions
    counts: Positions
    table: pa.Table
    seconds: float = 0.0


class Shard(NamedTuple):
    """The outputs of some calls, one after another."""

    ref: Ref
    schema: pa.Schema
    seconds: float  # what one of its calls took, on average


class Stored(NamedTuple):
    """An Output, once in the store."""

    calls: Positions
    counts: Positions
    shard: Shard


def flag(name: str) -> str:
    return _FLAG + name


def returned(schema: pa.Schema) -> list[str]:
    """The names that the calls returned, in order."""
    names = (name for name in schema.names if name not in (LENGTH, IN_PLACE) and not own.is_side(name))
    return list(dict.fromkeys(name.removeprefix(_FLAG) for name in names))


def layout_of(schema: pa.Schema) -> own.Layout:
    return own.Layout(returned(schema), has_column(schema, IN_PLACE))


def lists_own_types(schema: pa.Schema) -> bool:
    return has_column(schema, LENGTH) and bool(schema.field(LENGTH).metadata)


def state(schema: pa.Schema, name: str) -> int:
    if (place := schema.get_field_index(flag(name))) >= 0:
        return SAME if pa.types.is_null(schema.field(place).type) else MIXED
    return STORED if schema.get_field_index(name) >= 0 else ABSENT


def flags(table: pa.Table, name: str) -> np.ndarray[Any, np.dtype[np.int8]]:
    uniform = state(table.schema, name)
    return table[flag(name)].to_numpy() if uniform == MIXED else np.full(len(table), uniform, np.int8)


def join(tables: list[pa.Table]) -> pa.Table:
    """One table of them all that loses nothing of any, or a Mismatch if there can be none."""
    schemas = _distinct(table.schema for table in tables)
    has_own_categories = any(has_categories(it.type) for it in schemas[0] if not own.is_side(it.name))
    if len(tables) == 1 or (len(schemas) == 1 and not has_own_categories):
        return combine(tables, schemas[0])
    if len({(lists_own_types(table.schema), bool(len(table))) for table in tables}) > 1 or not len(tables[0]):
        raise Mismatch("only a table's rows can list what it was")
    common = reduce(common_schema, schemas)
    layouts = [own.layout_bytes(*layout_of(table.schema)) for table in tables]
    every = list(map(parts_of, tables))
    if len(set(layouts)) > 1 or has_column(common, own.LAYOUT):
        for parts, layout in zip(every, layouts, strict=True):
            _add_side(parts, own.LAYOUT, layout)
    for name in returned(common):
        if len({state(schema, name) for schema in schemas}) > 1:
            for parts, table in zip(every, tables, strict=True):
                parts[flag(name)] = pa.field(flag(name), pa.int8()), as_arrow(flags(table, name))
        if has_column(common, name):
            _add_own_types(every, name)
    tables = [table_of(parts.values()) for parts in every]
    return combine(tables, reduce(common_schema, _distinct(table.schema for table in tables)))


def _distinct(schemas: Iterable[pa.Schema]) -> list[pa.Schema]:
    return list({schema.serialize().to_pybytes(): schema for schema in schemas}.values())


def _add_own_types(every: list[dict[str, Part]], name: str) -> None:
    having = {place: parts[name] for place, parts in enumerate(every) if name in parts}
    typed = [field for field, _ in having.values() if not pa.types.is_null(field.type)]
    if any(field.metadata != typed[0].metadata for field in typed):
        raise Mismatch("its values have different meanings", name)
    types = {place: own.type_bytes(*part) for place, part in having.items()}
    if len(set(types.values())) == 1 and not any(own.types_of(name) in parts for parts in every):
        return
    nothing = own.type_bytes(pa.field(name, pa.null()))
    for place, parts in enumerate(every):
        _add_side(parts, own.types_of(name), types.get(place, nothing))


def _add_side(parts: dict[str, Part], name: str, value: bytes) -> None:
    if name not in parts:
        column = own.side_column([value], np.zeros(len(parts[LENGTH][1])))
        parts[name] = pa.field(name, column.type), column


def store_outputs(store: Store, outputs: list[Output]) -> list[Stored]:
    """Write outputs as one shard, or as several if they cannot be joined.

    The list is emptied, so that the outputs' memory is free again while their joined copy is being written.
    """
    if not outputs:
        return []
    outputs.sort(key=lambda output: output.calls[0])
    try:
        table = join([output.table for output in outputs])
    except Mismatch:
        return [stored for alike in _apart(outputs) for stored in store_outputs(store, alike)]
    calls, counts = np.concatenate([one.calls for one in outputs]), np.concatenate([one.counts for one in outputs])
    seconds = sum(output.seconds for output in outputs) / len(calls)
    outputs.clear()
    return [Stored(calls, counts, Shard(store.put_shard(table), table.schema, seconds))]


def _apart(outputs: list[Output]) -> list[list[Output]]:
    """By their schemas, in two halves of those."""
    by_schema: dict[tuple[bytes, bool], list[Output]] = {}
    for output in outputs:
        by_schema.setdefault((output.table.schema.serialize().to_pybytes(), bool(len(output.table))), []).append(output)
    alike = list(by_schema.values()) if len(by_schema) > 1 else [[output] for output in outputs]
    return [list(chain.from_iterable(half)) for half in (alike[: len(alike) // 2], alike[len(alike) // 2 :])]


class Failed(NamedTuple):
    """``error`` is what the function raised, or a Mismatch whose ``row``, if it has one, counts in the input."""

    calls: Positions
    error: BaseException
    fatal: bool = False  # even under on_error="skip"


def rows_in_words(job: Job, calls: Positions | Sequence[int]) -> str:
    first, last = map(job.row_numbers, (job.rows(int(calls[0]))[0], job.rows(int(calls[-1]))[-1]))
    if first == last:
        return f"row {first}"
    are_adjacent = calls[-1] - calls[0] < len(calls)
    return f"rows {first} to {last}" if are_adjacent else f"{len(calls)} rows from {first} to {last}"


def misfit(job: Job, error: Mismatch, rows: str, is_conflict: bool = False) -> TransformError:
    column = "" if error.column is None else f", column {error.column!r}"
    place = rows if error.row is None else f"row {job.row_numbers(error.row)}"
    lines = [f"{job.name} returned something that cannot be kept, for {place}{column}: {error}"]
    if is_conflict:
        skipping = "To skip such answers, give" if job.options["on_error"] == "skip" else "Give"
        lines.append(f'{skipping} the type of {error.column!r} in schema=, or "json" there to keep any value as it is.')
    return TransformError("\n  ".join(lines))


def as_error(job: Job, failed: Failed, kept: bool = False) -> TransformError:
    calls, error, fatal = failed
    if isinstance(error, Mismatch):
        return misfit(job, error, rows_in_words(job, calls))
    lines = [f"{job.name} raised {type(error).__name__} on {rows_in_words(job, calls)}: {error}"]
    missing_key = error.args[0] if isinstance(error, KeyError) and error.args else None
    if isinstance(missing_key, str) and missing_key not in job.columns:
        lines.append(f"If {error} is meant as a column, there is none. The columns are {list(job.columns)}.")
    if not fatal:
        remedies = 'retries= tries a call again, and on_error="skip" leaves its rows out.'
        lines.append(f"Finished calls are kept. {remedies}" if kept else remedies)
    made = TransformError("\n  ".join(lines))
    made.__cause__ = error
    return made
