"""The stages that only choose rows or columns."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from oncemap._errors import InputError
from oncemap.engine.stream.cursor import Cursor, Share
from oncemap.table import as_arrow, no_columns


class TakeCursor(Cursor):
    """The first rows. The stages before it end as soon as it has them."""

    def __init__(self, upstream: Cursor, count: int) -> None:
        self._upstream, self._left = upstream, count
        self._has_ended = False

    def read(self, most: int | None) -> pa.Table | None:
        if self._has_ended:
            return None
        table = self._upstream.read(self._left if most is None else min(most, self._left))
        self._left -= 0 if table is None else len(table)
        if table is None or not self._left:
            self.close()
        return table

    def close(self) -> None:
        self._has_ended = True
        self._upstream.close()


class ShareCursor(Cursor):
    """Every nth row."""

    def __init__(self, upstream: Cursor, share: Share) -> None:
        self._upstream, self._step = upstream, share.count
        self._skip = share.index  # the rows that come before the next of its own

    def read(self, most: int | None) -> pa.Table | None:
        table = self._upstream.read(most and self._skip + (most - 1) * self._step + 1)
        if table is None:
            return None
        own = np.arange(self._skip, len(table), self._step)
        self._skip = (self._skip - len(table)) % self._step
        return table.take(as_arrow(own)) if table.num_columns else no_columns(len(own))

    def close(self) -> None:
        self._upstream.close()


Renaming = Callable[[list[str]], dict[str, str]]  # of a table's columns, those to keep, each with its new name


class ColumnsCursor(Cursor):
    """The ``required`` columns must be there by the first row. One that a later table lacks is null there."""

    def __init__(self, upstream: Cursor, asker: str, required: tuple[str, ...], renaming: Renaming) -> None:
        self._upstream, self._asker, self._required, self._renaming = upstream, asker, required, renaming
        self._seen: set[str] = set()

    def read(self, most: int | None) -> pa.Table | None:
        if (table := self._upstream.read(most)) is None:
            return None
        present = table.column_names
        self._seen.update(present)
        for name in self._required:
            if name not in self._seen and len(table):
                raise InputError(
                    f"{self._asker}: there is no column {name!r}. The columns are {present}."
                    " If only later rows have it, give its type in schema=."
                )
            if name in self._seen and name not in present:
                table = table.append_column(name, pa.nulls(len(table)))
        if not (names := self._renaming(table.column_names)):
            return no_columns(len(table))
        return table.select(list(names)).rename_columns(list(names.values())).replace_schema_metadata()

    def close(self) -> None:
        self._upstream.close()
