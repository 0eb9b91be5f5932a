"""What the cells of some CSV rows allow their columns to be. That of several files is the sum of each one's."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import pyarrow as pa

from oncemap.adapters.files import cells, strays
from oncemap.adapters.files.cells import Reading
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part

Readings = Mapping[str, Reading]


class Evidence:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.columns: dict[str, cells.Column] = {}
        self._unnamed: set[str] = set()  # Columns whose header is empty in some file.
        self._numerous: set[str] = set()  # Columns in which some block has many numbers.

    def _column(self, name: str) -> cells.Column:
        if name not in self.columns:
            self.columns[name] = cells.Column(name, self._options)
        return self.columns[name]

    def see(self, part: Part, unnamed: Collection[str], semicolons: bool) -> None:
        self._unnamed.update(unnamed)
        for name, texts in zip(part.table.column_names, part.table.columns, strict=True):
            column = self._column(name)
            column.see(texts, semicolons, part.place)
            if column.asked is not None or name in self._numerous or not len(texts):
                continue
            if column.has_digits if column.open else strays.may_be_numbers(texts):
                self._numerous.add(name)

    def add(self, later: "Evidence") -> None:
        for name, column in later.columns.items():
            self._column(name).add(column)
        self._unnamed |= later._unnamed
        self._numerous |= later._numerous

    def decide(self) -> Readings:
        """The reading of each column. One with neither a name nor a value is padding, and is left out."""
        readings = cells.decide(self.columns.values()).items()
        return {name: reading for name, reading in readings if name not in self._unnamed or reading.type != pa.null()}

    def narrowed(self, readings: Readings) -> Readings:
        """The narrowest readings under which these cells, once cast, have the values that `readings` give them."""
        return {name: column.narrowed(readings[name]) for name, column in self.columns.items() if name in readings}

    def doubtful(self, readings: Readings) -> list[str]:
        """The columns that are text in spite of many numbers."""
        return [name for name, reading in readings.items() if name in self._numerous and reading == cells.TEXT]

    def typed(self, part: Part, readings: Readings) -> dict[str, pa.Array]:
        """The columns of some of these rows, converted."""
        typed = {}
        for name, texts in zip(part.table.column_names, part.table.columns, strict=True):
            if name not in self.columns:  # The file has changed since it was seen, which the caller will find.
                typed[name] = texts
            elif reading := readings.get(name):
                typed[name] = cells.convert(self.columns[name].with_nulls(texts, reading), name, reading, part.place)
        return typed

    def to_json(self) -> Any:
        columns = {name: column.to_json() for name, column in self.columns.items()}
        return [columns, sorted(self._unnamed), sorted(self._numerous)]

    @classmethod
    def from_json(cls, data: Any, options: Options) -> Self:
        evidence = cls(options)
        evidence.columns = {name: cells.Column.from_json(column, name, options) for name, column in data[0].items()}
        evidence._unnamed, evidence._numerous = set(data[1]), set(data[2])
        return evidence
