"""Noticing that a function assigns to its row and returns another dict. Only that dict is kept."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import is_
from typing import Any


class Assignments:
    """``dropped`` gathers the columns that calls assigned and did not return, unless they are ``removed``."""

    def __init__(self, removed: Collection[str]) -> None:
        self._removed = removed
        self.dropped: dict[str, None] = {}

    def call(self, function: Callable[[Any], Any], row: Any) -> Any:
        if type(row) is not dict:
            return function(row)
        cells = row.copy()
        items = {name: cell.copy() for name, cell in cells.items() if type(cell) is list}
        result = function(row)
        if result is not row and isinstance(result, Mapping):
            for name, cell in row.items():
                is_same = name in cells and cell is cells[name] and _has_items(cell, items.get(name))
                if not is_same and name not in result and name not in self._removed:
                    self.dropped[str(name)] = None
        return result


def _has_items(cell: Any, items: list[Any] | None) -> bool:
    return items is None or (len(cell) == len(items) and all(map(is_, cell, items)))


def dropped_warning(function_name: str, columns: Iterable[str]) -> str:
    return (
        f"{function_name} assigns to {json.dumps(list(columns), ensure_ascii=False)} in its row but returns another"
        " dict, so that is not kept.\n  To keep it, return it too. Otherwise use a variable in its place."
    )
