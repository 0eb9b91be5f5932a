"""A Dataset for PyTorch's ``DataLoader``."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oncemap._extras import require
from oncemap.adapters import arrays
from oncemap.cache import Manifest, positions_in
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
        columns = self._columns(positions)
        cells = {name: column if isinstance(column, list) else column.unbind() for name, column in columns.items()}
        return to_rows(cells, len(positions))

    def _columns(self, positions: Iterable[int]) -> dict[str, Any]:
        plain = type(positions) is list and all(type(row) is int and 0 <= row < self._length for row in positions)
        rows = np.array(positions, np.int64) if plain else positions_in(self._reader.manifest, positions)
        return {name: _tensors(cells) for name, cells in self._reader.read(rows).items()}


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
