"""How delimited text divides into rows and cells.

pyarrow parses the cells, but it accepts a quote that is never closed and drops the quotes of `"a" b`. The
patterns here check the quoting first, and find the ends of rows so that a fault can be given its line.
"""

import re
from collections.abc import Iterator

from oncemap.adapters.files import parts


class Dialect:
    """A delimiter and a way of quoting. With `spaced`, the spaces that start a cell are not part of it."""

    def __init__(self, delimiter: str, quote: str | None, escape: str | None, spaced: bool) -> None:
        self.delimiter, self.quote, self.escape, self.spaced = delimiter, quote, escape, spaced
        d, q, e = (re.escape(mark or "") for mark in (delimiter, quote, escape))
        pair = f"{e}.|" if escape else ""
        inside = f"{q}(?:{pair}[^{q}{e}]++|{q}{q}|(?!))*+" if quote else "(?!)"
        quoted = f"{inside}{q}(?![^{d}\r\n])"
        # Each repeat ends in (?!), without which Python before 3.11.5 keeps what a failed turn consumed.
        bare = f"(?!{q or '(?!)'})" + (f"(?:{pair}[^{d}{e}\r\n]++|(?!))*+" if escape else f"[^{d}\r\n]*+")
        lead = " *+" if spaced and delimiter != " " else ""
        cell = f"{lead}(?:{quoted}|{bare})"
        # A row with quotes is followed only as far as the limit. One without is passed in a single step.
        repeats = f"{{0,{parts.MAX_COLUMNS - 1}}}+"
        row = f"(?:[^{q}{e}\r\n]*+(?![^\r\n])|{cell}(?:{d}{cell}|(?!)){repeats})"
        self._wide = _compile(f"(?:{cell}{d}|(?!)){{{parts.MAX_COLUMNS}}}+")
        self._marks = [mark.encode() for mark in (quote, escape) if mark]
        self._cell = _compile(f"{lead}({quoted}|{bare})")
        self._row = _compile(f"({row})(?:\r\n|\n|\r|\\Z)")
        self._rows = _compile(f"(?:{row}[\r\n]|(?!))*+")
        self._open = _compile(f"(?:{cell}{d}|(?!))*+{lead}(?:{inside}|{bare})\\Z")
        self._spaces = _compile(f" *+((?:{quoted}|{bare})[{d}\r\n])")

    def whole_rows(self, data: bytes) -> int:
        """How many bytes, at the start of whole lines, are well-quoted rows."""
        if not any(mark in data for mark in self._marks):
            return len(data)
        match = self._rows.match(data)
        return match.end() if match else 0

    def is_unfinished(self, data: bytes) -> bool:
        """Whether `data` starts a row that later lines could complete."""
        return self._open.match(data) is not None

    def is_too_wide(self, data: bytes) -> bool:
        """Whether `data` starts a row with more cells than the limit."""
        return self._wide.match(data) is not None

    def rows(self, data: bytes, offset: int = 0) -> Iterator[tuple[int, bytes]]:
        """The offset and text of each row, blank ones too, up to the first that is badly quoted.

        A row with more cells than the limit is cut just past it, since each copy of the whole could be large.
        """
        while offset < len(data) and (match := self._row.match(data, offset)):
            wide = self._wide.match(data, offset) if match.end() - offset >= parts.MAX_COLUMNS else None
            yield offset, wide[0] + b"..." if wide else match[1]
            offset = match.end()

    def cells(self, row: bytes) -> list[bytes]:
        """The cells of a row, with their quotes."""
        if not any(mark in row for mark in self._marks):
            cells = row.split(self.delimiter.encode())
            return [cell.lstrip(b" ") for cell in cells] if self.spaced else cells
        cells, offset = [], 0
        while offset <= len(row) and (match := self._cell.match(row, offset)):
            cells.append(match[1])
            offset = match.end() + 1
        return cells

    def is_quoted(self, cell: bytes) -> bool:
        return self.quote is not None and cell.startswith(self.quote.encode())

    def text(self, cell: bytes) -> str:
        """What a cell of the header says."""
        text = cell.decode()
        text = text[1:-1].replace(text[0] * 2, text[0]) if self.is_quoted(cell) else text.strip()
        return re.sub(f"{re.escape(self.escape)}(.)", r"\1", text, flags=re.DOTALL) if self.escape else text

    def unspaced(self, data: bytes) -> bytes:
        return self._spaces.sub(rb"\1", data) if self.spaced else data


def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL)
