"""The elements of ``to_tf`` as NumPy arrays. A worker imports TensorFlow only if ``collate_fn`` does."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncemap._errors import TransformError
from oncemap.adapters import arrays
from oncemap.table import Positions, to_rows

Element = dict[str, NDArray[Any]]


class Batcher(NamedTuple):
    reader: arrays.Reader
    batch_size: int | None
    collate: Callable[[Any], Any] | None
    wanted: frozenset[str] | None  # the outputs of ``collate`` to keep

    def elements(self, positions: Positions) -> list[Element]:
        """Some rows, read at once, as batches, or one by one if there is no batch size."""
        columns = self.reader.read(positions)
        columns |= {name: arrays.with_pixels(columns[name]) for name in self.reader.decoded}
        size = self.batch_size or 1
        parts = [slice(at, at + size) if self.batch_size else at for at in range(0, len(positions), size)]
        if self.collate is None:
            return [self._arrays({name: cells[part] for name, cells in columns.items()}) for part in parts]
        rows = to_rows(columns, len(positions))
        return [self._arrays(self._collated(self.collate, rows[part], positions[part])) for part in parts]

    def _collated(self, collate: Callable[[Any], Any], rows: Any, positions: Any) -> Mapping[str, Any]:
        """TensorFlow passes on only the text of an error, so the text has the traceback in it."""
        try:
            result = collate(rows)
        except Exception as error:
            some = np.array2string(positions, threshold=8, separator=", ")
            raise TransformError(f"to_tf: collate_fn failed on rows {some}:\n{traceback.format_exc()}") from error
        if not isinstance(result, Mapping):
            raise TransformError(
                f"to_tf: collate_fn returned a {type(result).__name__}. Return a dict of arrays, and name the labels"
                " among them with label_cols."
            )
        return result

    def _arrays(self, columns: Mapping[str, Any]) -> Element:
        remedy = "Pad or convert it in a collate_fn, or leave it out with columns="
        element = {}
        for name, cells in columns.items():
            if self.wanted is None or name in self.wanted:
                array = arrays.dense(cells, f"to_tf: column {name!r}", remedy)
                is_text = array.dtype.kind in "OSU"
                element[name] = array.astype(object) if is_text else arrays.for_models(array, self.reader.exact)
        return element
