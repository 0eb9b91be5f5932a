"""What a stream can read: files, tables, and Python's rows."""

import inspect
import os
from collections.abc import AsyncIterable, Generator, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import pyarrow as pa

from oncemap._errors import InputError
from oncemap._extras import library_of
from oncemap._wording import counted
from oncemap.adapters import memory
from oncemap.cache import Manifest
from oncemap.engine.stream.cursor import Cursor
from oncemap.engine.stream.plan import Source
from oncemap.engine.stream.rows import RowCursor
from oncemap.engine.stream.sources import TableCursor, Tables
from oncemap.engine.wrapper import name_of
from oncemap.fingerprint import Recipe
from oncemap.fingerprint.reducers.parts import Live
from oncemap.inputs.names import as_name, public
from oncemap.table import declared_schema

_PATHS = (str, bytes, os.PathLike)
_START_AFRESH = "Give a generator function, which starts afresh for each pass, or keep the rows with to_dataset()."


def source_of(data: Any, options: dict[str, Any]) -> Source:
    if isinstance(data, _PATHS):
        return Files([data], options)
    if isinstance(data, list | tuple | set | frozenset) and data and all(isinstance(one, _PATHS) for one in data):
        return Files(sorted(data, key=str) if isinstance(data, set | frozenset) else list(data), options)
    if others := [name for name in options if name != "schema"]:
        raise InputError(f"stream: {others[0]}= is for files. A {type(data).__name__} takes only schema=.")
    libraries, schema = library_of(data), options.get("schema")
    if isinstance(data, Manifest) or "datasets" in libraries:
        if schema is not None:
            raise InputError("a dataset has its types already. To change them, give schema= to a map.")
        if isinstance(data, Manifest):
            return Stored(data)
        from oncemap.adapters.hf.streaming import source_of_hf

        return source_of_hf(data)
    is_tabular = hasattr(data, "__arrow_c_stream__") or libraries & {"pandas", "polars"}
    if is_tabular or isinstance(data, Mapping | list | tuple):
        return InMemory(data, declared_schema(schema))
    if isinstance(data, AsyncIterable) or inspect.isasyncgenfunction(data) or inspect.iscoroutinefunction(data):
        raise InputError("stream: the source is async. Give a plain generator, and await in a map over its rows.")
    if isinstance(data, Iterable) or callable(data):
        return PythonRows(data, declared_schema(schema))
    raise InputError(
        f"cannot stream a {type(data).__name__}. Give paths, a table, a frame, a dataset, an Arrow stream, or an"
        " iterable or generator function of dicts."
    )


class Files:
    """They are looked for at each pass."""

    def __init__(self, paths: list[Any], options: dict[str, Any]) -> None:
        self._paths, self._options = paths, dict(options)
        self._format = self._options.pop("format", None)

    def open(self) -> Cursor:
        from oncemap.adapters.files import stream_files

        return TableCursor(stream_files(self._paths, self._format, dict(self._options)))

    def __oncemap_key__(self) -> object:
        from oncemap.adapters.files.sources import find

        options = dict(sorted(self._options.items()))
        found = find(self._paths, format=self._format, storage_options=options.pop("storage_options", None))
        return [(file.digest(), file.format, file.compression, file.is_saved) for file in found], options

    def __repr__(self) -> str:
        first = repr(public(as_name(self._paths[0])))
        return first if len(self._paths) == 1 else f"{first} and {len(self._paths) - 1} more"


class Stored:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest.held()

    def open(self) -> Cursor:
        return TableCursor(self._tables())

    def _tables(self) -> Tables:
        yield self._manifest.slice(0, 0)
        yield from self._manifest.tables()

    def __reduce__(self) -> tuple[object, ...]:
        return Stored, (self._manifest,)

    def __oncemap_key__(self) -> object:
        return self._manifest.__oncemap_key__()

    def __repr__(self) -> str:
        return f"a Dataset of {counted(self._manifest.length, 'row')}"


class _Given:
    """An object of the user's. One that can be read only once is refused where it would give nothing or a part."""

    def __init__(self, data: Any, declared: pa.Schema) -> None:
        self._data, self._declared = data, declared
        self._is_one_shot = _is_one_shot(data)
        self._process = os.getpid()
        self._last_read: object = None

    def _start(self, reader: object) -> None:
        if self._is_one_shot and os.getpid() != self._process:
            self._refuse("in another process")
        if _is_one_shot(reader):
            if reader is self._last_read:
                self._refuse("a second time")
            self._last_read = reader

    def _refuse(self, how: str) -> NoReturn:
        raise InputError(f"stream: {self!r} gives its rows only once, and cannot be read {how}. {_START_AFRESH}")

    def __reduce__(self) -> tuple[object, ...]:
        if self._is_one_shot:
            self._refuse("in another process")
        return type(self), (self._data, self._declared)

    def __oncemap_key__(self) -> object:
        if self._is_one_shot:
            raise Live(f"{self!r}, which can be read only once")
        is_called = callable(self._data) and not isinstance(self._data, Iterable)
        return Recipe(self._data) if is_called else self._data, self._declared

    def __repr__(self) -> str:
        return name_of(self._data) if callable(self._data) else f"a {type(self._data).__name__}"


def _is_one_shot(data: object) -> bool:
    """A PyTorch dataset that is its own iterator starts again when it is iterated."""
    is_dataset = any(base.__name__ == "IterableDataset" for base in type(data).__mro__)
    return (isinstance(data, Iterator) and not is_dataset) or hasattr(type(data), "read_next_batch")


class InMemory(_Given):
    """A list of rows is converted whole, so that it has the very types of a Dataset."""

    def open(self) -> Cursor:
        return TableCursor(self._tables())

    def _tables(self) -> Tables:
        self._start(self._data)
        if isinstance(self._data, list | tuple) and not self._data:
            yield pa.Table.from_batches([], self._declared)
        elif "polars" in library_of(self._data) and hasattr(self._data, "collect_batches"):
            yield from memory.tables(self._data.clear(), self._declared)
            for frame in self._data.collect_batches():
                yield from memory.tables(frame, self._declared)
        else:
            yield from memory.tables(self._data, self._declared)


class PythonRows(_Given):
    def open(self) -> Cursor:
        return RowCursor(self._rows(), self._declared)

    def _rows(self) -> Generator[Any, None, None]:
        rows = self._data if isinstance(self._data, Iterable) else self._data()
        if not isinstance(rows, Iterable):
            raise InputError(f"stream: {self!r} returned a {type(rows).__name__}. Make it yield dicts.")
        iterator = iter(rows)
        self._start(iterator)
        try:
            for row in iterator:  # noqa: UP028, since `yield from` would close a generator that the user still holds
                yield row
        finally:
            if inspect.isgenerator(iterator) and iterator is not self._data:
                iterator.close()
