"""All that is needed to make a map's calls, in this process or another."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache.content import FILES
from oncemap.cache.frame import Frame
from oncemap.cache.options import Codec, MapOptions, Options, Workers
from oncemap.cache.rows import Positions
from oncemap.cache.store.store import Store
from oncemap.cache.wrapper import configuration, recipe
from oncemap.fingerprint import Change, Key, columns_read, recipe_key


class Job(NamedTuple):
    kind: str  # "map" or "filter"
    name: str
    function: Callable[..., Any]
    options: Options
    key: Key
    input: Frame  # only the columns that the function reads
    columns: tuple[str, ...]  # all of them, for error messages
    schema: pa.Schema
    codec: Codec

    @property
    def store(self) -> Store:
        return self.input.store

    @property
    def label(self) -> str:
        return self.options.desc or self.name

    @property
    def batch_size(self) -> int:
        return self.options.batch_size or max(1, self.input.length)

    @property
    def span(self) -> int:
        """Input rows in a call."""
        return self.batch_size if self.options.batched and self.options.unit != "row" else 1

    @property
    def pack(self) -> int:
        """Calls in one invocation of the function: independent rows are packed into batches."""
        return self.batch_size if self.options.batched and self.options.unit == "row" else 1

    @property
    def calls(self) -> int:
        """Calls in the whole map."""
        return -(-self.input.length // self.span)

    def rows(self, call: int) -> range:
        return range(call * self.span, min((call + 1) * self.span, self.input.length))

    def rows_of(self, calls: Positions) -> Positions:
        if self.span == 1:
            return calls
        if len(calls) == 1:
            return np.arange((span := self.rows(int(calls[0]))).start, span.stop)
        rows = (calls[:, None] * self.span + np.arange(min(self.span, self.input.length))).ravel()
        return rows[rows < self.input.length]

    def count_rows(self, calls: Positions) -> int:
        short = self.calls * self.span - self.input.length
        return len(calls) * self.span - (short if short and self.calls - 1 in calls else 0)

    @property
    def is_async(self) -> bool:
        function = self.function
        while isinstance(function, functools.partial):
            function = function.func
        return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function), type(function).__call__)))

    @property
    def overlaps(self) -> bool:
        """Whether calls run at the same time in this process, and so share the function's state."""
        workers = self.options.workers
        if self.options.unit == "dataset" or workers == 1:
            return False
        if isinstance(workers, Workers):
            return workers.kind == "thread" and workers.count > 1
        return self.is_async if not hasattr(workers, "submit") else _is_thread_pool(workers)

    def changes(self) -> list[Change]:
        """How the function differs, here and now, from what its key describes."""
        now = recipe_key(recipe(self.function, self.options), warn=False)
        return [] if now == self.key else self.key.diff(now)


def _is_thread_pool(executor: object) -> bool:
    from concurrent.futures import ThreadPoolExecutor

    return isinstance(executor, ThreadPoolExecutor)


def make_job(frame: Frame, kind: str, function: Callable[..., Any], given: MapOptions, codec: Codec) -> Job:
    if not callable(function):
        raise InputError(f"{kind} takes a function, not {type(function).__name__}.")
    function, options = configuration(function)
    options, name = options.updated(given), name_of(function)
    for option in ("input_columns", "file_columns", "remove_columns"):
        frame.require(getattr(options, option) or (), f"{option} of {name}")
    read = options.input_columns
    if read is None and (named := columns_read(function, options.fn_kwargs or {})) is not None:
        read = tuple(named)
    # A function that is given whole rows can see the order of their columns. No other can.
    names = frame.columns if read is None else sorted({*read, *options.file_columns} & set(frame.columns))
    linked = [name for name in names if FILES in (frame.columns[name].field.metadata or {})]
    options = options._replace(file_columns=tuple(dict.fromkeys([*options.file_columns, *linked])))
    key = recipe_key(recipe(function, options))
    schema = pa.schema([]) if options.schema is None else codec.schema(options.schema)
    return Job(kind, name, function, options, key, frame.only(names), tuple(frame.columns), schema, codec)


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if name.endswith("<lambda>") and (code := getattr(function, "__code__", None)):
        return f"lambda@{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    return name.removesuffix(".__wrapped__").rpartition("<locals>.")[2]
