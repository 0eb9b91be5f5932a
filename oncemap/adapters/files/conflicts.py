"""Say where the values of a column part ways. That takes reading them again, since the row may lie far behind."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.adapters.files import jsoncolumns
from oncemap.adapters.files.formats import COLUMNAR
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.cache.ingest import storable, storable_schema
from oncemap.table import Mismatch, Widening, common_type, first_failure, to_array

Parts = Iterable[tuple[Source, Part]]
_NO_TYPE = pa.null()


def too_large(source: Source) -> InputError:
    return InputError(
        f"{source.name}: is too much for this memory. A long JSON value takes up to 30 times its size;"
        " field= streams the rows under a key."
    )


def only(options: Options, name: str) -> Options:
    """Not for CSV, where one column can explain another."""
    return replace(options, columns=[name])


def find(
    read: Callable[[], Parts], name: str, first: Source, earlier: pa.DataType = _NO_TYPE, origin: Source | None = None
) -> InputError:
    """Why a column has no type. Rows before these may have given it the type `earlier`, in the file `origin`."""
    widening = Widening(None if earlier == _NO_TYPE else pa.schema({name: earlier}))
    for step in (widening.add, widening.check):  # An early row may not fit the type that a later one brings.
        rows = 0
        for _, (table, _, _) in read():
            try:
                step(storable_schema(table.schema), table.column)
            except Mismatch as error:
                return locate(read(), error.at(row=rows + (error.row or 0)), first, earlier, origin)
            rows += len(table)
    return jsoncolumns.conflict(first.name, name, "its values share no type")


def locate(parts: Parts, error: Mismatch, first: Source, earlier: pa.DataType, origin: Source | None) -> InputError:
    """Say which line a row came from."""
    name, row = error.column or "", error.row or 0
    for source, (table, place, _) in parts:
        column = table[name] if name in table.column_names else pa.nulls(len(table))
        origin = source if origin is None or earlier == _NO_TYPE else origin
        try:
            earlier = common_type(earlier, storable(column.type))
        except Mismatch:
            where = source.name
            if len(column) and source.format not in COLUMNAR:
                where = place(_first_of_another_type(column, earlier))
            other = "earlier rows" if origin is source else origin.name
            return jsoncolumns.conflict(where, name, f"{error} in {other}")
        if 0 <= row < len(table):
            value = excerpt(column[row].as_py())
            return jsoncolumns.conflict(place(row), name, f"other rows give it a type that cannot hold {value}")
        row -= len(table)
    return jsoncolumns.conflict(first.name, name, str(error))


def _first_of_another_type(column: pa.ChunkedArray, earlier: pa.DataType) -> int:
    def attempt(count: int) -> None:
        common_type(earlier, to_array(column[:count].to_pylist()).type)

    return first_failure(len(column), attempt, Mismatch)[0]
