"""Tables that fit a terminal, and numbers as people read them."""

import time
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from oncemap._wording import escaped
from oncemap.cli.output import Heading

if TYPE_CHECKING:  # the cache's package would slow --help
    from oncemap.cache.upkeep.reports import Entry

ID_DIGITS = 12
_GAP = "  "
_NARROWEST = 10


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.95 or unit == "TB":
            break
        count /= 1000
    return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"


def duration(seconds: float, digits: int = 1) -> str:
    unit, length = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= pair[1]), ("s", 1))
    return f"{seconds / length:.{digits}f} {unit}"


def ago(moment: float) -> str:
    return f"{duration(max(0, time.time() - moment), 0)} ago"


def span(text: str) -> int:
    """The cells of a terminal that some text takes."""
    if text.isascii():
        return len(text)
    shown = (one for one in text if unicodedata.category(one) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(one) in "WF" else 1 for one in shown)


def cut(text: str, most: int) -> str:
    text = escaped(text[: 4 * most + 1])
    if span(text) <= most:
        return text
    while text and span(text) > most - 3:
        text = text[:-1]
    return text + "..."


def _padded(text: str, width: int, right: bool = False) -> str:
    padding = " " * (width - span(text))
    return padding + text if right else text + padding


def fields(pairs: Mapping[str, str]) -> list[str]:
    """A name and its value on each line."""
    width = max((span(escaped(name)) for name in pairs), default=0)
    return [f"{_padded(escaped(name), width)}{_GAP}{value}".rstrip() for name, value in pairs.items()]


def table(
    columns: Mapping[str, Sequence[str]], width: int | None, right: Collection[str] = (), whole: Collection[str] = ()
) -> list[str]:
    """Columns under their names. To fit, the widest are cut, except those in ``whole``, but only so far."""
    cells = {name: [escaped(cell) for cell in (name, *column)] for name, column in columns.items()}
    widths = {name: max(map(span, column)) for name, column in cells.items()}
    while width and sum(widths.values()) + len(_GAP) * (len(widths) - 1) > width:
        widest = max(widths.keys() - whole, key=lambda name: (widths[name], name), default=None)
        if widest is None or widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    fitted = [[_padded(cut(cell, widths[name]), widths[name], name in right) for cell in cells[name]] for name in cells]
    lines = [_GAP.join(row).rstrip() for row in zip(*fitted, strict=True)]
    return [*map(Heading, lines[:1]), *lines[1:]]


def fits(lines: Sequence[str], width: int | None) -> bool:
    return width is None or all(span(line) <= width for line in lines)


def entry_table(entries: Sequence["Entry"], width: int | None, calls: Sequence[str] = ()) -> list[str]:
    """A narrow terminal loses the columns that matter least."""
    if not entries:
        return []
    columns = {
        "ID": [entry.id[:ID_DIGITS] for entry in entries],
        "KIND": [entry.kind for entry in entries],
        "NAME": [entry.name or "-" for entry in entries],
        "ROWS": ["-" if entry.rows is None else f"{entry.rows:,}" for entry in entries],
        "SIZE": [size(entry.size) for entry in entries],
        "USED": [ago(entry.used) for entry in entries],
    }
    if any(entry.pinned for entry in entries):
        columns["PIN"] = ["yes" if entry.pinned else "" for entry in entries]
    if any(calls):
        columns["CALL"] = list(calls)
    for spare in ("KIND", "ROWS", "USED", "CALL", None):
        lines = table(columns, width, right=("ROWS", "SIZE"), whole=columns.keys() - {"NAME", "CALL"})
        if spare is None or fits(lines, width):
            break
        columns.pop(spare, None)
    return lines
