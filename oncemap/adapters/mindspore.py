"""A Dataset as MindSpore's ``GeneratorDataset``."""

import os
from typing import Any

import numpy as np

from oncemap._errors import InputError
from oncemap._extras import require
from oncemap.adapters import arrays
from oncemap.cache import Manifest, positions_in


def to_mindspore(share: Manifest, shuffle: bool, workers: int, processes: bool, exact_dtypes: bool) -> Any:
    """MindSpore is not told of the shards, since it would pad them with repeated rows."""
    library = require("mindspore.dataset", "to_mindspore")
    if not share.length or not share.columns:
        raise InputError(f"to_mindspore: MindSpore needs at least a row and a column, and would be given {share!r}.")
    return library.GeneratorDataset(
        _Rows(share, exact_dtypes),
        column_names=list(share.columns),
        shuffle=bool(shuffle),  # None would shuffle
        num_parallel_workers=min(workers, os.cpu_count() or 1),  # more is an error
        python_multiprocessing=processes,
    )


class _Rows:
    def __init__(self, manifest: Manifest, exact: bool) -> None:
        self._reader = arrays.Reader(manifest, exact)

    def __len__(self) -> int:
        return self._reader.manifest.length

    def __getitem__(self, row: int) -> tuple[Any, ...]:
        columns = self._reader.read(positions_in(self._reader.manifest, [row]))
        return tuple(_array(arrays.with_pixels(cells[0]), name, row) for name, cells in columns.items())


def _array(cell: Any, name: str, row: int) -> Any:
    """Under NumPy 2, MindSpore takes nothing but arrays, and dicts."""
    if isinstance(cell, dict):
        return {key: _array(part, f"{name}.{key}", row) for key, part in cell.items()}
    array = arrays.dense(cell, f"to_mindspore: column {name!r}, row {row}", "Change or remove it with map or filter")
    return np.array(cell) if array.dtype == object else array
