"""Parse one file and store its rows, which depend on no other file but through the form that is asked for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from oncemap.adapters.files import bounds, hive, reading, sparse
from oncemap.adapters.files.catalog import Catalog, Group, Shape, StoredFile
from oncemap.adapters.files.findings import Findings, Groups, NeedsGroups, NeedsJson
from oncemap.adapters.files.formats import JSON
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part
from oncemap.adapters.files.sources import Source
from oncemap.cache import Piece, Rows, ShardWriter, Store, schema_to_text
from oncemap.cache.packs import PackWriter
from oncemap.table import Mismatch


class Storer:
    """A small file's pieces are known only once `finish` has been called. A Mismatch names its column."""

    def __init__(self, store: Store, catalog: Catalog, options: Options, *, may_use_json: bool) -> None:
        self._store, self._catalog, self._options, self._may_use_json = store, catalog, options, may_use_json
        self._packs = PackWriter(store)
        self.group_numbers: dict[str, int] = {}  # All sparse files put a column in the same group.
        self.large: set[Source] = set()  # those with objects of their own

    def csv(self, source: Source, values: hive.Values, parts: Iterable[Part], form: Any, evidence: Any) -> StoredFile:
        findings = Findings()
        parts = reading.finished(source, parts, values, self._options, findings)
        return self._stored(source, parts, findings, form=form, evidence=evidence)

    def other(
        self, source: Source, values: hive.Values, as_json: Collection[str] = (), own: Shape | None = None
    ) -> StoredFile:
        """Where late rows show that earlier ones need another form, it starts again."""
        tried, in_groups = set(as_json), False
        while True:
            findings = Findings(tried, may_restart=self._may_use_json)
            findings.may_group = source.format in JSON and self._options.columns is None and not values
            findings.groups = Groups(self.group_numbers) if in_groups else None
            options = reading.with_json(self._options, tried)
            parts = reading.finished(source, reading.parse(source, options, findings), values, options, findings)
            try:
                return self._stored(source, parts, findings, form=sorted(tried), own=own and own.text)
            except NeedsGroups:
                in_groups = True
            except NeedsJson as need:
                tried.update(need.columns)
            except Mismatch as error:
                name = error.column or ""
                if not self._may_use_json or options.type_of(name) is not None:
                    raise
                tried.add(name)

    def discard(self, file: StoredFile) -> None:
        self._packs.discard(file.pieces)

    def finish(self) -> None:
        self._packs.flush()

    def _stored(self, source: Source, parts: Iterable[Part], findings: Findings, **about: Any) -> StoredFile:
        extremes: set[bounds.Extreme] = set()
        parts = _noting(parts, extremes)
        pieces: list[Piece] = []
        groups: dict[int, Group] = {}
        if findings.groups is not None:
            schema, groups = sparse.store_groups(self._store, parts, findings.groups)
            length, about["groups"] = findings.groups.rows, findings.groups.numbers
            self.large.add(source)
        else:
            writer = ShardWriter(self._store)
            for part in parts:
                writer.add(part.table)
            schema, length = writer.schema, findings.rows
            if (table := writer.small_table()) is not None:
                self._packs.add(table, pieces, whole=bounds.has_large(extremes))
            else:
                pieces += Rows.whole(writer.finish_shards()).pieces
                self.large.add(source)
        names_columns = self._options.columns or isinstance(self._options.dtype, Mapping)
        shape = Shape(
            schema_to_text(schema.remove_metadata()),
            sorted(map(list, extremes)),
            list(findings.present) if names_columns else [],
            examples={name: _blanks(examples) for name, examples in sorted(findings.tried.items())},
            keys=sorted(list(path) for path in findings.keys if path[0] in findings.tried),
            padded=sorted(findings.padded),
            **about,
        )
        metadata = schema_to_text(pa.schema([], schema.metadata)) if schema.metadata else ""
        return StoredFile(self._catalog.shape(shape.text), length, pieces, metadata, groups)


def _noting(parts: Iterable[Part], extremes: set[bounds.Extreme]) -> Iterator[Part]:
    for part in parts:
        extremes.update(bounds.extremes(part.table))
        yield part


def _blanks(kinds: Iterable[type]) -> list[object]:
    return sorted((kind() for kind in kinds), key=repr)
