"""What comes of calls: failures, and the table in which outputs are kept.

A column that a call returned is there under its own name. One that it left out, or returned as it was given, takes no
space: then a flag column says, for each row, which of the three it was. Without flags every row is ``STORED``, and
flags of the null type mean that every row is ``SAME``.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import TransformError
from oncemap.cache import Ref, Store, combine
from oncemap.engine.call.job import Job
from oncemap.table import Mismatch, Positions, as_arrow, common_schema

ABSENT, STORED, SAME, MIXED = range(4)
LENGTH = "__oncemap__"  # always there, so that outputs without columns still have a length
IN_PLACE = "__oncemap__in_place"  # there if a call returned the very row or batch that it was given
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
    return list(dict.fromkeys(name.removeprefix(_FLAG) for name in schema.names if name not in (LENGTH, IN_PLACE)))


def state(schema: pa.Schema, name: str) -> int:
    if (place := schema.get_field_index(flag(name))) >= 0:
        return SAME if pa.types.is_null(schema.field(place).type) else MIXED
    return STORED if schema.get_field_index(name) >= 0 else ABSENT


def flags(table: pa.Table, name: str) -> np.ndarray[Any, np.dtype[np.int8]]:
    uniform = state(table.schema, name)
    return table[flag(name)].to_numpy() if uniform == MIXED else np.full(len(table), uniform, np.int8)


def join(tables: list[pa.Table]) -> pa.Table:
    """One table of them all, or a Mismatch if their types have nothing in common."""
    schemas = list({table.schema: None for table in tables})
    for name in returned(reduce(common_schema, schemas)):
        if len({state(schema, name) for schema in schemas}) > 1:
            tables = [_with_flags(table, name) for table in tables]
    return combine(tables, reduce(common_schema, (table.schema for table in tables)))


def _with_flags(table: pa.Table, name: str) -> pa.Table:
    column, place = as_arrow(flags(table, name)), table.schema.get_field_index(flag(name))
    return table.append_column(flag(name), column) if place < 0 else table.set_column(place, flag(name), column)


def store_outputs(store: Store, outputs: list[Output]) -> list[Stored]:
    """Write outputs as one shard. Those whose types conflict are kept too, apart: the result will say so.

    The list is emptied, so that the outputs' memory is free again while their joined copy is being written.
    """
    if not outputs:
        return []
    outputs.sort(key=lambda output: output.calls[0])
    try:
        table = join([output.table for output in outputs])
    except Mismatch:
        half = len(outputs) // 2
        return store_outputs(store, outputs[:half]) + store_outputs(store, outputs[half:])
    calls, counts = np.concatenate([one.calls for one in outputs]), np.concatenate([one.counts for one in outputs])
    seconds = sum(output.seconds for output in outputs) / len(calls)
    outputs.clear()
    return [Stored(calls, counts, Shard(store.put(table), table.schema, seconds))]


class Failed(NamedTuple):
    """``error`` is what the function raised, or a Mismatch whose ``row``, if it has one, counts in the input."""

    calls: Positions
    error: BaseException
    fatal: bool = False  # even under on_error="skip"


def rows_in_words(job: Job, calls: Positions | Sequence[int]) -> str:
    first, last = job.rows(int(calls[0]))[0], job.rows(int(calls[-1]))[-1]
    if first == last:
        return f"row {first}"
    are_adjacent = calls[-1] - calls[0] < len(calls)
    return f"rows {first} to {last}" if are_adjacent else f"{len(calls)} rows from {first} to {last}"


def misfit(job: Job, error: Mismatch, rows: str) -> TransformError:
    column = "" if error.column is None else f", column {error.column!r}"
    place = rows if error.row is None else f"row {error.row}"
    return TransformError(f"{job.name} returned something that cannot be kept, for {place}{column}: {error}")


def as_error(job: Job, failed: Failed, kept: bool = False) -> TransformError:
    calls, error, fatal = failed
    if isinstance(error, Mismatch):
        can_be_skipped = fatal and error.column is not None and job.options["on_error"] == "skip"
        remedy = f"\n  To skip such answers, give the type of {error.column!r} in schema=. The other calls are kept."
        return TransformError(f"{misfit(job, error, rows_in_words(job, calls))}{remedy if can_be_skipped else ''}")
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
