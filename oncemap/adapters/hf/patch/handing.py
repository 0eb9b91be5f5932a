"""The arguments that ``datasets`` gives a function for the rows of a Dataset."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
from datasets.formatting import get_formatter
from datasets.formatting.formatting import LazyBatch, LazyRow

from oncemap.adapters.hf.patch.batches import Batches
from oncemap.adapters.hf.patch.outcomes import Handed, of_result, of_verdict
from oncemap.adapters.hf.patch.recording import Call, Handing
from oncemap.adapters.hf.patch.request import Request


class _Noting:
    """A lazy row or batch that notes each cell which it hands out."""

    def __init__(self, names: Iterable[str], cell_of: Callable[[str], Any], table_of: Callable[[], pa.Table]) -> None:
        self.data = dict.fromkeys(names)
        self.keys_to_format = set(self.data)
        self.handed, self._cell_of, self._table_of = Handed(), cell_of, table_of

    @property
    def pa_table(self) -> pa.Table:
        return self._table_of()

    def format(self, name: str) -> Any:
        return self.handed.hand(name, self._cell_of(name))


class _Row(_Noting, LazyRow):  # type: ignore[misc]
    pass


class _Batch(_Noting, LazyBatch):  # type: ignore[misc]
    pass


class DatasetHanding(Handing):
    """The engine gives one argument for each of ``names``, and then the index if ``needs_index``.

    Those are Python's values if the row ``is_plain``, which is far quicker, and otherwise Arrow's columns.
    """

    def __init__(self, request: Request, data: Any, batches: Batches | None) -> None:
        self.request = request
        self._format, self._format_kwargs = data._format_type, data._format_kwargs
        is_formatted_whole = self._format is not None and request.input_columns is None
        read = None if is_formatted_whole else request.columns_read()
        self.names = [name for name in data.column_names if read is None or name in read] or data.column_names[:1]
        self.features = datasets.Features({name: data.features[name] for name in self.names})
        self._uneven = batches if batches and not batches.are_even else None
        self.needs_index = request.with_indices or self._uneven is not None
        self.is_plain = not request.batched and self._format is None and _are_plain(self.features)
        is_lazy = self._format is None and request.input_columns is None
        self._is_lazy = is_lazy and (request.kind == "map" or request.batched)

    def settings(self) -> dict[str, Any]:
        return {
            "format": self._format,
            "format_kwargs": self._format_kwargs,
            "features": repr(self.features),
            "shards": self._uneven and self._uneven.settings,
        }

    def call(self, given: tuple[Any, ...]) -> Call:
        request = self.request
        cells = dict(zip(self.names, given, strict=False))
        index = given[-1] if self.needs_index else []
        if self._uneven:
            start, stop = self._uneven.bounds[index[0] // self._uneven.size]
            cells = {name: column[: stop - start] for name, column in cells.items()}
            index = list(range(start, stop))
        row = self._lazy_row(cells) if self._is_lazy else self._formatted_row(cells)
        arguments = [row] if request.input_columns is None else [row[name] for name in request.input_columns]
        if request.with_indices:
            arguments.append(index)
        if request.with_rank:
            arguments.append(None)  # as it is without several processes
        if request.kind == "filter":
            return Call(arguments, partial(of_verdict, is_batch=request.batched))
        return Call(arguments, partial(row.handed.of_lazy_row, row, self.names) if self._is_lazy else of_result)

    def _lazy_row(self, cells: dict[str, Any]) -> Any:
        if self.is_plain:
            return _Row(cells, cells.__getitem__, partial(_table_of, [cells], self.features))
        table, formatter = pa.table(cells), get_formatter(None, features=self.features, lazy=True)
        if self.request.batched:
            return _Batch(cells, formatter.format_batch(table).format, partial(pa.table, cells))
        return _Row(cells, formatter.format_row(table).format, partial(pa.table, cells))

    def _formatted_row(self, cells: dict[str, Any]) -> Any:
        if self.is_plain:
            return cells
        table, formatter = pa.table(cells), get_formatter(self._format, features=self.features, **self._format_kwargs)
        if self.request.batched:
            return formatter.format_batch(table)
        if self.request.kind == "map":
            return formatter.format_row(table)
        batch = formatter.format_batch(table)  # a filter's rows are cut from a formatted batch
        names = batch.keys() if self.request.input_columns is None else self.request.input_columns
        return {name: batch[name][0] for name in names}


def _table_of(rows: list[dict[str, Any]], features: Any) -> pa.Table:
    return pa.Table.from_pylist(rows, features.arrow_schema)


def _are_plain(feature: Any) -> bool:
    """Whether Arrow's own Python values are all that ``datasets`` makes of such cells."""
    if isinstance(feature, dict):
        return all(map(_are_plain, feature.values()))
    if isinstance(feature, datasets.List | datasets.LargeList):
        return _are_plain(feature.feature)
    return isinstance(feature, datasets.Value | datasets.ClassLabel)
