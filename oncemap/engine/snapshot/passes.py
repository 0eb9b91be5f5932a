"""One pass over a snapshot: replay it, or run the source and perhaps store it."""

import time
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import zip_longest
from typing import Any

from oncemap._errors import TransformError
from oncemap.cache import Manifest, Record, entries
from oncemap.engine.packing.packer import Unpacker
from oncemap.engine.snapshot import replay
from oncemap.engine.snapshot.replay import Settings
from oncemap.engine.snapshot.sources import ItemSource, Packed, Recording
from oncemap.engine.snapshot.turns import Turns
from oncemap.engine.step import Busy, is_off, stale_error
from oncemap.engine.watched import WatchedStep, require_same
from oncemap.fingerprint import Recipe

_CHECKED_FIRST = 256 * 2**20  # damage in this much is a miss; further on, items have gone out, and it is an error


def items(source: ItemSource, settings: Settings) -> Generator[Any, None, None]:
    """Every item is unpacked from its stored form, on the first pass too, so that all passes give equal values."""
    if not is_off():
        step = Pass(source, settings, needs_manifest=False)
        try:
            yield from _unpacked(step.run())
        except Busy:
            step.report.say("another process is storing this snapshot, so this pass reads the source")
        else:
            yield from () if step.reason else _replayed(step, settings)
            return
    yield from _unpacked(source.packed())


def stored_items(source: ItemSource, settings: Settings) -> Manifest:
    """The source is run to its end first, unless it is stored."""
    step = Pass(source, settings, needs_manifest=True)
    deque(step.run(), maxlen=0)
    return step.manifest


def _unpacked(packed: Packed) -> Generator[Any, None, None]:
    with closing(packed):
        yield from map(Unpacker().loads, packed)


def _replayed(step: "Pass", settings: Settings) -> Iterable[Any]:
    if settings.reader_func is None:
        return replay.items(step.manifest)
    read = settings.reader_func(replay.shards(step.manifest, step.name, settings))
    if not isinstance(read, Iterable):
        raise TransformError(f"reader_func returned a {type(read).__name__}, but must return or yield the items.")
    return read


def _compared(name: str, stored: Manifest, packed: Packed) -> Packed:
    """Each item is compared before it goes out, since the consumer may stop at any."""
    loads = Unpacker().loads
    for number, (old, new) in enumerate(zip_longest(replay.packed_items(stored), packed)):
        if old is None or new is None:
            raise stale_error(name, f": it gives {'more' if old is None else 'fewer'} items")
        if old != new:  # equal values may be packed differently, such as sets in two processes
            require_same(f"{name}, at item {number},", loads(old), loads(new))
        yield new


class Pass(WatchedStep):
    """The key is taken afresh for each pass, so that a snapshot object cannot go stale."""

    kind = "snapshot"
    manifest: Manifest  # of the packed items

    def __init__(self, source: ItemSource, settings: Settings, needs_manifest: bool) -> None:
        super().__init__(settings.home, source.name)
        self._source, self._needs_manifest = source, needs_manifest
        self._recording = Recording(self.store)

    def run(self) -> Packed:
        """Gives the items on a miss, and none on a hit. Nothing is stored unless the source reaches its end."""
        with self.cycle() as missed:
            if missed:
                with self.watched():
                    yield from self._record_source()
                self.manifest = self._recording.finish()

    def _record_source(self) -> Packed:
        resumed, turns = time.monotonic(), Turns(self.checker.draws)
        stored = self._to_compare() if self.mode.compares else None
        with closing(self._source.record(self, self._recording)) as packed:
            for data in _compared(self.name, stored, packed) if stored else packed:
                self.claim.renew()
                self.seconds += time.monotonic() - resumed
                turns.source_gave()
                yield data
                turns.consumer_asked()
                resumed = time.monotonic()
        self.drawn_by_others = turns.by_consumer - turns.by_source
        for name in self.checker.draws.in_order(turns.by_consumer & turns.by_source, exempt=self.watch.seeded):
            if not self.watch.uses_network:
                self.watch.cannot_follow(
                    f"its source and its consumer both draw from {name}, which is seeded."
                    ' To keep the samples of one pass for good:  ignore=["random"]'
                )

    def _to_compare(self) -> Manifest | None:
        is_stored = self.recall()
        self.checker.draws.rewind()
        return self.manifest if is_stored else None

    def recipe(self) -> Recipe:
        return self._source.recipe()

    def load(self, record: Record) -> None:
        manifest = entries.require_manifest(self.store, record["dataset"])
        checked = 0
        for ref in manifest.refs:
            if checked < _CHECKED_FIRST:
                self.store.get(ref)
            checked += ref.size
        self.manifest, self.seconds = manifest, record["seconds"]

    def take_claim(self) -> None:
        """It never waits, since the holder goes at its consumer's pace, and may have only peeked."""
        is_free = self.claim.take() or self.claim.is_held_here() or self.claim.is_stalled()
        if not is_free and not self._needs_manifest and self.mode.keeps:
            raise Busy

    def keep(self) -> bool:
        self.remember_result(self.manifest, [], segments=self._recording.segments)
        self.report.say(f"{self.manifest.length:,} items stored, {self.report.seconds:.1f} s")
        return True

    def counts(self) -> dict[str, float]:
        reused = self._recording.reused if self.reason else self.manifest.length
        return super().counts() | {"rows_computed": self.manifest.length - reused, "rows_reused": reused}
