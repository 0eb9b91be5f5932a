"""Read files as far as they are asked for, and store nothing.

Types come from the rows seen so far. Later rows may widen them, and it is an error if they show that rows which have
been handed over should have had other values.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from copy import copy

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import cells, conflicts, delimited, hive, jsoncolumns, padding, reading, strays
from oncemap.adapters.files.evidence import Evidence, Readings
from oncemap.adapters.files.findings import Findings, Message, NeedsJson, NotForJson
from oncemap.adapters.files.formats import DELIMITED, JSON
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.cache.ingest import storable_schema
from oncemap.table import Mismatch, Widening, conform_table, first_failure, freeform, no_columns, size_of

_TABLE_BYTES = 16 << 20
_TABLE_ROWS = 1 << 18
_HELD_PARTS = 3  # A JSON file starts with an empty part and a small one, which say little about its types.


class Reader:
    def __init__(self, sources: Sequence[Source], options: Options, warn: Callable[[Message], None]) -> None:
        self._sources, self._options, self._warn = sources, options, warn
        self._csv = _Delimited(options, warn)
        self._findings = Findings(may_restart=all(source.format in JSON for source in sources))
        self._widening = Widening()
        self._given: pa.Schema | None = None  # of the last table that was handed over
        self._origins: dict[str, Source] = {}  # where each column first had a type
        self._has_warned_of_padding = False

    def tables(self) -> Generator[pa.Table, None, None]:
        """At least one. Each has the schema that holds all the rows so far."""
        for warning in hive.warnings(self._sources, self._options):
            self._warn(warning)
        for source, values in zip(self._sources, hive.values(self._sources, self._options), strict=True):
            try:
                yield from self._file_tables(source, values)
            except MemoryError:
                raise conflicts.too_large(source) from None
        reading.check_names(self._sources, self._options, self._findings)
        if self._given is None or not self._given.equals(self._widening.schema):
            yield pa.Table.from_batches([], self._widening.schema)

    def _file_tables(self, source: Source, values: hive.Values) -> Iterator[pa.Table]:
        """If a column turns out to need JSON, the file is read again from the first row not yet handed over."""
        done, before = 0, copy(self._widening)
        while True:
            try:
                for table in self._attempt(source, values, done):
                    done, before = done + len(table), copy(self._widening)
                    self._given = table.schema
                    yield table
                return
            except NeedsJson as need:
                self._widening = before
                self._try_as_json(source, values, list(need.columns))
            except NotForJson as refusal:
                raise self._conflict(source, values, refusal.column) from None

    def _attempt(self, source: Source, values: hive.Values, skip: int) -> Iterator[pa.Table]:
        options = reading.with_json(self._options, self._findings.tried)
        found = self._csv.read(source) if source.format in DELIMITED else reading.parse(source, options, self._findings)
        held: list[Part] = []
        with closing(found):
            for number, part in enumerate(reading.finished(source, found, values, options, self._findings), 1):
                if skip < len(part.table) or not skip:
                    held.append(_after(part, skip))
                    self._widen(source, held[-1])
                skip = max(0, skip - len(part.table))
                if source.format not in JSON or number >= _HELD_PARTS:
                    yield from self._hand_over(source, held)
                    held = []
        yield from self._hand_over(source, held)

    def _widen(self, source: Source, part: Part) -> None:
        schema = storable_schema(part.table.schema)
        try:
            self._widening.add(schema, part.table.column)
        except Mismatch as error:
            raise self._refusal(source, part, error) from None
        for field in schema:
            if field.type != pa.null():
                self._origins.setdefault(field.name, source)

    def _hand_over(self, source: Source, held: list[Part]) -> Iterator[pa.Table]:
        schema, findings = self._widening.schema, self._findings
        if not any(len(part.table) for part in held):
            return
        for name, examples in findings.tried.items():
            if not freeform.suits_values(list(examples.values())):
                raise NotForJson(name)
        if hollow := [it.name for it in schema if self._may_be_json(it.name) and freeform.has_empty_dict(it.type)]:
            raise NeedsJson(hollow)
        if not self._has_warned_of_padding and (warning := padding.warning(schema, self._options, findings)):
            self._has_warned_of_padding = True
            self._warn(warning)
        for part in held:
            for start in range(0, len(part.table), step := _rows_per_table(part.table, schema)):
                table = part.table.slice(start, min(step, len(part.table) - start))
                try:
                    table = _conformed(table, schema)
                except Mismatch as error:
                    raise self._refusal(source, _after(part, start), error) from None
                yield table

    def _may_be_json(self, name: str) -> bool:
        findings = self._findings
        return findings.may_restart and name not in findings.tried and self._options.type_of(name) is None

    def _refusal(self, source: Source, part: Part, error: Mismatch) -> Exception:
        name = error.column or ""
        if self._may_be_json(name):
            return NeedsJson([name])
        earlier = self._type_so_far(name)
        return conflicts.locate([(source, part)], error, source, earlier, self._origins.get(name, source))

    def _type_so_far(self, name: str) -> pa.DataType:
        schema = self._widening.schema
        return schema.field(name).type if name in schema.names else pa.null()

    def _try_as_json(self, source: Source, values: hive.Values, names: list[str]) -> None:
        for name in names:
            if self._type_so_far(name) != pa.null():
                raise self._conflict(source, values, name)
            self._findings.tried[name] = {}
            self._findings.padded.pop(name, None)
            self._origins.pop(name, None)

    def _conflict(self, source: Source, values: hive.Values, name: str) -> InputError:
        """Why a column of JSON files has no type. That is found by reading it again in this one."""
        options = conflicts.only(self._options, name)

        def read() -> Iterator[tuple[Source, Part]]:
            findings = Findings()
            found = reading.finished(source, reading.parse(source, options, findings), values, options, findings)
            return ((source, part) for part in found)

        if name in self._findings.tried and self._type_so_far(name) == freeform.field(name).type:
            if self._origins[name] is not source:
                return jsoncolumns.conflict(source.name, name, "its values share no type with those of earlier files")
            return conflicts.find(read, name, source)
        return conflicts.find(read, name, source, self._type_so_far(name), self._origins.get(name))


def _after(part: Part, rows: int) -> Part:
    table = part.table.slice(rows, len(part.table) - rows)
    return Part(table, lambda row: part.place(rows + row)) if rows else part


def _rows_per_table(table: pa.Table, schema: pa.Schema) -> int:
    """A column that the table lacks will take room too."""
    row_bytes = 1 + size_of(table) // max(1, len(table)) + 8 * (len(schema) - table.num_columns)
    return max(1, min(_TABLE_ROWS, _TABLE_BYTES // row_bytes))


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if not schema.names:
        return no_columns(len(table))
    return pa.Table.from_arrays(conform_table(table, schema).columns, schema=schema)


class _Delimited:
    """CSV in one pass."""

    def __init__(self, options: Options, warn: Callable[[Message], None]) -> None:
        self._options, self._warn = options, warn
        self._seen = Evidence(options)
        self._readings: Readings = {}
        self._watches: dict[str, strays.Watch] = {}  # over the files that have ended
        self._warned: set[str] = set()

    def read(self, source: Source) -> Generator[Part, None, None]:
        watches: dict[str, strays.Watch] = {}
        rows = 0
        for part, shape in delimited.text_parts(source, self._options):
            evidence = Evidence(self._options)
            delimited.see(evidence, part, shape)
            self._decide(part, evidence)
            for name in self._seen.doubtful(self._readings):
                if name in evidence.columns and name not in self._warned:
                    watch = watches.setdefault(name, strays.Watch(name, self._options))
                    watch.see(source, part.table[name], part.place, rows)
                    self._warn_of(name, source, watch)
            rows += len(part.table)
            yield delimited.typed(part, evidence, self._readings)
        for name, watch in watches.items():
            self._watches.setdefault(name, strays.Watch(name, self._options)).add(source, watch)

    def _warn_of(self, name: str, source: Source, watch: strays.Watch) -> None:
        both = strays.Watch(name, self._options)
        if name in self._watches:
            both.add(source, self._watches[name])
        both.add(source, watch)
        if len(self._warned) < strays.MAX_WARNINGS and (warning := both.warning()):
            self._warned.add(name)
            self._warn(warning)

    def _decide(self, part: Part, evidence: Evidence) -> None:
        seen = Evidence(self._options)
        seen.add(self._seen)
        seen.add(evidence)
        readings = seen.decide()
        for name, column in self._seen.columns.items():
            old, new = self._readings.get(name, cells.NULL), readings.get(name, cells.NULL)
            if old != new and column.narrowed(old) != column.narrowed(new):
                raise self._misread(part, name, old, new)
        self._seen, self._readings = seen, readings

    def _misread(self, part: Part, name: str, old: cells.Reading, new: cells.Reading) -> InputError:
        def attempt(rows: int) -> None:
            column = cells.Column(name, self._options)
            column.add(self._seen.columns[name])
            column.see(part.table[name][:rows], False, part.place)
            if (old not in column.open) if old.type in (pa.bool_(), pa.int64(), pa.float64()) else column.has_values:
                raise Mismatch(name)

        where = f"{part.place(0)}: a row from here on"
        if name in part.table.column_names and len(part.table):
            row, failure = first_failure(len(part.table), attempt, Mismatch)
            where = f"{part.place(row)}: {excerpt(part.table[name][row].as_py())}" if failure else where
        remedy = f'dtype={{{name!r}: "{new.type}"}}'.replace('"double"', '"float64"')
        if old.type == new.type:
            remedy = f'decimal="{new.decimal}"' + (f', thousands="{new.thousands}"' if new.thousands else "")
        return InputError(
            f"{where} changes how column {name!r} must be read, after the stream has given earlier rows of it as "
            f"{old.type}. Pass {remedy}, or use om.read, which sees all the rows first."
        )
