"""All that is needed to make a map's calls, in this process or another."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from oncemap._errors import TransformError, warn
from oncemap.cache import Manifest, Store
from oncemap.engine.call.pace import Pace
from oncemap.engine.call.streamed import Streamed
from oncemap.engine.drift import Drift, drift_since
from oncemap.engine.options import MapOptions, Reuse, Workers, seconds_apart, unit_of
from oncemap.engine.outside.checker import Checker
from oncemap.engine.wrapper import is_async, recipe
from oncemap.fingerprint import Key, columns_read, recipe_key
from oncemap.table import FILES, Positions, declared_schema

_ASYNC_CALLS = 16  # how many calls of an async function overlap, unless `workers` says
_Rows = TypeVar("_Rows", int, Positions)


class Job(NamedTuple):
    """A call is the unit of reuse. An invocation runs the function once, for one call or for rows packed together."""

    kind: str  # "map" or "filter"
    name: str
    function: Callable[..., Any]
    options: MapOptions
    key: Key
    input: Manifest  # only the columns that the function reads
    columns: tuple[str, ...]  # all of them, for error messages
    schema: pa.Schema
    nested: bool  # in a step that gives the warnings, and wants the function's errors as they are
    checker: Checker  # this process's own
    is_given_whole_row: bool
    pace: Pace | None
    streamed: Streamed | None = None

    @property
    def store(self) -> Store:
        return self.input.store

    @property
    def unit(self) -> Reuse:
        return unit_of(self.options)

    @property
    def removed(self) -> set[str]:
        return set(self.options["remove_columns"] or ())

    @property
    def batch_size(self) -> int:
        return self.options["batch_size"] or max(1, self.input.length)

    @property
    def rows_per_call(self) -> int:
        return self.batch_size if self.options["batched"] and self.unit != "row" else 1

    @property
    def calls_per_invocation(self) -> int:
        return self.batch_size if self.packs_rows else 1

    @property
    def packs_rows(self) -> bool:
        return self.options["batched"] and self.unit == "row"

    @property
    def converts_together(self) -> bool:
        """Whether the outputs of several calls are converted as one. Which calls those are must leave no trace."""
        return self.packs_rows or (not self.options["batched"] and self.options["batch_format"] in ("python", "numpy"))

    @property
    def calls(self) -> int:
        """Calls in the whole map."""
        return -(-self.input.length // self.rows_per_call)

    def rows(self, call: int) -> range:
        return range(call * self.rows_per_call, min((call + 1) * self.rows_per_call, self.input.length))

    def rows_of(self, calls: Positions) -> Positions:
        if (size := self.rows_per_call) == 1:
            return calls
        rows = (calls[:, None] * size + np.arange(min(size, self.input.length))).ravel()
        return rows[rows < self.input.length]

    def row_numbers(self, rows: _Rows) -> _Rows:
        """As the user counts them."""
        return self.streamed.row_numbers[rows] if self.streamed else rows

    def count_rows(self, calls: Positions) -> int:
        short_by = self.calls * self.rows_per_call - self.input.length  # the last call
        return len(calls) * self.rows_per_call - (short_by if short_by and self.calls - 1 in calls else 0)

    def count_invocations(self, calls: Positions) -> int:
        return -(-len(calls) // self.calls_per_invocation)

    def check_budget(self, invocations: int, reason: str, offer: str = "") -> None:
        invocations += self.streamed.invocations if self.streamed else 0
        if (most := self.options["max_calls"]) is not None and invocations > most:
            raise TransformError(
                f"{self.name} needs {invocations:,} calls, but max_calls is {most:,}."
                f" They are needed since {reason}.\n  If that is expected, raise max_calls."
                + (f"\n  Or, {offer}" if offer else "")
            )

    @property
    def workers(self) -> Any:
        """A Workers, the user's executor, or None for the calling thread."""
        return _workers_of(self.function, self.options)

    @property
    def overlaps(self) -> bool:
        """Whether calls run at the same time in this process, and so share the function's state."""
        from concurrent.futures import ThreadPoolExecutor

        if isinstance(workers := self.workers, Workers):
            return workers.kind == "thread" and workers.count > 1
        return isinstance(workers, ThreadPoolExecutor)

    def for_processes(self, count: int) -> "Job":
        return self._replace(pace=self.pace and self.pace.shared_out(count))

    def drift(self) -> Drift | None:
        """Calls that overlap draw from a captured generator in no set order, so for them that is state."""
        generators = {} if self.overlaps else self.checker.draws.captured_starts
        return drift_since(self.key, self.checker.recipe, generators, self.checker.slots)

    def warn(self, message: str) -> None:
        if not self.nested and not (self.streamed and self.streamed.is_quiet):
            warn(message)


def _workers_of(function: Callable[..., Any], options: MapOptions) -> Any:
    given = options["workers"] or (_ASYNC_CALLS if is_async(function) else 1)
    if given == 1 or unit_of(options) == "dataset":
        return None
    if isinstance(given, Workers) or hasattr(given, "submit"):
        return given
    return Workers(given, kind="thread" if is_async(function) else "spawn")


def count_of_workers(function: Callable[..., Any], options: MapOptions) -> int:
    """About how many calls run at once."""
    workers = _workers_of(function, options)
    if workers is None or isinstance(workers, Workers):
        return workers.count if workers else 1
    return getattr(workers, "_max_workers", None) or os.cpu_count() or 1


def make_job(
    original: Manifest, kind: str, name: str, function: Callable[..., Any], options: MapOptions, nested: bool
) -> Job:
    for option in ("input_columns", "file_columns", "remove_columns"):
        original.require(options[option] or (), f"{option} of {name}")
    read: Collection[str] | None = options["input_columns"]
    if read is None:
        read = columns_read(function, options["fn_kwargs"] or {})
    # A function that is given whole rows can see the order of their columns. No other can.
    names = original.columns if read is None else sorted({*read, *options["file_columns"]} & set(original.columns))
    media = [name for name in names if FILES in (original.columns[name].field.metadata or {})]
    options = options | {"file_columns": tuple(dict.fromkeys([*options["file_columns"], *media]))}
    key = recipe_key(keyed := recipe(function, options), warn=not nested)
    checker = Checker(key, keyed, original.store, partial(_environments, options["workers"]))
    return Job(
        kind=kind,
        name=name,
        function=function,
        options=options,
        key=key,
        input=original.only(names),
        columns=tuple(original.columns),
        schema=declared_schema(options["schema"]),
        nested=nested,
        checker=checker,
        is_given_whole_row=read is None,
        pace=Pace(seconds_apart(options["rate"])) if options["rate"] else None,
    )


def _environments(workers: object) -> Iterator[Mapping[str, str]]:
    if isinstance(workers, Workers) and workers.env:
        yield from (os.environ | workers._variables(rank) for rank in range(workers.count))
