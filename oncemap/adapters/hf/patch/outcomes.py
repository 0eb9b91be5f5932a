"""What one call did: what it returned, and what it did to the row or batch that it was given."""

import pickle
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from types import NoneType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from datasets.formatting.formatting import LazyDict

from oncemap._extras import library_of
from oncemap.adapters.hf.patch.encoding import decode, encode
from oncemap.adapters.hf.patch.pickling import snapshot

_IMMUTABLE = {str, bytes, int, float, bool, NoneType}


class Outcome(NamedTuple):
    """A cell that is still the row's own is not stored again. It is None here, and named in ``echoed`` or ``read``."""

    form: Literal["value", "dict", "row", "copy"]  # what it returned: the last two are its row, and a lazy copy of that
    returned: Any
    echoed: Sequence[str] = ()  # among the returned cells
    assigned: Mapping[str, Any] = {}
    read: Sequence[str] = ()  # among the assigned cells. ``datasets`` writes a cell anew once it has been read.
    deleted: Sequence[str] = ()
    altered: Mapping[str, Any] = {}  # the cells that were changed from within, as they are now

    def to_bytes(self, exact: bool) -> bytes:
        """Most calls only return something, so the empty parts at the end are left out."""
        parts: list[Any] = list(self)
        while len(parts) > 2 and not parts[-1]:
            parts.pop()
        return encode(parts, exact)

    @classmethod
    def from_bytes(cls, data: bytes, keeps_devices: bool = False) -> Self:
        return cls(*decode(data, keeps_devices))

    def shape(self) -> str | None:
        """Rows of one shape can be played back as a batch. None, if this one has to be written by itself."""
        if self.form == "value":
            return "verdict" if type(self.returned) is bool else None
        returned = self.returned or {}
        cells = [*returned.values(), *self.assigned.values()]
        if not cells or any(isinstance(cell, pa.Array | pa.ChunkedArray) for cell in cells):
            return None
        return repr((self.form, list(returned), list(self.assigned), list(self.deleted)))

    def play(self, row: Any) -> Any:
        """Do to a row or batch what the call did to its own, and return what the call returned."""
        echoes = {name: row[name] for name in self.echoed}
        for name, cell in self.altered.items():
            _refill(row[name], cell)
        for name, cell in self.assigned.items():
            row[name] = row[name] if name in self.read else cell
        for name in self.deleted:
            del row[name]
        if self.form == "value":
            return self.returned
        if self.form == "row":
            return row
        if self.form == "dict":
            return self.returned | echoes
        copy = row.copy()
        copy.data, copy.keys_to_format = self.returned | echoes, set()
        return copy


def as_batch(outcomes: list[Outcome], batch: Any) -> Outcome:
    """The outcomes of a batch's rows, all of one shape, as that of one call on the batch."""
    first = outcomes[0]
    if first.form == "value":
        return Outcome("value", [outcome.returned for outcome in outcomes])

    def columns(rows: list[tuple[Mapping[str, Any], Sequence[str]]]) -> dict[str, list[Any]]:
        return {
            name: [batch[name][at] if name in own else cells[name] for at, (cells, own) in enumerate(rows)]
            for name in rows[0][0]
        }

    returned = columns([(outcome.returned or {}, outcome.echoed) for outcome in outcomes])
    assigned = columns([(outcome.assigned, outcome.read) for outcome in outcomes])
    return Outcome(first.form, returned, assigned=assigned, deleted=first.deleted)


def can_refill(cell: object) -> bool:
    return isinstance(cell, list | dict) or type(cell).__name__ in ("ndarray", "Tensor")


def _refill(cell: Any, content: Any) -> None:
    """It also takes the cells that fail ``can_refill``: such a call is played once, from memory."""
    if content is cell:
        return
    if isinstance(cell, dict | set):
        cell.clear()
        cell.update(content)
    elif isinstance(cell, list | bytearray | deque):
        cell.clear()
        cell.extend(content)
    elif isinstance(cell, np.ndarray):
        cell[...] = content
    elif "torch" in library_of(cell):
        cell.data = content  # its shape may have changed too
    elif hasattr(cell, "__dict__"):
        vars(cell).clear()
        vars(cell).update(vars(content))


def of_result(result: Any) -> Outcome:
    """For a call whose changes to its row do not count."""
    if isinstance(result, Mapping):
        return Outcome("dict", dict(result))
    if type(result).__name__ == "DataFrame":  # as ``datasets`` would write it
        result = result.to_arrow() if "polars" in library_of(result) else pa.Table.from_pandas(result)
    return Outcome("value", result)


def of_verdict(result: Any, is_batch: bool) -> Outcome:
    """Of a filter's answer only the truth counts, so it may be any object, such as a match."""
    if not is_batch:
        return Outcome("value", bool(result))
    answers = result.to_pylist() if isinstance(result, pa.Array | pa.ChunkedArray) else result
    return Outcome("value", [bool(answer) for answer in answers])


class Handed:
    """The cells that a function has been given, to tell afterwards which of them are as they were."""

    def __init__(self) -> None:
        self._cells: dict[str, Any] = {}
        self._snapshots: dict[str, bytes | None] = {}

    def __deepcopy__(self, memo: object) -> Self:
        return self  # the copies of a lazy row hand out the same cells

    def hand(self, name: str, cell: Any) -> Any:
        """Note a cell, and return it. A copy of the row that asks for it again gets one of its own, as it first was."""
        if self._cells.get(name) is cell and (before := self._snapshots.get(name)):
            return pickle.loads(before)
        self._cells[name] = cell
        if type(cell) not in _IMMUTABLE:
            self._snapshots[name] = snapshot(cell)
        return cell

    def _altered(self) -> dict[str, Any]:
        cells = self._cells
        return {name: cells[name] for name, before in self._snapshots.items() if snapshot(cells[name]) != before}

    def _without_own(self, cells: Mapping[str, Any], altered: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
        handed = self._cells
        own = [name for name, cell in cells.items() if name in handed and cell is handed[name] and name not in altered]
        return {**cells, **dict.fromkeys(own)}, own

    def _returned(self, row: Any, result: Any, altered: Iterable[str]) -> Outcome:
        if result is row:
            return Outcome("row", None)
        if isinstance(result, LazyDict) and isinstance(row, LazyDict):
            return Outcome("copy", *self._without_own(_touched(result), altered))
        if isinstance(result, Mapping):
            return Outcome("dict", *self._without_own(result, altered))
        return of_result(result)

    def of_lazy_row(self, row: Any, names: Iterable[str], result: Any) -> Outcome:
        """For the row of a Dataset, which had the columns ``names``."""
        altered = self._altered()
        form, returned, echoed, *_ = self._returned(row, result, altered)
        assigned, read = self._without_own(_touched(row), altered)
        return Outcome(form, returned, echoed, assigned, read, [name for name in names if name not in row.data])

    def of_dict_row(self, row: dict[str, Any], result: Any) -> Outcome:
        """For the row of an IterableDataset, which is a plain dict."""
        altered, handed = self._altered(), self._cells
        assigned = {name: cell for name, cell in row.items() if name not in handed or cell is not handed[name]}
        deleted = [name for name in handed if name not in row]
        form, returned, echoed, *_ = self._returned(row, result, altered)
        return Outcome(form, returned, echoed, assigned, [], deleted, altered)


def _touched(row: Any) -> dict[str, Any]:
    return {name: cell for name, cell in row.data.items() if name not in row.keys_to_format}
