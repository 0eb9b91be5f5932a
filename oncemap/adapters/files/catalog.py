"""What a read keeps of each of its files, so that a later read need not parse that file again.

The list is part of the read's entry, which also keeps the objects that it names. A later read finds the entry through
notes, each named by the key of one file. Every read leaves a note at its smallest keys, which a read of nearly the same
files is all but sure to share, and at each large file that it has parsed. Losing a note only costs time.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap._lazy import lazy
from oncemap.adapters.files.bounds import Extreme
from oncemap.cache import Piece, Record, Ref, Store, lists, schema_from_text

_FORM = 1  # of the lines below. It is in each file's key, so that a release which changes them finds none of these.
_ANCHORS = 3
_READS_IN_NOTE = 8
_REMOTE_MISSES = 16  # Each is a request, and the first read of a folder has nothing to find.


def file_key(*described: object) -> str:
    return digest_of("file", _FORM, *described)


@dataclass(eq=False)
class Shape:
    """What parsing a file has shown, apart from its rows. Files that look alike share one."""

    fields: str  # their schema, as text
    integers: list[list[str]]  # their extremes
    present: list[str]  # the columns before any are chosen, if an option names columns
    form: Any  # what was decided over all the files, as far as it bears on this one
    evidence: Any = None  # CSV: what its cells allow
    own: str | None = None  # JSON: the shape that it has alone, as text, if other files have forced this one on it
    examples: dict[str, list[Any]] = field(default_factory=dict)  # JSON: in each column kept so, a value of each type
    keys: list[list[str]] = field(default_factory=list)  # JSON: those within such columns
    padded: list[str] = field(default_factory=list)  # JSON: columns whose dicts were given each other's keys
    groups: dict[str, int] = field(default_factory=dict)  # JSON: each column's group, if the rows are sparse

    @lazy
    def text(self) -> str:
        return _compact([getattr(self, name) for name in self.__dataclass_fields__])

    @lazy
    def schema(self) -> pa.Schema:
        return schema_from_text(self.fields)

    @lazy
    def extremes(self) -> set[Extreme]:
        return set(map(tuple, self.integers))


class Group(NamedTuple):
    """Some columns of a sparse file."""

    refs: list[Ref]
    rows: Ref  # which rows of the file those objects hold


@dataclass(eq=False)
class StoredFile:
    shape: Shape
    length: int
    pieces: list[Piece]
    metadata: str = ""  # of its table, as text
    groups: dict[int, Group] = field(default_factory=dict)  # in place of the pieces, if it is sparse
    strays: dict[str, Any] = field(default_factory=dict)  # CSV: what the watch on each doubtful column has counted
    lines: dict[str, str] = field(default_factory=dict)  # CSV: the place of each row that a warning has named

    @property
    def refs(self) -> list[Ref]:
        in_groups = (ref for group in self.groups.values() for ref in (*group.refs, group.rows))
        return [*(piece.ref for piece in self.pieces), *in_groups]


class Catalog:
    """One read's use of what earlier reads have kept."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._shapes: dict[str, Shape] = {}
        self._notes: dict[str, list[Any]] = {}  # by key: each read's entry and number of files, the latest first

    def shape(self, text: str) -> Shape:
        if text not in self._shapes:
            self._shapes[text] = Shape(*json.loads(text))
        return self._shapes[text]

    def find(self, keys: Collection[str]) -> dict[str, StoredFile]:
        """Those of the files whose rows are still there. Clean-up spares them from now on."""
        wanted, found, asked = set(keys), dict[str, StoredFile](), set[str]()
        misses = 0
        for key in sorted(wanted):
            if key in found or (self._store.files.remote and misses >= _REMOTE_MISSES):
                continue
            most = 0
            for entry, count in self._note(key):  # The latest may have read only a few of an earlier one's files.
                if count > most and entry not in asked and len(found) < len(wanted):
                    asked.add(entry)
                    with suppress(CacheError):
                        found |= self._whole(dict(self._files_of(entry, wanted, found)))
                    most = count if key in found else most
            misses = 0 if key in found else misses + 1
        return found

    def _note(self, key: str) -> list[Any]:
        if key not in self._notes:
            self._notes[key] = (self._store.stamps.read(key) or {}).get("reads", [])
        return self._notes[key]

    def _files_of(self, entry: str, wanted: set[str], found: Collection[str]) -> Iterator[tuple[str, StoredFile]]:
        texts = {"": ""}
        for line in lists.load(self._store, (self._store.entries.read(entry) or {}).get("catalog", {})):
            name, _, text = line.partition(" ")
            if name.startswith("#"):
                texts[name] = text
            elif name in wanted and name not in found:
                yield name, self._file(text, texts)

    def _file(self, text: str, texts: Mapping[str, str]) -> StoredFile:
        shape, length, pieces, metadata, groups, strays, lines = json.loads(text)
        pieces = [Piece(Ref(*ref), start, stop) for ref, start, stop in pieces]
        groups = {int(it): Group([Ref(*ref) for ref in refs], Ref(*rows)) for it, (refs, rows) in groups.items()}
        return StoredFile(self.shape(texts[shape]), length, pieces, texts[metadata], groups, strays, lines)

    def _whole(self, files: dict[str, StoredFile]) -> dict[str, StoredFile]:
        refs = {ref for file in files.values() for ref in file.refs}
        self._store.hold(self, refs)
        if self._store.has(refs):
            return files
        lost = {ref for ref in refs if not self._store.has([ref])}
        return {key: file for key, file in files.items() if lost.isdisjoint(file.refs)}

    def save(self, files: Mapping[str, StoredFile]) -> Record:
        """The list for an entry. A text that files share is written once, under a name that starts with #."""
        names, lines = {"": ""}, []
        for key, file in files.items():
            for text in (file.shape.text, file.metadata):
                if text not in names:
                    names[text] = f"#{digest_of(text)[:16]}"
                    lines.append(f"{names[text]} {text}")
            rows = [file.length, file.pieces, names[file.metadata], file.groups]
            lines.append(f"{key} {_compact([names[file.shape.text], *rows, file.strays, file.lines])}")
        return lists.save(self._store, lines)

    def leave_notes(self, entry: str, keys: Collection[str], large: Collection[str]) -> list[str]:
        """Point later reads to an entry, and give the names of the notes."""
        names = sorted({*sorted(keys)[:_ANCHORS], *large})
        for key in names:
            earlier = [read for read in self._note(key) if read[0] != entry]
            self._store.stamps.write(key, {"reads": [[entry, len(keys)], *earlier][:_READS_IN_NOTE]})
        return names


_compact = json.JSONEncoder(separators=(",", ":")).encode
