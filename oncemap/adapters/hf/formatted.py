"""Calling a function with its rows in a dataset's set format, as that dataset's own ``map`` would."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from datasets.formatting import get_formatter

from oncemap.engine.options import MapOptions
from oncemap.engine.wrapper import Configured, is_async, name_of
from oncemap.fingerprint import Recipe, columns_read
from oncemap.table import images

_TABLES = ("arrow", "pandas", "polars")


class Form(NamedTuple):
    """How a dataset gives its rows."""

    kind: str
    settings: dict[str, Any]
    features: Any


def formatted(step: str, form: Form, function: Callable[..., Any], options: MapOptions) -> Configured[..., Any]:
    """A transform that takes Arrow columns, formats them and calls the function. ``step`` is "map" or "filter"."""
    kind, columns = form.kind, tuple(form.features)
    names = options["input_columns"]
    if names is None and kind not in (*_TABLES, "custom"):
        read = columns_read(function, options["fn_kwargs"] or {}) or ()
        names = tuple(sorted(name for name in columns if name in read))
    names = names or columns
    removed = options["remove_columns"] or ()
    if step == "map" and kind in _TABLES:  # what the function returns is then the whole result
        removed = tuple(dict.fromkeys((*removed, *columns)))
    wrapper = _AsyncFormatted if is_async(function) else _Formatted
    changed = options | {"batch_format": "arrow", "input_columns": names, "remove_columns": removed}
    return Configured(wrapper(step, function, form, names, options), changed)


class _Formatted:
    def __init__(
        self, step: str, function: Callable[..., Any], form: Form, names: Sequence[str], options: MapOptions
    ) -> None:
        self.__qualname__ = name_of(function)
        self.function, self.names, self.features = function, names, form.features
        self.kind, self.settings = form.kind, form.settings
        self.query, self.spread = "batch" if options["batched"] else "row", options["input_columns"] is not None
        # A per-row filter is given a dict of cells, and never a table of one row.
        self.gives_cells = step == "filter" and self.query == "row" and self.kind in _TABLES

    def __oncemap_key__(self) -> Recipe:
        """Features are not here: those that change what the function sees are in the key of each call."""
        return Recipe(self.function, {"format": (get_formatter, self.kind, self.settings, self.spread)})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        table, arguments = self._arguments(args)
        return self._restored(table, self.function(*arguments, **kwargs))

    def _arguments(self, args: tuple[Any, ...]) -> tuple[pa.Table, list[Any]]:
        table = pa.table(dict(zip(self.names, args, strict=False)))
        data = self._format(table, self.kind, self.settings)
        if self.gives_cells:
            data = {name: data[name][0] for name in self.names}
        return table, [*([data[name] for name in self.names] if self.spread else [data]), *args[len(self.names) :]]

    def _format(self, table: pa.Table, kind: str | None, settings: dict[str, Any]) -> Any:
        return get_formatter(kind, features=self.features, **settings)(table, self.query)

    def _restored(self, table: pa.Table, result: Any) -> Any:
        """The result with the stored column in place of each that came back as it went, which so keeps its feature."""
        if type(result).__name__ == "DataFrame":
            result = {name: result[name] for name in result.columns}
        if not isinstance(result, Mapping):
            return result
        result = dict(result)
        if returned := [name for name in table.column_names if name in result]:
            plain = self.kind == "custom"
            fresh = self._format(table.select(returned), None if plain else self.kind, {} if plain else self.settings)
            for name in returned:
                with suppress(TypeError, ValueError, RuntimeError):  # a tensor that NumPy cannot read is a new one
                    if _same(result[name], fresh[name]):
                        result[name] = table[name]
        return result


class _AsyncFormatted(_Formatted):
    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        table, arguments = self._arguments(args)
        return self._restored(table, await self.function(*arguments, **kwargs))


def _same(a: Any, b: Any) -> bool:
    """Stricter than ``==``, for which 1 and 1.0 are the same, and laxer, for which two NaNs are not."""
    if type(a) is not type(b) or isinstance(a, pa.ChunkedArray):
        return False
    if isinstance(a, dict):
        return list(a) == list(b) and _same(list(a.values()), list(b.values()))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if hasattr(a, "_hf_encoded"):
        return a._hf_encoded == b._hf_encoded  # type: ignore[no-any-return]
    if hasattr(a, "equals") and not a.equals(b):  # a series, whose nulls NumPy would take for NaNs
        return False
    if hasattr(a, "__array__") and not images.is_image(a):
        one, other = np.asarray(a), np.asarray(b)
        if (str(a.dtype), one.shape) != (str(b.dtype), other.shape):
            return False
        return _same(one.tolist(), other.tolist()) if one.dtype == object else one.tobytes() == other.tobytes()
    return repr(a) == repr(b) if isinstance(a, float) else bool(a == b)
