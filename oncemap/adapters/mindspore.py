"""A Dataset as MindSpore's ``GeneratorDataset``."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from oncemap._errors import InputError
from oncemap.adapters import arrays
from oncemap.adapters.extras import require
from oncemap.cache.dataset import Dataset


def to_mindspore(
    dataset: Dataset,
    *,
    columns: str | Sequence[str] | None,
    shuffle: bool,
    num_shards: int | None,
    shard_id: int | None,
    drop_remainder: bool,
    num_parallel_workers: int,
    python_multiprocessing: bool,
    exact_dtypes: bool,
) -> Any:
    """MindSpore is not told of the shards, since it would pad them with repeated rows."""
    library = require("mindspore.dataset", "to_mindspore")
    share = arrays.share(arrays.chosen(dataset, columns), drop_remainder, num_shards=num_shards, shard_id=shard_id)
    if not len(share) or not share.column_names:
        raise InputError(f"to_mindspore: MindSpore needs at least a row and a column, and would be given {share!r}.")
    return library.GeneratorDataset(
        _Rows(share, exact_dtypes),
        column_names=share.column_names,
        shuffle=bool(shuffle),  # None would shuffle
        num_parallel_workers=min(num_parallel_workers, os.cpu_count() or 1),  # more is an error
        python_multiprocessing=python_multiprocessing,
    )


class _Rows:
    def __init__(self, dataset: Dataset, exact: bool) -> None:
        self._reader = arrays.Reader(dataset, exact)

    def __len__(self) -> int:
        return len(self._reader.dataset)

    def __getitem__(self, row: int) -> tuple[Any, ...]:
        columns = self._reader.read(self._reader.dataset._positions([row]))
        return tuple(_array(arrays.with_pixels(cells[0]), name, row) for name, cells in columns.items())


def _array(cell: Any, name: str, row: int) -> Any:
    """Under NumPy 2, MindSpore takes nothing but arrays, and dicts."""
    if isinstance(cell, dict):
        return {key: _array(part, f"{name}.{key}", row) for key, part in cell.items()}
    array = arrays.dense(cell, f"to_mindspore: column {name!r}, row {row}", "Change or remove it with map or filter")
    return np.array(cell) if array.dtype == object else array
