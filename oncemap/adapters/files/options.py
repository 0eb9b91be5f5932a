"""The options of a read: their names, the formats that take them, and their checks."""

import codecs
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError

_COMMON = ("columns", "dtype", "schema")
_CSV = (
    *("column_names", "decimal", "delimiter", "encoding", "escapechar", "header", "na_values", "on_bad_lines"),
    *("quotechar", "quoting", "skip_blank_lines", "skipinitialspace", "skiprows", "thousands"),
)
_BY_FORMAT = {
    "csv": _CSV,
    "tsv": _CSV,
    "json": ("encoding", "field", "orient"),
    "jsonl": ("encoding", "field", "orient"),
    "text": ("encoding", "keep_linebreaks", "sample_by", "skiprows"),
}
_ALIASES = {"sep": "delimiter", "names": "column_names", "usecols": "columns", "column_types": "dtype"}
_TYPE_NAMES = {"int": "int64", "float": "float64", "date": "date32", "timestamp": "timestamp[us]", "object": "string"}


@dataclass(frozen=True)
class Options:
    """Checked options. Where None is the default, it means "find out from the file"."""

    columns: Sequence[str] | None = None
    dtype: Mapping[str, pa.DataType] | pa.DataType | None = None
    encoding: str | None = None
    skiprows: int | None = None
    delimiter: str | None = None
    header: int | str | None = "infer"
    column_names: Sequence[str] | None = None
    quotechar: str = '"'
    quoting: int = 0
    escapechar: str | None = None
    skipinitialspace: bool | None = None
    skip_blank_lines: bool = True
    on_bad_lines: str = "error"
    na_values: Sequence[str] = ()
    decimal: str | None = None
    thousands: str | None = None
    field: str | None = None
    orient: str | None = None
    sample_by: str = "line"
    keep_linebreaks: bool = False

    def type_of(self, column: str) -> pa.DataType | None:
        """The type that was asked for."""
        return self.dtype.get(column) if isinstance(self.dtype, Mapping) else self.dtype

    def wants(self, column: str) -> bool:
        return self.columns is None or column in self.columns


def parse(given: Mapping[str, Any], formats: Iterable[str]) -> Options:
    formats = sorted(set(formats))
    known = {*_COMMON, *(name for format in formats for name in _BY_FORMAT.get(format, ()))}
    values = check(given, known, f"reading {' and '.join(formats)}")
    if (schema := values.pop("schema", None)) is not None:
        values = {"columns": schema.names, "dtype": schema} | values
    if isinstance(values.get("na_values"), str):
        values["na_values"] = [values["na_values"]]
    if "dtype" in values:
        values["dtype"] = _types(values["dtype"])
    options = Options(**values)
    if options.thousands is not None and options.thousands == options.decimal:
        raise InputError(f"decimal and thousands cannot both be {options.decimal!r}.")
    marks = [mark for mark in (options.delimiter, options.quotechar, options.escapechar) if mark]
    if len(set(marks)) < len(marks):
        raise InputError("delimiter, quotechar and escapechar must differ.")
    return options


def check(given: Mapping[str, Any], known: Iterable[str], task: str) -> dict[str, Any]:
    """The options under their main names, each known and of the right kind. None leaves the default."""
    values: dict[str, Any] = {}
    for spelling, value in given.items():
        name = _ALIASES.get(spelling, spelling)
        if name not in known:
            raise InputError(f"{spelling}= is not an option for {task}. Known: {', '.join(sorted(known)) or 'none'}.")
        if name in values:
            raise InputError(f"{name}= is given twice, under two names.")
        if value is None and name != "header":
            continue
        if name == "delimiter" and value == r"\t":  # As it arrives from a shell.
            value = "\t"
        expected, test = _RULES.get(name, ("", None))
        if test and not test(value):
            raise InputError(f"{spelling}={value!r}: expected {expected}.")
        values[name] = value
    return values


def _types(dtype: Any) -> Mapping[str, pa.DataType] | pa.DataType:
    if isinstance(dtype, pa.Schema):
        return dict(zip(dtype.names, dtype.types, strict=True))
    return {name: _type(type) for name, type in dtype.items()} if isinstance(dtype, Mapping) else _type(dtype)


def _type(type: Any) -> pa.DataType:
    if isinstance(type, pa.DataType):
        return type
    name = str(getattr(type, "__name__", type))
    try:
        return pa.type_for_alias(_TYPE_NAMES.get(name, name))
    except ValueError:
        raise InputError(f'dtype: {type!r} is not a pyarrow type or a name such as "string" or "int64".') from None


def _is_encoding(value: Any) -> bool:
    try:
        return isinstance("".encode(codecs.lookup(value).name), bytes)
    except (LookupError, TypeError, ValueError):
        return False


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


_Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*choices: Any) -> _Rule:
    return f"one of {', '.join(map(repr, choices))}", lambda value: value in choices


_FLAG: _Rule = ("True or False", lambda value: isinstance(value, bool))
_MARK: _Rule = (
    "one ASCII character other than a line end",
    lambda value: isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n\0",
)
_NAMES: _Rule = ("a list of distinct names", lambda value: _is_texts(value) and 0 < len(set(value)) == len(value))
_RULES: dict[str, _Rule] = {
    "column_names": _NAMES,
    "columns": _NAMES,
    "compression": _one_of("none", "snappy", "gzip", "brotli", "lz4", "zstd"),
    "decimal": _one_of(".", ","),
    "delimiter": _MARK,
    "encoding": ('the name of an encoding, such as "cp1252"', _is_encoding),
    "escape_formulas": _FLAG,
    "escapechar": _MARK,
    "field": ("the name of a key", lambda value: isinstance(value, str)),
    "header": ("a row number from 0, or None", lambda value: value in (None, "infer") or _is_count(value)),
    "keep_linebreaks": _FLAG,
    "na_values": ("a list of strings", lambda value: isinstance(value, str) or _is_texts(value)),
    "nonfinite": _one_of("keep", "null"),
    "on_bad_lines": _one_of("error", "skip", "pad"),
    "orient": _one_of("records", "columns", "index"),
    "quotechar": _MARK,
    "quoting": _one_of(0, 1, 2, 3),
    "sample_by": _one_of("line", "paragraph", "document"),
    "schema": ("a pyarrow.Schema", lambda value: isinstance(value, pa.Schema)),
    "skip_blank_lines": _FLAG,
    "skipinitialspace": _FLAG,
    "skiprows": ("a number of lines", _is_count),
    "thousands": _one_of(",", ".", " ", "'", "_"),
}
