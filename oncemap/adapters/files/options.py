"""The options of a read and of a write. Each is declared once: its type, its formats, its rule and its default."""

import codecs
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_args

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files.formats import COLUMNAR, DELIMITED, FORMATS, JSON, TEXT
from oncemap.adapters.files.jsontypes import has_json
from oncemap.table import freeform

_ALIASES = {"sep": "delimiter", "names": "column_names", "usecols": "columns", "column_types": "dtype"}
_TYPE_NAMES = {"int": "int64", "float": "float64", "date": "date32", "timestamp": "timestamp[us]", "object": "string"}


def _is_encoding(value: Any) -> bool:
    try:
        return isinstance("".encode(codecs.lookup(value).name), bytes)
    except (LookupError, TypeError, ValueError):
        return False


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


_Rule = tuple[str, Callable[[Any], bool]]  # What an error says was expected, and the test of a value.


def _one_of(*choices: Any) -> _Rule:
    return f"one of {', '.join(map(repr, choices))}", lambda value: value in choices


_CHECKED_LATER: _Rule = ("", lambda value: True)
_ENCODING: _Rule = ('the name of an encoding, such as "cp1252"', _is_encoding)
_FLAG: _Rule = ("True or False", lambda value: isinstance(value, bool))
_KEY: _Rule = ("the name of a key", lambda value: isinstance(value, str))
_LINE_COUNT: _Rule = ("a number of lines", _is_count)
_MARK: _Rule = (
    "one ASCII character other than a line end",
    lambda value: isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n\0",
)
_NAMES: _Rule = ("a list of distinct names", lambda value: _is_texts(value) and 0 < len(set(value)) == len(value))
_ROW_NUMBER: _Rule = ("a row number from 0, or None", lambda value: value in (None, "infer") or _is_count(value))
_SCHEMA: _Rule = ("a pyarrow.Schema", lambda value: isinstance(value, pa.Schema))
_STRINGS: _Rule = ("a list of strings", lambda value: isinstance(value, str) or _is_texts(value))


@dataclass(frozen=True)
class Options:
    """The checked options of a read. Where None is the default, it means "find out from the file"."""

    columns: Annotated[Sequence[str] | None, FORMATS, _NAMES] = None
    dtype: Annotated[Mapping[str, pa.Field] | pa.Field | None, FORMATS, _CHECKED_LATER] = None
    schema: Annotated[pa.Schema | None, FORMATS, _SCHEMA] = None  # `parse` turns it into the two above.
    encoding: Annotated[str | None, DELIMITED + JSON + TEXT, _ENCODING] = None
    skiprows: Annotated[int | None, DELIMITED + TEXT, _LINE_COUNT] = None
    delimiter: Annotated[str | None, DELIMITED, _MARK] = None
    header: Annotated[int | str | None, DELIMITED, _ROW_NUMBER] = "infer"
    column_names: Annotated[Sequence[str] | None, DELIMITED, _NAMES] = None
    quotechar: Annotated[str, DELIMITED, _MARK] = '"'
    quoting: Annotated[int, DELIMITED, _one_of(0, 1, 2, 3)] = 0
    escapechar: Annotated[str | None, DELIMITED, _MARK] = None
    skipinitialspace: Annotated[bool | None, DELIMITED, _FLAG] = None
    skip_blank_lines: Annotated[bool, DELIMITED, _FLAG] = True
    on_bad_lines: Annotated[str, DELIMITED, _one_of("error", "skip", "pad")] = "error"
    na_values: Annotated[Sequence[str], DELIMITED, _STRINGS] = ()
    decimal: Annotated[str | None, DELIMITED, _one_of(".", ",")] = None
    thousands: Annotated[str | None, DELIMITED, _one_of(",", ".", " ", "'", "_")] = None
    field: Annotated[str | None, JSON, _KEY] = None
    orient: Annotated[str | None, JSON, _one_of("records", "columns", "index")] = None
    sample_by: Annotated[str, TEXT, _one_of("line", "paragraph", "document")] = "line"
    keep_linebreaks: Annotated[bool, TEXT, _FLAG] = False

    def _field_of(self, column: str) -> pa.Field | None:
        return self.dtype.get(column) if isinstance(self.dtype, Mapping) else self.dtype

    def type_of(self, column: str) -> pa.DataType | None:
        """The type that was asked for."""
        field = self._field_of(column)
        return None if field is None else field.type

    def json_field(self, column: str) -> pa.Field | None:
        """The field that was asked for, if it is JSON or has a part that is."""
        field = self._field_of(column)
        return field.with_name(column) if field is not None and has_json(field.type) else None

    def wants(self, column: str) -> bool:
        return self.columns is None or column in self.columns


@dataclass(frozen=True)
class WriteOptions:
    """The checked options of a write. Where None is the default, the format chooses."""

    compression: Annotated[str | None, COLUMNAR, _one_of("none", "snappy", "gzip", "brotli", "lz4", "zstd")] = None
    delimiter: Annotated[str | None, DELIMITED, _MARK] = None
    encoding: Annotated[str, DELIMITED, _ENCODING] = "utf-8"
    escape_formulas: Annotated[bool, DELIMITED, _FLAG] = False
    header: Annotated[bool, DELIMITED, _CHECKED_LATER] = True
    nonfinite: Annotated[str, JSON, _one_of("keep", "null")] = "keep"


def parse(given: Mapping[str, Any], formats: Iterable[str]) -> Options:
    values = check(given, Options, "reading", set(formats))
    if (schema := values.pop("schema", None)) is not None:
        values = {"columns": schema.names, "dtype": schema} | values
    if isinstance(values.get("na_values"), str):
        values["na_values"] = [values["na_values"]]
    if "dtype" in values:
        values["dtype"] = _fields(values["dtype"])
    options = Options(**values)
    if options.thousands is not None and options.thousands == options.decimal:
        raise InputError(f"decimal and thousands cannot both be {options.decimal!r}.")
    marks = [mark for mark in (options.delimiter, options.quotechar, options.escapechar) if mark]
    if len(set(marks)) < len(marks):
        raise InputError("delimiter, quotechar and escapechar must differ.")
    return options


def check(given: Mapping[str, Any], declared: type, verb: str, formats: set[str]) -> dict[str, Any]:
    """The options under their main names, each known and of the right kind. None leaves the default."""
    rules: dict[str, _Rule] = {}
    for name, annotation in declared.__annotations__.items():
        _, taken_by, rule = get_args(annotation)
        if formats.intersection(taken_by):
            rules[name] = rule
    values: dict[str, Any] = {}
    for spelling, value in given.items():
        name = _ALIASES.get(spelling, spelling)
        if name not in rules:
            task = f"{verb} {' and '.join(sorted(formats))}"
            raise InputError(f"{spelling}= is not an option for {task}. Known: {', '.join(sorted(rules))}.")
        if name in values:
            raise InputError(f"{name}= is given twice, under two names.")
        if value is None and name != "header":
            continue
        if name == "delimiter" and value == r"\t":  # As it arrives from a shell.
            value = "\t"
        expected, test = rules[name]
        if not test(value):
            raise InputError(f"{spelling}={value!r}: expected {expected}.")
        values[name] = value
    return values


def _fields(dtype: Any) -> Mapping[str, pa.Field] | pa.Field:
    if isinstance(dtype, pa.Schema):
        return {field.name: field for field in dtype}
    return {name: _field(type) for name, type in dtype.items()} if isinstance(dtype, Mapping) else _field(dtype)


def _field(type: Any) -> pa.Field:
    """A type as a field without a name, since only a field can say that its JSON is handed over as values."""
    return freeform.field("") if isinstance(type, str) and type == freeform.NAME else pa.field("", _type(type))


def _type(type: Any) -> pa.DataType:
    if isinstance(type, pa.DataType):
        return type
    name = str(getattr(type, "__name__", type))
    try:
        return pa.type_for_alias(_TYPE_NAMES.get(name, name))
    except ValueError:
        raise InputError(f'dtype: {type!r} is not a pyarrow type or a name such as "string" or "json".') from None
