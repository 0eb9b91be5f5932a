"""The reading of some files as a step, which is named by their digests."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from oncemap._digests import digest_of
from oncemap._errors import warn
from oncemap.adapters.files.sources import Source
from oncemap.cache import Home, Manifest, lists
from oncemap.engine.conversion import Conversion
from oncemap.fingerprint import key
from oncemap.inputs.place import Place

if TYPE_CHECKING:
    from oncemap.adapters.files.storing import Read

# Raise a format's version whenever the same bytes and options could give other rows or warnings.
# A read goes by the highest among its files, so raise it above all the others.
_READER_VERSIONS = {"parquet": 2, "arrow": 2, "text": 2, "csv": 3, "tsv": 3, "json": 3, "jsonl": 3}
_NAMES_IN_ENTRY = 256
_Contents = dict[Source, tuple[Any, ...]]


class FileRead(Conversion):
    _read: "Read"

    def __init__(self, home: Home, sources: Sequence[Source], options: Mapping[str, Any]) -> None:
        self._sources, self._options = sources, options
        self._keyed = [str(key(dict(sorted(options.items()))))] if options else []
        self._contents: _Contents = {}
        name = sources[0].public_path + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
        super().__init__(home, name, partial(_digest, sources, self._contents, self._keyed))

    def result(self) -> Manifest:
        with self.cycle() as missed:
            if missed:
                self._store_rows()
        for warning in self.warnings:
            warn("".join(piece if isinstance(piece, str) else self._sources[piece].name for piece in warning))
        return self.manifest

    def _store_rows(self) -> None:
        from oncemap.adapters.files.storing import Read

        contents = [(_READER_VERSIONS[one.format], *content, *self._keyed) for one, content in self._contents.items()]
        self._read = Read(self.store, self._sources, contents, self._options)
        self.manifest, warnings = self._read.run()
        # Each file is kept as its place in the read, since a later hit may know it by another name.
        self.warnings = [[it if isinstance(it, str) else self._sources.index(it) for it in one] for one in warnings]

    def has_changed(self) -> bool:
        now = _contents([source for source in self._sources if source in self._read.opened])
        return any(content != self._contents[source] for source, content in now.items())

    def keep(self) -> bool:
        files, names = self._read.files, [source.public_path for source in self._sources]
        saved = {"catalog": self._read.catalog.save(files)}
        if len(names) > _NAMES_IN_ENTRY:
            saved["more_files"] = lists.save(self.store, list(map(json.dumps, names[_NAMES_IN_ENTRY:])))
        refs = [ref for file in files.values() for ref in file.refs]
        refs += [ref for one in saved.values() for ref in lists.refs_of(one)]
        notes = self._read.catalog.leave_notes(self.entry, files.keys(), self._read.large_keys)
        self.keep_with(refs, notes, files=names[:_NAMES_IN_ENTRY], **saved)
        return True


def _digest(sources: Sequence[Source], contents: _Contents, keyed: list[str]) -> str:
    """It fills `contents`. As a method it would make a cycle, which would keep the step's objects held."""
    contents.update(_contents(sources))
    version = max(_READER_VERSIONS[source.format] for source in sources)
    return digest_of("source", version, list(contents.values()), *keyed)


def _contents(sources: Sequence[Source]) -> _Contents:
    archives: dict[Place, str] = {}
    return {one: (one.digest(archives), "saved" if one.is_saved else one.format, one.compression) for one in sources}
