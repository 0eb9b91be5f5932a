"""Warn of a CSV column that would be numbers but for a few stray cells, or but for one file."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncemap._digests import digest_of
from oncemap._wording import counted
from oncemap.adapters.files import cells
from oncemap.adapters.files.cells import Reading
from oncemap.adapters.files.findings import Message
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import excerpt
from oncemap.adapters.files.sources import Source
from oncemap.table import as_arrow

MAX_WARNINGS = 10  # A totals row may spoil every column.
_SAMPLE_CELLS = 64
_FEW_CELLS, _FEW_SHARE, _FEW_SPELLINGS = 3, 0.05, 3  # Strays are few if they are within any of these.
_MAX_LISTED, _MAX_LISTED_CHARACTERS = 8, 40  # in the advice
_KEPT_CHARACTERS = 64
_FIGURE = r"^ *-?(?:[\d.][-+\d.,' \xa0\x{202f}_eE]*|nan|NaN|inf|Inf|Infinity) *$"
_CODE = r"^ *(?:[0+]\d[-\d ]*|-?\d{16,}|\d+[eE]\d+) *$"  # As a number, it would lose something.
_FROM_A_SHEET = re.compile(r" *(?:#[A-Z]|-?[$€£¥] ?\d)")  # An error value or an amount.


def _values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which cells are neither blank nor a missing value."""
    filled = pc.fill_null(pc.not_equal(pc.ascii_trim(column, " "), ""), False)
    return pc.and_not(filled, cells.is_missing(column))


def may_be_numbers(column: pa.ChunkedArray) -> bool:
    """A quick look at some cells, which spares ordinary text the count."""
    column = column.drop_null()
    sample = column
    if len(column) > _SAMPLE_CELLS:
        sample = column.take(as_arrow(np.linspace(0, len(column) - 1, _SAMPLE_CELLS, dtype=np.int64)))
    sample = sample.filter(_values(sample))
    if not len(sample):
        return len(column) > _SAMPLE_CELLS
    return bool(pc.mean(pc.match_substring_regex(sample, _FIGURE)).as_py() >= 1 / 3)


class Stray(NamedTuple):
    source: Source
    row: int  # in its file
    place: Callable[[], str]


class _Count:
    """The cells of a column that are numbers under one reading, and those that are not."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.numbers = self.strays = 0
        self.spellings: dict[str, None] = {}  # of the strays, until there are more than can be listed
        self.has_codes = self.has_fractions = False
        self.first: Stray | None = None
        self.file_of_numbers: Source | None = None

    def see(self, column: pa.ChunkedArray, values: pa.ChunkedArray, stray_at: Callable[[int], Stray]) -> None:
        is_number = pc.fill_null(pc.match_substring_regex(column, self.reading.pattern()), False)
        numbers = column.filter(is_number)
        self.has_fractions |= bool(pc.any(pc.match_substring(numbers, self.reading.decimal)).as_py())
        if self._loses_digits(numbers):
            is_number = pc.and_not(is_number, pc.fill_null(pc.match_substring_regex(column, _CODE), False))
        is_stray = pc.and_not(values, is_number)
        strays = column.filter(is_stray)
        self.numbers += pc.sum(is_number).as_py() or 0
        self.strays += len(strays)
        if not len(strays):
            return
        self.has_codes = self.has_codes or pc.any(pc.match_substring_regex(strays, _CODE)).as_py()
        self.first = self.first or stray_at(pc.index(is_stray, True).as_py())
        if len(self.spellings) <= _MAX_LISTED:
            self.spellings |= dict.fromkeys(map(_clipped, strays.unique()[: _MAX_LISTED + 1].to_pylist()))

    def add(self, source: Source, later: "_Count") -> None:
        self.numbers += later.numbers
        self.strays += later.strays
        self.has_codes |= later.has_codes
        self.has_fractions |= later.has_fractions
        self.first = self.first or later.first
        if len(self.spellings) <= _MAX_LISTED:
            self.spellings |= later.spellings
        is_clean = later.numbers and not later.strays
        self.file_of_numbers = self.file_of_numbers or later.file_of_numbers or (source if is_clean else None)

    def _loses_digits(self, numbers: pa.ChunkedArray) -> bool:
        if (pc.max(pc.binary_length(numbers)).as_py() or 0) < 16:
            return False
        return not (self.reading._replace(type=pa.int64()).fits(numbers) or self.reading.fits(numbers))

    def are_few(self) -> bool:
        numbers, strays = self.numbers, self.strays
        if self.has_codes or not numbers:
            return False
        if strays >= numbers:
            return strays <= 2 * numbers and all(map(_FROM_A_SHEET.match, self.spellings))
        return strays <= max(_FEW_CELLS, _FEW_SHARE * numbers) or len(self.spellings) <= _FEW_SPELLINGS


def _clipped(spelling: str) -> str:
    """As much of a cell as a message can show, and enough to tell it from others."""
    return spelling if len(spelling) <= _KEPT_CHARACTERS else spelling[:_KEPT_CHARACTERS] + digest_of(spelling)


class Watch:
    """Follows one column that has turned out to be text. It sees the cells of one file, or adds up such watches."""

    def __init__(self, name: str, options: Options) -> None:
        self._name, self._options = name, options
        column = cells.Column(name, options)
        others = [] if column.told else cells.OTHER_NUMBERS
        self._counts = [_Count(reading) for reading in (Reading(pa.float64(), *column.marks), *others)]

    def see(self, source: Source, column: pa.ChunkedArray, place: Callable[[int], str], rows_before: int) -> None:
        usual = self._counts[0]
        if usual.has_codes:  # Codes are common, and only another file can still give a warning.
            return
        values = _values(column)
        for count in self._counts:
            count.see(column, values, lambda row: Stray(source, rows_before + row, partial(place, row)))
            if usual.has_codes:
                self._counts = [usual]
                return

    def add(self, source: Source, later: "Watch") -> None:
        del self._counts[len(later._counts) :]
        for count, more in zip(self._counts, later._counts, strict=False):
            count.add(source, more)

    def to_json(self) -> Any:
        return [
            [it.numbers, it.strays, list(it.spellings), it.has_codes, it.has_fractions, it.first and it.first.row]
            for it in self._counts
        ]

    @classmethod
    def from_json(cls, data: Any, name: str, options: Options, stray_at: Callable[[int], Stray]) -> Self:
        watch = cls(name, options)
        del watch._counts[len(data) :]
        for it, saved in zip(watch._counts, data, strict=True):
            it.numbers, it.strays, spellings, it.has_codes, it.has_fractions, row = saved
            it.spellings, it.first = dict.fromkeys(spellings), None if row is None else stray_at(row)
        return watch

    def warning(self) -> Message | None:
        # Other marks count only where a fraction shows them, or 192.168.100.200 would be a number.
        usual, *others = self._counts
        likely = [usual, *(count for count in others if count.has_fractions or count.reading.thousands == ",")]
        count = min(likely, key=lambda count: count.strays)
        if count.first is None:
            return None
        source, _, place = count.first
        contrast: Message
        if (clean := count.file_of_numbers) is not None:
            contrast = ["though in ", clean, " it is all numbers"]
        elif count.are_few():
            contrast = [f"though it has {counted(count.numbers, 'number')}"]
        else:
            return None
        line, cell = place().removeprefix(source.name), excerpt(next(iter(count.spellings)))
        return [source, f"{line}: {cell} makes column {self._name!r} text, ", *contrast, f". {self._advice(count)}"]

    def _advice(self, count: _Count) -> str:
        as_text = f'To keep the text, pass dtype={{{self._name!r}: "string"}}.'
        is_short = len(count.spellings) <= _MAX_LISTED and max(map(len, count.spellings)) <= _MAX_LISTED_CHARACTERS
        if count.has_codes or not is_short:
            return as_text
        missing = [*self._options.na_values, *count.spellings]
        return f"To read numbers, with null for such cells, pass na_values={missing}. {as_text}"


def warnings(watches: Iterable[Watch]) -> list[Message]:
    return list(islice(filter(None, (watch.warning() for watch in watches)), MAX_WARNINGS))
