"""Store the rows of a read, file by file, and parse only those that no earlier read has kept in the form now needed.

Each decision over all the files is made from what is kept of each, whether it was parsed now or earlier. So the rows,
types, warnings and errors never depend on what the cache held. An error is explained by reading the files again.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from oncemap.adapters.files import bounds, conflicts, hive, jsonlimits, padding, parts, reading, sparse
from oncemap.adapters.files.catalog import Catalog, Shape, StoredFile, file_key
from oncemap.adapters.files.csvfiles import CsvFiles
from oncemap.adapters.files.findings import Findings, Groups, KeyPath, Message, NotForJson
from oncemap.adapters.files.formats import DELIMITED, JSON
from oncemap.adapters.files.onefile import Storer
from oncemap.adapters.files.options import parse
from oncemap.adapters.files.sources import Source
from oncemap.cache import Manifest, Piece, Rows, Store, schema_from_text
from oncemap.table import Mismatch, common_schema, common_type, conform_table, freeform


class Read:
    """`contents` names each source's bytes, and how they are to be read."""

    def __init__(self, store: Store, sources: Sequence[Source], contents: Sequence[Any], given: Mapping[str, Any]):
        self._store, self._sources = store, sources
        self._options = options = parse(given, (source.format for source in sources))
        self._is_json = all(source.format in JSON for source in sources)
        self._values = dict(zip(sources, hive.values(sources, options), strict=True))
        self._keys = {
            source: file_key(content, [str(value.type) for value in self._values[source].values()])
            for source, content in zip(sources, contents, strict=True)
        }
        self.catalog = Catalog(store)
        self.files: dict[str, StoredFile] = {}  # by key
        self.opened: set[Source] = set()  # Only these could have changed between their digest and their rows.
        self._storer = Storer(store, self.catalog, options, may_use_json=self._is_json)
        self._csv = CsvFiles(options, self._storer, self.opened.add)
        self._json_keys: set[KeyPath] = set()
        self._counted: set[Shape] = set()  # whose keys are among those
        self._current = sources[0]

    @property
    def large_keys(self) -> set[str]:
        """Of the large files that were parsed now."""
        return {self._keys[source] for source in self._storer.large}

    def run(self) -> tuple[Manifest, list[Message]]:
        """The rows, and the warnings about them."""
        try:
            self._store_files()
            manifest = self._joined()
        except MemoryError:
            raise conflicts.too_large(self._current) from None
        except (NotForJson, Mismatch) as error:
            name = error.column or ""
            options = conflicts.only(self._options, name) if self._is_json else self._options
            raise conflicts.find(partial(reading.read_parts, self._sources, options), name, self._sources[0]) from None
        warnings = self._csv.warnings(self._each(DELIMITED))
        if warning := self._padding_warning(manifest.schema):
            warnings.append(warning)
        return manifest, warnings + hive.warnings(self._sources, self._options)

    def _each(self, formats: Sequence[str]) -> Iterable[tuple[Source, StoredFile]]:
        return ((source, self.files[key]) for source, key in self._keys.items() if source.format in formats)

    def _store_files(self) -> None:
        kept = self.catalog.find(self._keys.values())
        self._csv.decide({source: kept.get(key) for source, key in self._keys.items() if source.format in DELIMITED})
        usable = {key: file for key, file in kept.items() if self._is_usable(file.shape)}
        for source, key in self._keys.items():
            if key in self.files:
                continue
            self._current = source
            if source.format in DELIMITED:
                self.files[key] = self._csv.stored(source, self._values[source], kept.get(key))
            else:
                self.opened.update(() if key in usable else [source])
                self.files[key] = usable.get(key) or self._storer.other(source, self._values[source])
            if source.format in JSON:
                self._count_keys(source, self._own(self.files[key].shape))
        if self._is_json:
            self._settle_json()
        self._storer.finish()

    def _is_usable(self, shape: Shape) -> bool:
        """Among other formats no column falls back to JSON, and sparse files must agree on their groups."""
        numbers = self._storer.group_numbers
        if (shape.examples and not self._is_json) or any(numbers.get(it, n) != n for it, n in shape.groups.items()):
            return False
        numbers.update(shape.groups)
        return True

    def _own(self, shape: Shape) -> Shape:
        return self.catalog.shape(shape.own) if shape.own else shape

    def _count_keys(self, source: Source, shape: Shape) -> None:
        if shape in self._counted:
            return
        self._counted.add(shape)
        self._json_keys.update(jsonlimits.keys_in(pa.struct(shape.schema)), map(tuple, shape.keys))
        if len(self._json_keys) <= parts.MAX_KEYS:
            return
        findings = Findings({name for shape in self._counted for name in shape.examples})
        findings.groups = Groups({}) if any(shape.groups for shape in self._counted) else None
        options = reading.with_json(self._options, findings.tried)
        for _ in reading.read_parts(self._sources[: self._sources.index(source) + 1], options, findings):
            pass  # It raises the same, with the line.
        raise jsonlimits.past_limit(source.name, jsonlimits.TOO_MANY_KEYS)

    def _settle_json(self) -> None:
        """Where a column's values share no type over all the files, each file keeps them as JSON."""
        owns = list(dict.fromkeys(self._own(file.shape) for file in self.files.values()))
        names = [name for name in _without_a_type(owns) if self._options.type_of(name) is None]
        forms = {own: sorted(name for name in names if _has_values(own.schema, name)) for own in owns}
        for source, key in self._keys.items():
            own = self._own(self.files[key].shape)
            if self.files[key].shape.form != (form := forms[own]):
                self._current = source
                self.opened.add(source)
                self._storer.discard(self.files[key])
                forced = None if form == own.form else own
                self.files[key] = self._storer.other(source, self._values[source], form, forced)
        shapes = {file.shape for file in self.files.values()}
        for name in names:
            if not freeform.suits_values([value for shape in shapes for value in shape.examples.get(name, ())]):
                raise NotForJson(name)

    def _joined(self) -> Manifest:
        files = [self.files[key] for key in self._keys.values()]
        shapes = list(dict.fromkeys(file.shape for file in files))
        schema = reduce(common_schema, {shape.fields: shape.schema for shape in shapes}.values())
        self._check_fit(schema, shapes)
        findings = Findings()
        findings.present = dict.fromkeys(name for shape in shapes for name in shape.present)
        findings.rows = sum(file.length for file in files)
        reading.check_names(self._sources, self._options, findings)
        if files[0].metadata:
            schema = schema.with_metadata(schema_from_text(files[0].metadata).metadata)
        if any(file.groups for file in files):
            return sparse.join(self._store, schema, files, Groups(self._storer.group_numbers)).held()
        return Manifest.over(self._store, schema, Rows(_merged(it for file in files for it in file.pieces))).held()

    def _check_fit(self, schema: pa.Schema, shapes: Sequence[Shape]) -> None:
        """Rows are widened when they are read, which must not fail then."""
        kinds = {field.name: field.type for field in schema}
        doubts = {
            shape: [it.name for it in shape.schema if not _surely_fits(shape, it, kinds[it.name])] for shape in shapes
        }
        for file in self.files.values():
            for name in doubts[file.shape]:
                pieces = Rows.whole(file.groups[file.shape.groups[name]].refs).pieces if file.groups else file.pieces
                for ref, start, stop in pieces:
                    conform_table(self._store.get_slice(ref, start, stop), pa.schema({name: kinds[name]}))

    def _padding_warning(self, schema: pa.Schema) -> Message | None:
        findings, seen = Findings(), set[Shape]()
        for source, file in self._each(JSON):
            if file.shape not in seen:
                seen.add(file.shape)
                findings.padded = dict.fromkeys(file.shape.padded, source) | findings.padded
                padding.compare_keys(source, file.shape.schema, findings)
        return padding.warning(schema, self._options, findings)


def _surely_fits(shape: Shape, field: pa.Field, wider: pa.DataType) -> bool:
    return bounds.surely_fits(field.type, wider, (field.name,), shape.extremes)


def _has_values(schema: pa.Schema, name: str) -> bool:
    return bool(schema.get_field_index(name) >= 0 and schema.field(name).type != pa.null())


def _without_a_type(shapes: Sequence[Shape]) -> list[str]:
    """The columns of JSON files that no type holds, or only one with a dict that has no keys."""
    columns: dict[str, list[tuple[Shape, pa.Field]]] = defaultdict(list)
    for shape in shapes:
        for field in shape.schema:
            columns[field.name].append((shape, field))

    def has_type(name: str) -> bool:
        with suppress(Mismatch):
            kind = reduce(common_type, (field.type for _, field in columns[name]))
            fits = all(name not in it.examples and _surely_fits(it, field, kind) for it, field in columns[name])
            return fits and not freeform.has_empty_dict(kind)
        return False

    return [name for name in columns if not has_type(name)]


def _merged(pieces: Iterable[Piece]) -> list[Piece]:
    """Neighbours in a pack are one piece."""
    merged: list[Piece] = []
    for piece in pieces:
        if merged and (merged[-1].ref, merged[-1].stop) == (piece.ref, piece.start):
            piece = piece._replace(start=merged.pop().start)
        merged.append(piece)
    return merged
