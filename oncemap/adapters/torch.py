"""A Dataset or a Stream for PyTorch's ``DataLoader``."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._extras import require
from oncemap.adapters import arrays
from oncemap.cache import Home, Manifest, positions_in
from oncemap.engine.stream import passes
from oncemap.engine.stream.cursor import Cursor, Share
from oncemap.engine.stream.plan import Plan, Source
from oncemap.engine.stream.sending import Sendable
from oncemap.table import images, to_rows

torch = require("torch", "to_torch")


class TorchDataset(torch.utils.data.Dataset):  # type: ignore[name-defined, misc]
    """It pickles as a small handle, and each worker maps the cache's files for itself."""

    def __init__(self, manifest: Manifest, exact: bool) -> None:
        # The names of these attributes are in released keys.
        self._dataset, self._length, self._reader = manifest, manifest.length, arrays.Reader(manifest, exact)

    def __repr__(self) -> str:
        return f"{self._dataset!r}.to_torch()"

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, item: Any) -> dict[str, Any]:
        """A row, or for a slice or a list of positions, a batch."""
        if isinstance(item, slice):
            item = range(len(self))[item]
        if isinstance(item, Iterable) and getattr(item, "shape", None) != ():
            return {name: _stacked(cells) for name, cells in self._columns(item).items()}
        return self.__getitems__([operator.index(item)])[0]

    def __getitems__(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        """The rows of a batch in one read, as views of one tensor a column."""
        return _rows(self._columns(positions), len(positions))

    def _columns(self, positions: Iterable[int]) -> dict[str, Any]:
        plain = type(positions) is list and all(type(row) is int and 0 <= row < self._length for row in positions)
        rows = np.array(positions, np.int64) if plain else positions_in(self._reader.manifest, positions)
        return {name: _tensors(cells) for name, cells in self._reader.read(rows).items()}


class TorchStream(torch.utils.data.IterableDataset):  # type: ignore[name-defined, misc]
    """One share of a stream for each worker of each trainer. ``trainer`` is None to ask ``torch.distributed``."""

    def __init__(self, home: Home, plan: Sendable[Plan], trainer: Share | None, exact: bool) -> None:
        self._home, self._plan, self._given, self._exact = home, plan, trainer, exact

    def __repr__(self) -> str:
        return f"{self._plan.value!r}.to_torch()"

    def __reduce__(self) -> tuple[object, ...]:
        return TorchStream, (self._home, self._plan, self._trainer, self._exact)  # a spawned worker is in no group

    def __oncemap_key__(self) -> object:
        return self._plan.value.shared(self._trainer or Share()), self._exact

    @property
    def _trainer(self) -> Share | None:
        if self._given is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            return Share(torch.distributed.get_world_size(), torch.distributed.get_rank())
        return self._given

    def __iter__(self) -> Iterator[dict[str, Any]]:
        plan = self._plan.value.shared(self._trainer or Share())
        if worker := torch.utils.data.get_worker_info():
            plan = Plan(_Undivided(plan.source), plan.stages).shared(Share(worker.num_workers, worker.id))
        with closing(passes.tables(plan.open(self._home))) as tables:
            for table in tables:
                converters = {field.name: arrays.converter(field, self._exact) for field in table.schema}
                for part in passes.small_parts(table):
                    columns = {name: _tensors(convert(_compact(part[name]))) for name, convert in converters.items()}
                    yield from _rows(columns, len(part))


class _Undivided(Cursor):
    """A source that does not see the loader's worker. It might give only that worker's part, to be divided again."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def open(self) -> Cursor:
        self._cursor = self._source.open()
        return self

    def read(self, most: int | None) -> pa.Table | None:
        state = torch.utils.data._utils.worker
        worker, state._worker_info = state._worker_info, None
        try:
            return self._cursor.read(most)
        finally:
            state._worker_info = worker

    def close(self) -> None:
        self._cursor.close()


def _compact(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A copy, since a slice of lists still has the values of the whole table."""
    try:
        return pa.concat_arrays(column.chunks)
    except pa.ArrowException:
        return column


def _rows(columns: dict[str, Any], length: int) -> list[dict[str, Any]]:
    cells = {name: column if isinstance(column, list) else column.unbind() for name, column in columns.items()}
    return to_rows(cells, length)


def _tensors(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if isinstance(value, list):
        return [torch.from_numpy(one) if type(one) is np.ndarray else _tensors(one) for one in value]
    if isinstance(value, dict):
        return {key: _tensors(one) for key, one in value.items()}
    if isinstance(value, np.generic):
        return torch.from_numpy(np.asarray(value))
    if images.is_image(value):
        return torch.from_numpy(np.atleast_3d(np.array(value))).permute(2, 0, 1)
    return value


def _stacked(cells: Any) -> Any:
    if not isinstance(cells, list):
        return cells
    shapes = {(cell.shape, cell.dtype) if isinstance(cell, torch.Tensor) else None for cell in cells}
    return torch.stack(cells) if len(shapes) == 1 and None not in shapes else cells
