"""Decide the type of each column of text cells over all its rows, and convert the cells.

A column starts with every reading open, and each cell rules out those that it does not fit. Text is what is left.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from oncemap._errors import InputError
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import excerpt, first_failure

_EXACT_INTEGERS = 2**53


class Reading(NamedTuple):
    """A type, and how its values are spelled."""

    type: pa.DataType
    decimal: str = "."
    thousands: str = ""

    def pattern(self) -> str:
        if self.type == pa.bool_():
            return "^ *(?:[Tt]rue|TRUE|[Ff]alse|FALSE) *$"
        whole = r"0|[1-9]\d*" + (rf"|[1-9]\d\d?\d?(?:{self._separator()}\d\d\d)+" if self.thousands else "")
        if self.type == pa.int64():
            return f"^ *-?(?:{whole}) *$"
        fraction = rf"{re.escape(self.decimal)}\d+"
        bare = f"|{fraction}" if self.decimal == "." else ""
        # "12e345" is more often a hexadecimal id, so an exponent needs a sign, a fraction or a single digit before it.
        return (
            rf"^ *-?(?:(?:(?:{whole}){fraction}{bare})(?:[eE][-+]?\d+)?|(?:{whole})(?:[eE][-+]\d+)?|[1-9][eE]\d\d?"
            "|nan|NaN|inf|Inf|Infinity) *$"
        )

    def _separator(self) -> str:
        return "[ \xa0\u202f]" if self.thousands == " " else re.escape(self.thousands)

    def convert(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Raises an Arrow error if a cell is not of this type."""
        if is_text(self.type):
            return cells.cast(self.type)
        if pa.types.is_dictionary(self.type):
            return Reading(self.type.value_type).convert(cells).dictionary_encode().cast(self.type)
        if pa.types.is_integer(self.type) or pa.types.is_floating(self.type) or pa.types.is_decimal(self.type):
            if self.thousands:
                cells = pc.replace_substring_regex(cells, self._separator(), "")
            if self.decimal != ".":
                cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), self.decimal, ".")
        try:
            return cells.cast(self.type)
        except pa.ArrowInvalid:
            cells = pc.ascii_trim(cells, " ")
            return pc.if_else(pc.equal(cells, ""), None, cells).cast(self.type)

    def fits(self, cells: pa.ChunkedArray) -> bool:
        """Whether every cell has this spelling, and loses nothing by it."""
        if not _all_match(cells[:20], self.pattern()) or not _all_match(cells, self.pattern()):
            return False
        if self.type == pa.bool_() or (self.type == pa.int64() and pc.max(pc.binary_length(cells)).as_py() < 19):
            return True
        try:
            values = self.convert(cells)
        except pa.ArrowInvalid:
            return False
        if self.type == pa.int64():
            return True
        large = cells.filter(pc.greater_equal(pc.abs(values), float(_EXACT_INTEGERS)))
        overflown = cells.filter(pc.is_inf(values))
        return _all_match(large, f"[eEiI{self.decimal}]") and _all_match(overflown, "[iI]")


TEXT = Reading(pa.string())
_BOOL, _INT, _FLOAT = Reading(pa.bool_()), Reading(pa.int64()), Reading(pa.float64())
_COMMA = Reading(pa.float64(), ",", ".")
_DOTTED_INT = Reading(pa.int64(), ",", ".")
_GROUPED = Reading(pa.float64(), ".", ",")


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def _marks(options: Options) -> tuple[str, str]:
    return options.decimal or ("," if options.thousands == "." else "."), options.thousands or ""


class Column:
    """What the cells seen so far allow a column to be."""

    def __init__(self, name: str, options: Options) -> None:
        self.name = name
        self.told = bool(options.decimal or options.thousands)
        self.asked = options.type_of(name)
        self.marks = _marks(options)
        numbers = [Reading(pa.int64(), *self.marks), Reading(pa.float64(), *self.marks)]
        self.open = [_BOOL, *numbers, *([] if self.told else [_DOTTED_INT, _COMMA, _GROUPED])]
        self.filled = self.has_digits = self.semicolons = False
        self.example: Callable[[], str] | None = None  # The first cell with a point or comma, and its place.

    def see(self, cells: pa.ChunkedArray, semicolons: bool, place: Callable[[int], str]) -> None:
        if not self.open or (self.asked is not None and not pa.types.is_floating(self.asked)):
            return
        filled = cells.filter(pc.not_equal(pc.ascii_trim(cells, " "), ""))
        if not len(filled):
            return
        self.filled, self.semicolons = True, self.semicolons or semicolons
        if _INT in self.open and _all_match(filled, r"^(?:0|-?[1-9]\d{0,14})$"):  # These fit every number.
            self.open, self.has_digits = [reading for reading in self.open if reading != _BOOL], True
            return
        self.open = [reading for reading in self.open if reading.fits(filled)]
        if self.open:
            self.has_digits = self.has_digits or not _all_match(filled, r"^\D*$")
        if (
            self.open
            and not self.example
            and (row := pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()) >= 0
        ):
            value = excerpt(cells[row].as_py())
            self.example = lambda: f"{place(row)}: {value} in column {self.name!r}"

    def decide(self, proven: set[str]) -> Reading:
        """The reading, where `proven` holds the decimal marks that some column leaves no doubt about."""
        if self.asked is not None and not pa.types.is_floating(self.asked):
            return Reading(self.asked, *self.marks)
        reading = self._decide(proven)
        if self.asked is not None:
            return Reading(self.asked, *(reading[1:] if reading.type == pa.float64() else self.marks))
        return reading

    def _decide(self, proven: set[str]) -> Reading:
        if not self.filled:
            return Reading(pa.null())
        if not self.open or not (self.has_digits or self.open[0] == _BOOL):
            return TEXT
        first = self.open[0]
        if self.told or first in (_BOOL, _INT):
            return first
        if first == _FLOAT:
            if self.example and self.semicolons and _COMMA in self.open and proven != {"."}:
                raise self._ambiguous(
                    'decimal="." if the point starts a fraction, or thousands="." if it groups digits'
                )
            return first
        if first == _DOTTED_INT and not self.semicolons:
            return TEXT  # Such as 192.168.100.200.
        if first == _COMMA and self.semicolons and (_GROUPED not in self.open or proven == {","}):
            return first
        ways = {_DOTTED_INT: 'thousands="."', _COMMA: 'decimal=","', _GROUPED: 'thousands=","'}
        if first == _COMMA and self.example and "." in self.example().rpartition(": ")[2].partition(" in column")[0]:
            ways[_COMMA] = 'decimal=",", thousands="."'
        raise self._ambiguous(" or ".join(ways[reading] for reading in self.open) + " to read it as one")

    def _ambiguous(self, ways: str) -> InputError:
        assert self.example is not None
        return InputError(
            f"{self.example()} is a number in some places and another number, or text, in others. "
            f'Pass {ways}; dtype={{{self.name!r}: "string"}} keeps the text.'
        )


def decide(columns: Iterable[Column]) -> dict[str, Reading]:
    columns = list(columns)
    marked = [column.open for column in columns if column.example]
    proven = {"." for open in marked if _FLOAT in open and _COMMA not in open}
    proven |= {"," for open in marked if open == [_COMMA]}
    return {column.name: column.decide(proven) for column in columns}


def convert(column: pa.ChunkedArray, name: str, reading: Reading, place: Callable[[int], str]) -> pa.Array:
    if reading.type == pa.null() and not pc.any(pc.not_equal(pc.ascii_trim(column, " "), "")).as_py():
        return pa.nulls(len(column))
    try:
        return reading.convert(column)
    except pa.ArrowException:
        row = first_failure(len(column), lambda count: reading.convert(column[:count]), (pa.ArrowException,))
        value = excerpt(column[row].as_py()) if len(column) else "text"
        raise InputError(
            f"{place(row)}: {value} in column {name!r} cannot be read as {reading.type}. Change dtype=, list it in "
            "na_values= if it means a missing value, or pass decimal= or thousands=. Dates must be year-month-day."
        ) from None
