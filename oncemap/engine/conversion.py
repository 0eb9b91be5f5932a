"""A step whose result is a table that follows from a digest, such as the rows of files with a given content."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError
from oncemap.cache import Home, Manifest, Ref, entries
from oncemap.cache.ingest import ingest
from oncemap.engine.step import Mode, Step


class Conversion(Step):
    """``digest`` names the table without reading it. It is asked again afterwards, in case its files have changed."""

    manifest: Manifest
    warnings: Sequence[Any] = ()  # about the table, as JSON. The entry keeps them, so that a hit has them too.

    def __init__(self, home: Home, name: str, digest: Callable[[], str], kind: str = "source", **detail: Any) -> None:
        super().__init__(home, name)
        self.kind, self._digest, self._detail = kind, digest, detail
        self.mode = Mode(self.mode.access)  # none of the user's code runs, so there is nothing to refresh or verify

    def run(self, tables: Iterator[pa.Table]) -> Manifest:
        """``tables`` is a generator, which a hit never starts."""
        with self.cycle() as missed:
            if missed:
                self.manifest = ingest(self.store, tables, self.name).held()
        return self.manifest

    def stored(self) -> Manifest | None:
        """The result, only if it is there already."""
        self.take_key()
        return self.manifest if self.recall() else None

    def take_key(self) -> None:
        self.entry = self._digest()

    def recall(self) -> bool:
        record = entries.recall(self.store, self.entry)
        if record and (manifest := entries.stored_manifest(self.store, record["dataset"])):
            self.manifest, self.warnings = manifest, record.get("warnings", ())
            return True
        return False

    def has_changed(self) -> bool:
        return self._digest() != self.entry

    def check_drift(self) -> bool:
        if self.has_changed():
            raise InputError(f"{self.name} changed while it was being read. Read it again once it is complete.")
        return True

    def keep(self) -> bool:
        self.keep_with([], [])
        return True

    def keep_with(self, refs: list[Ref], notes: list[str], **detail: Any) -> None:
        """``notes`` are further records among the stamps that are to last as long as the entry."""
        detail |= self._detail | {"stamps": self.stamps.names + notes}
        if self.warnings:
            detail["warnings"] = self.warnings
        entries.remember(self.store, self.entry, self.kind, self.name, self.manifest, refs, **detail)


def copy_in(home: Home, name: str, tables: Iterable[pa.Table]) -> Manifest:
    """Store tables that have no digest until they are read, such as those in memory."""
    step = Conversion(home, name, lambda: manifest.digest)
    manifest = ingest(step.store, tables, name).held()
    with step.cycle():
        step.manifest = manifest
    return manifest
