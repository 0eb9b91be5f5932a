"""Decide the type of each column of text cells over all its rows, and convert the cells.

A column starts with every reading open, and each cell rules out those that it does not fit. Text is what is left.
"""

import json
import re
from collections.abc import Callable, Collection
from itertools import compress
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from oncemap._errors import InputError
from oncemap.adapters.files import jsontypes
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import excerpt
from oncemap.adapters.files.scanner import DECODER
from oncemap.table import Mismatch, conform, first_failure, to_array

_EXACT_INTEGERS = 2**53
_FEW_CELLS, _FEW_BYTES = 32, 2048
_FLAGS = ("filled", "has_values", "has_digits", "has_missing", "has_blanks", "has_minus_zero", "semicolons")
_USUAL_MISSING = ("NA", "N/A", "N.A.", "#N/A", "#NA", "#N/A N/A", "<NA>", "NULL", "(null)", "None")
_MISSING = sorted(
    {"\\N", *(spelt for text in _USUAL_MISSING for spelt in (text, text.lower(), text.upper(), text.title()))}
)


class Reading(NamedTuple):
    """A type, and how its values are spelled."""

    type: pa.DataType
    decimal: str = "."
    thousands: str = ""

    def pattern(self) -> str:
        if self.type == pa.bool_():
            return "^ *(?:[Tt]rue|TRUE|[Ff]alse|FALSE) *$"
        whole = r"0|[1-9]\d*" + (f"|{self._groups()}" if self.thousands else "")
        if self.type == pa.int64():
            return f"^ *-?(?:{whole}) *$"
        fraction = rf"{re.escape(self.decimal)}\d+"
        bare = f"|{fraction}" if self.decimal == "." else ""
        # "12e345" is more often a hexadecimal id, so an exponent needs a sign, a fraction or a single digit before it.
        return (
            rf"^ *-?(?:(?:(?:{whole}){fraction}{bare})(?:[eE][-+]?\d+)?|(?:{whole})(?:[eE][-+]\d+)?|[1-9][eE]\d\d?"
            "|nan|NaN|inf|Inf|Infinity) *$"
        )

    def _groups(self) -> str:
        return rf"[1-9]\d?\d?(?:{self._separator()}\d\d\d)+"

    def _separator(self) -> str:
        return "[ \xa0\u202f]" if self.thousands == " " else re.escape(self.thousands)

    def convert(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Raises an Arrow error if a cell is not of this type."""
        if is_text(self.type):
            return cells.cast(self.type)
        if jsontypes.has_json(self.type):
            try:
                return jsontypes.encode([_json_value(cell) for cell in cells.to_pylist()], self.type)
            except (ValueError, RecursionError, Mismatch) as error:
                raise pa.ArrowInvalid(str(error)) from None
        if self.type.num_fields:  # Lists and structs are written as JSON.
            try:
                return conform(to_array([json.loads(cell) if cell else None for cell in cells.to_pylist()]), self.type)
            except (ValueError, RecursionError, Mismatch) as error:
                raise pa.ArrowInvalid(str(error)) from None
        if pa.types.is_time(self.type):
            return pc.utf8_replace_slice(cells, 0, 0, "1970-01-01T").cast(pa.timestamp("ns")).cast(self.type)
        if pa.types.is_duration(self.type):
            return Reading(pa.int64()).convert(cells).cast(self.type)
        if pa.types.is_dictionary(self.type):
            return Reading(self.type.value_type).convert(cells).dictionary_encode().cast(self.type)
        if pa.types.is_integer(self.type) or pa.types.is_floating(self.type) or pa.types.is_decimal(self.type):
            if self.thousands:  # Only between groups of three, so that 1,5 never becomes 15, nor 0,125 125.
                grouped = rf"^ *[-+]?{self._groups()}(?:{re.escape(self.decimal)}\d*)?(?:[eE][-+]?\d+)? *$"
                joined = pc.replace_substring_regex(cells, self._separator(), "")
                cells = pc.if_else(pc.match_substring_regex(cells, grouped), joined, cells)
            if self.decimal != ".":
                cells = pc.replace_substring(cells, ".", "?")  # With another decimal mark, a point is an error.
                cells = pc.replace_substring(cells, self.decimal, ".")
        try:
            values = cells.cast(self.type)
        except pa.ArrowInvalid:
            cells = pc.ascii_trim(cells, " ")
            values = nulled(cells, pc.equal(cells, "")).cast(self.type)
        if pa.types.is_floating(self.type) and not _all_match(cells.filter(pc.is_inf(values.cast("f8"))), "[iI]"):
            raise pa.ArrowInvalid("a number is too large")
        return values

    def is_certain(self, cells: pa.ChunkedArray) -> bool:
        pattern = rf"\d{self._separator()}\d+{re.escape(self.decimal)}"
        return bool(self.thousands and pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    def may_fit(self, cell: str) -> bool:
        return re.match(self.pattern(), cell, re.ASCII) is not None

    def fits(self, cells: pa.ChunkedArray) -> bool:
        """Whether every cell has this spelling, and loses nothing by it."""
        pattern = self.pattern()
        if len(cells) > 2000 and not _all_match(cells[:20], pattern):  # Most readings fail on the first few.
            return False
        if not _all_match(cells, pattern):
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
        return _all_match(large, f"[eEiI{self.decimal}]")


TEXT, NULL = Reading(pa.string()), Reading(pa.null())
_BOOL, _FLOAT = Reading(pa.bool_()), Reading(pa.float64())
_COMMA, _COMMAS, _DOTS, *_ = OTHER_NUMBERS = [
    Reading(pa.float64(), decimal, thousands)
    for decimal, thousands in [(",", ""), (".", ","), (",", "."), (",", " "), (".", " "), (".", "'")]
]


def _json_value(cell: str | None) -> object:
    return DECODER.decode(cell) if cell and not cell.isspace() else None


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    if len(cells) <= _FEW_CELLS and cells.nbytes <= _FEW_BYTES:  # Arrow compiles the pattern anew for each call.
        search = re.compile(pattern.replace("$", r"\Z"), re.ASCII).search
        return all(cell is None or search(cell) for cell in cells.to_pylist())
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def nulled(cells: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    """Given one null to put in a slice of texts, pyarrow before release 24 garbles the others."""
    is_sliced = any(chunk.offset for chunk in cells.chunks)
    return pc.if_else(where, pa.nulls(len(cells), cells.type) if is_sliced else None, cells)


def is_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which cells are a usual spelling of a missing value. They mean that only in a column that is not text."""
    return pc.is_in(pc.ascii_trim(cells, " "), pa.array(_MISSING))


def _is_scalar(type: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(type) or pa.types.is_decimal(type)) and type != pa.null()


class Column:
    """What the cells seen so far allow a column to be."""

    def __init__(self, name: str, options: Options) -> None:
        self.name, self.asked = name, options.type_of(name)
        self.told = bool(options.decimal or options.thousands)
        self.marks = options.decimal or ("," if options.thousands == "." else "."), options.thousands or ""
        self.open = [_BOOL, Reading(pa.int64(), *self.marks), Reading(pa.float64(), *self.marks)]
        if not options.thousands:
            self.open += [other for other in OTHER_NUMBERS if options.decimal in (None, other.decimal)]
        self._readings = self.open.copy()
        self.certain: set[Reading] = set()  # Some cell has both of their marks, as 1,234.5 has.
        self.filled = self.has_values = self.has_digits = self.semicolons = False
        self.has_blanks = False  # Cells of only spaces or quotes, which are null in any column but one of text.
        self.has_minus_zero = False  # As a float it has a sign, which it would lose by way of an integer.
        self.has_missing = self.asked is not None  # The cells of a column with a type go unseen.
        self.example: Callable[[], str] | None = None  # The first cell with a point or comma, and its place.

    def see(self, cells: pa.ChunkedArray, semicolons: bool, place: Callable[[int], str]) -> None:
        if not self.open or (self.asked is not None and not pa.types.is_floating(self.asked)):
            return
        self.semicolons = self.semicolons or semicolons
        if cells.null_count == len(cells):
            return
        if _all_match(cells, r"^(?:0|-?[1-9]\d{0,14})$"):  # These fit every number.
            self.open = [reading for reading in self.open if reading != _BOOL]
            self.filled = self.has_values = self.has_digits = True
            return
        filled = cells.filter(pc.not_equal(pc.ascii_trim(cells, " "), ""))
        self.has_blanks = self.has_blanks or len(filled) + cells.null_count < len(cells)
        if not len(filled):
            return
        self.filled = True
        if (first := filled[0].as_py()).strip(" ") not in _MISSING:  # It spares a small file most of the tests.
            self.open = [reading for reading in self.open if reading.may_fit(first)]
        if not self.open:
            return
        missing = is_missing(filled)
        if pc.any(missing).as_py():
            self.has_missing = True
            filled, cells = filled.filter(pc.invert(missing)), nulled(cells, is_missing(cells))
            if not len(filled):
                return
        self.has_values = True
        # A plain float is spelled the same with any thousands separator, so one test serves them all.
        plain = _FLOAT in self.open and _FLOAT.fits(filled)
        self.open = [one for one in self.open if (plain and one._replace(thousands="") == _FLOAT) or one.fits(filled)]
        if not self.open:
            return
        self.has_digits = self.has_digits or not _all_match(filled, r"^\D*$")
        if any(reading.type == pa.int64() for reading in self.open):
            self.has_minus_zero = self.has_minus_zero or pc.any(pc.match_substring(filled, "-0")).as_py()
        self.certain.update(reading for reading in self.open if not plain and reading.is_certain(filled))
        if not self.example and (row := pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()) >= 0:
            value = excerpt(cells[row].as_py())
            self.example = lambda: f"{place(row)}: {value} in column {self.name!r}"

    def add(self, later: "Column") -> None:
        """Take in what other cells allow, as if they had been seen after these."""
        self.open = [reading for reading in self.open if reading in later.open]
        self.certain |= later.certain
        self.example = self.example or later.example
        for flag in _FLAGS:
            setattr(self, flag, getattr(self, flag) or getattr(later, flag))

    def narrowed(self, reading: Reading) -> Reading:
        """The narrowest reading under which these cells, once cast, have the values that `reading` gives them."""
        if self.asked is not None:
            return reading
        if reading == TEXT:
            return reading if self.filled or self.has_blanks else NULL
        if not self.has_values:
            return NULL
        if reading.type != pa.float64():
            return reading
        alike = (one for one in self.open if one.decimal == reading.decimal or not self.example)
        return next((one for one in alike if one.type != pa.int64() or not self.has_minus_zero), reading)

    def to_json(self) -> Any:
        """All but the place of its example."""
        marked = [[one in chosen for one in self._readings] for chosen in (self.open, self.certain)]
        flags = [bool(self.example), *(getattr(self, flag) for flag in _FLAGS)]
        return ["".join("01"[bit] for bit in bits) for bits in (*marked, flags)]

    @classmethod
    def from_json(cls, data: Any, name: str, options: Options) -> Self:
        column = cls(name, options)
        is_open, is_certain, (has_example, *flags) = ([bit == "1" for bit in bits] for bits in data)
        column.open = list(compress(column._readings, is_open))
        column.certain = set(compress(column._readings, is_certain))
        column.example = (lambda: f"column {name!r}") if has_example else None
        for flag, value in zip(_FLAGS, flags, strict=True):
            setattr(column, flag, value)
        return column

    def decide(self, proven: set[str]) -> Reading:
        """The reading, where `proven` holds the decimal marks that some column leaves no doubt about."""
        if self.asked is None:
            return self._infer(proven)
        inferred = self._infer(proven) if pa.types.is_floating(self.asked) else TEXT
        return Reading(self.asked, *(inferred[1:] if inferred.type == pa.float64() else self.marks))

    def with_nulls(self, cells: pa.ChunkedArray, reading: Reading) -> pa.ChunkedArray:
        """The cells with null for each missing value, unless they are to be text."""
        means_null = _is_scalar(reading.type) or (reading == NULL and self.asked is None)
        return nulled(cells, is_missing(cells)) if self.has_missing and means_null else cells

    def _infer(self, proven: set[str]) -> Reading:
        if not self.filled:
            return NULL
        if not self.open or not self.has_values or not (self.has_digits or _BOOL in self.open):
            return TEXT
        first = self.open[0]
        if first in self.certain or first.type != pa.float64() or (self.told and first[1:] == self.marks):
            return first
        if first == _FLOAT and not (self.example and self.semicolons and _DOTS in self.open and proven != {"."}):
            return first
        if first == _COMMA and self.semicolons and (_COMMAS not in self.open or proven == {","}):
            return first
        if self.told or not self.example or (first == _DOTS and not self.semicolons):
            return TEXT  # Such as 555 010 999 or 192.168.100.200.
        ways = {reading.decimal: reading for reading in reversed(self.open)}.values()
        options = (f'decimal="{r.decimal}"' + (f', thousands="{r.thousands}"' if r.thousands else "") for r in ways)
        raise InputError(
            f"{self.example()} can be read in more than one way. For a number pass {' or '.join(options)}; "
            f'dtype={{{self.name!r}: "string"}} keeps the text.'
        )


def decide(columns: Collection[Column]) -> dict[str, Reading]:
    marks = [{reading.decimal for reading in column.open} for column in columns if column.example]
    proven = {mark for possible in marks if len(possible) == 1 for mark in possible}
    return {column.name: column.decide(proven) for column in columns}


def convert(column: pa.ChunkedArray, name: str, reading: Reading, place: Callable[[int], str]) -> pa.Array:
    if reading.type == pa.null() and not pc.any(pc.not_equal(pc.ascii_trim(column, " "), "")).as_py():
        return pa.nulls(len(column))
    try:
        return reading.convert(column)
    except pa.ArrowException:
        row, _ = first_failure(len(column), lambda count: reading.convert(column[:count]), pa.ArrowException)
        value = excerpt(column[row].as_py()) if len(column) else "text"
        remedy = "pass decimal= or thousands="
        if jsontypes.has_json(reading.type):
            remedy = "write it as JSON, in which a text has double quotes"
        if pa.types.is_temporal(reading.type):
            remedy = 'parse it in a map. Dates must be year-month-day; a time zone needs pa.timestamp("us", "UTC")'
        raise InputError(
            f"{place(row)}: {value} in column {name!r} cannot be read as {reading.type}. Change dtype=, list it in "
            f"na_values= if it means a missing value, or {remedy}."
        ) from None
