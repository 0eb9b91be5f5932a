"""The rows beneath a map of an IterableDataset. The engine reads them first, and ``datasets`` a little later."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import pyarrow as pa

from oncemap.engine.stream.cursor import Cursor

ROWS = "row"  # the one column that the engine is given
_MOST_ROWS, _PATIENCE_SECONDS = 256, 0.05  # for one read
Item = tuple[Any, Any]  # a key, with a row or a table
Pack = Callable[[Any], list[bytes | None] | None]


class Lookahead:
    """It stands in for ``source`` during one pass of ``datasets``, which sees the same rows, errors and states.

    ``state`` is the map's record of its progress, if it keeps one. Its part for the source is kept at the row that
    ``datasets`` has reached, so a checkpoint means the same with the patch as without it.
    """

    def __init__(self, source: Any, state: dict[str, Any] | None, as_tables: bool) -> None:
        self._source, self._state, self._as_tables = source, state, as_tables
        self._items: Iterator[Item] | None = None
        self._waiting: deque[tuple[Item, Any]] = deque()  # for ``datasets``, each with the source's state after it
        self._current_state: Any = None
        self._has_ended = False
        self.error: Exception | None = None
        self.on_item: Callable[[Any], None] | None = None

    def pull(self) -> bool:
        """Take one more item from the source, if it has one."""
        if self._has_ended:
            return False
        if self._items is None:
            self._items = self._source.iter_arrow() if self._as_tables else iter(self._source)
        try:
            key, content = next(self._items)
        except Exception as error:
            self._has_ended, self.error = True, None if isinstance(error, StopIteration) else error
            return False
        content = content if self._as_tables else dict(content)  # a generator may fill the same dict again
        self._waiting.append(((key, content), self._source_state()))
        if self.on_item:
            self.on_item(content)
        return True

    def _source_state(self) -> Any:
        return self._source.state_dict() if self._state else None

    def _reach(self, state: Any) -> None:
        if self._state:
            self._state["examples_iterable"] = self._current_state = state

    def __iter__(self) -> Iterator[Item]:
        while self._waiting or self.pull():
            item, state = self._waiting.popleft()
            self._reach(state)
            yield item
        if self.error:
            raise self.error
        self._reach(self._source_state())

    iter_arrow = __iter__

    def state_dict(self) -> Any:
        return self._source.state_dict() if self._current_state is None else deepcopy(self._current_state)

    def load_state_dict(self, state: Any) -> Any:
        return self._source.load_state_dict(state)

    def close(self) -> None:
        if close := getattr(self._items, "close", None):
            close()


class PackedRows(Cursor):
    """The same rows for the engine, in whole batches of ``step``. It ends before a row that ``pack`` cannot take."""

    def __init__(self, lookahead: Lookahead, pack: Pack, step: int, drops_last: bool) -> None:
        self._lookahead, self._pack, self._step, self._drops_last = lookahead, pack, step, drops_last
        self._cells: list[bytes | None] = []
        self._given = 0
        self._is_stuck = False
        lookahead.on_item = self._add

    def _add(self, content: Any) -> None:
        cells = self._pack(content)
        if cells is None:
            self._is_stuck = True
            self.close()
        else:
            self._cells += cells

    def read(self, most: int | None) -> pa.Table | None:
        """At first it reads little, in case the reader wants no more."""
        wanted = max(self._step, min(most or _MOST_ROWS, _MOST_ROWS, self._given // 4))
        deadline, is_last = time.monotonic() + _PATIENCE_SECONDS, False
        while len(self._cells) < (wanted if time.monotonic() < deadline else self._step):
            if self._is_stuck or not self._lookahead.pull():
                is_last = not (self._is_stuck or self._lookahead.error or self._drops_last)
                break
        count = len(self._cells) if is_last else len(self._cells) - len(self._cells) % self._step
        if not count:
            return None
        cells, self._cells = self._cells[:count], self._cells[count:]
        self._given += count
        return pa.table({ROWS: pa.array(cells, pa.large_binary())})

    def close(self) -> None:
        self._lookahead.on_item = None
