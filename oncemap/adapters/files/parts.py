"""What every reader yields, and the limits that they share."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyarrow as pa

from oncemap.table import Positions, no_columns

BLOCK_BYTES = 8 << 20
MAX_ROW_BYTES = 256 << 20
MAX_DEPTH = 48  # Arrow's file format ends at 64, and a map may wrap a value further.
MAX_KEYS = 10_000  # Every key costs space in every row, so a map from ids to values would fill memory.
MAX_COLUMNS = 250_000  # Cells in a CSV row.


class Part(NamedTuple):
    """Some rows of one file. `place(i)` says where row `i` is, as in "a.csv, line 7"; it may be slow."""

    table: pa.Table
    place: Callable[[int], str]
    rows: Positions | None = None  # Which rows of the whole read these are, if they are not simply the next.


def numbered(table: pa.Table, file: str, before: int) -> Part:
    """A part whose rows are known by their number in the file, where `before` rows come ahead of them."""
    return Part(table, lambda row: f"{file}, row {before + row}")


def table_of(columns: Mapping[str, pa.Array], rows: int) -> pa.Table:
    """A table that keeps its number of rows even with no columns."""
    return pa.table(columns) if columns else no_columns(rows)


def excerpt(value: object) -> str:
    """A value for a message: short, and with control characters escaped."""
    text = repr(value[:200].decode(errors="replace") if isinstance(value, bytes) else value)
    return text if len(text) <= 60 else text[:57] + "..."
