"""The CSV files of a read: one decision over all their cells, and each stored in the narrowest form that agrees."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from oncemap._errors import InputError
from oncemap.adapters.files import delimited, hive, strays
from oncemap.adapters.files.catalog import Shape, StoredFile
from oncemap.adapters.files.evidence import Evidence, Readings
from oncemap.adapters.files.findings import Message
from oncemap.adapters.files.onefile import Storer
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.sources import Source
from oncemap.adapters.files.strays import Stray, Watch


class _Plan(NamedTuple):
    """For all the files with the same evidence."""

    evidence: Evidence
    readings: Readings
    form: Any
    watched: list[str]


class CsvFiles:
    """`opening` is told of each file before it is read."""

    def __init__(self, options: Options, storer: Storer, opening: Callable[[Source], None]) -> None:
        self._options, self._storer, self._opening = options, storer, opening
        self._reader = delimited.Reader(options)
        self._plans: dict[Source, _Plan] = {}
        self._doubtful: list[str] = []

    def decide(self, files: Mapping[Source, StoredFile | None]) -> None:
        """Make the first pass over those that are not kept."""
        shapes: set[Shape] = {file.shape for file in files.values() if file}
        kept = {shape: json.dumps(shape.evidence) for shape in shapes}
        texts = {source: kept[file.shape] if file else self._survey(source) for source, file in files.items()}
        firsts = {text: source for source, text in reversed(texts.items())}
        each = {text: Evidence.from_json(json.loads(text), self._options) for text in dict.fromkeys(texts.values())}
        total = Evidence(self._options)
        for text, evidence in each.items():
            for name, column in evidence.columns.items():
                column.example = column.example and partial(_example, self._reader, firsts[text], name)
            total.add(evidence)
        readings = total.decide()
        self._doubtful = total.doubtful(readings)
        plans = {text: self._plan(evidence, readings) for text, evidence in each.items()}
        self._plans = {source: plans[text] for source, text in texts.items()}

    def _survey(self, source: Source) -> str:
        self._opening(source)
        return json.dumps(self._reader.survey(source).to_json())

    def _plan(self, evidence: Evidence, readings: Readings) -> _Plan:
        narrowed = evidence.narrowed(readings)
        form = {name: f"{kind} {decimal}{thousands}" for name, (kind, decimal, thousands) in narrowed.items()}
        return _Plan(evidence, narrowed, form, [name for name in self._doubtful if name in narrowed])

    def stored(self, source: Source, values: hive.Values, kept: StoredFile | None) -> StoredFile:
        plan = self._plans[source]
        watches = {name: Watch(name, self._options) for name in plan.watched if not kept or name not in kept.strays}
        if kept is None or kept.shape.form != plan.form:
            self._opening(source)
            parts = self._reader.read(source, plan.evidence, plan.readings, watches)
            file = self._storer.csv(source, values, parts, plan.form, plan.evidence.to_json())
            kept = replace(file, strays=kept.strays, lines=kept.lines) if kept else file
        elif watches:
            self._opening(source)
            for _ in self._reader.texts(source, watches):
                pass
        kept.strays |= {name: watch.to_json() for name, watch in watches.items()}
        return kept

    def warnings(self, files: Iterable[tuple[Source, StoredFile]]) -> list[Message]:
        watches = {name: Watch(name, self._options) for name in self._doubtful}
        for source, file in files:
            for name in self._plans[source].watched:
                stray_at = partial(self._stray, source, file)
                watches[name].add(source, Watch.from_json(file.strays[name], name, self._options, stray_at))
        return strays.warnings(watches.values())

    def _stray(self, source: Source, file: StoredFile, row: int) -> Stray:
        def place() -> str:
            if str(row) not in file.lines:
                self._opening(source)
                file.lines[str(row)] = self._reader.place(source, row).removeprefix(source.name)
            return source.name + file.lines[str(row)]

        return Stray(source, row, place)


def _example(reader: delimited.Reader, source: Source, name: str) -> str:
    column = reader.survey(source).columns.get(name)
    if column is None or column.example is None:
        raise InputError(f"{source.name} changed while it was being read. Read it again once it is complete.")
    return column.example()
