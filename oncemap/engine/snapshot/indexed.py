"""An indexable source, read by mapping over its indices: that gives workers, and resuming after a kill.

The map runs over a growing range at a time, so that the consumer need not wait for it all.

Release 0.1.0 watched each item by itself, and listed its files in a column. Its items are still reused until one of
those has changed: the calls take a ``salt``, which each such change moves on.
"""

import json
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError, OncemapError
from oncemap.cache import Manifest, segments, store_tables
from oncemap.engine.drift import drift_since
from oncemap.engine.map import results
from oncemap.engine.map.shared import SharedMap
from oncemap.engine.options import MapOptions
from oncemap.engine.packing.packer import VERSION, Packer
from oncemap.engine.report import Run
from oncemap.engine.snapshot.replay import packed_items
from oncemap.engine.snapshot.sources import ITEM, ItemSource, Packed, Recording, pack, watched
from oncemap.engine.watched import WatchedStep
from oncemap.engine.wrapper import Wrapper
from oncemap.fingerprint import Recipe
from oncemap.inputs.input import Input, look

_RANGE_SECONDS = 1.0
_OVERHEAD_SHARE = 10  # a range takes this many times as long as starting its workers, and a tenth of the time so far
_GROWTH = 32
_OUTPUT = pa.schema([ITEM, pa.field("inputs", pa.large_string())])


class Fetch(Wrapper[Any, Any, str]):
    """A source's ``__getitem__``, with its name, as a function for ``map``."""

    __slots__ = ()

    def __oncemap_key__(self) -> Recipe:
        return Recipe(self._function, {"snapshot": VERSION})

    def __call__(self, index: int, salt: str) -> dict[str, Any]:
        return {"item": pack(Packer(exact=False), self._settings, index, self._function(index)), "inputs": "[]"}


class Indexed(ItemSource):
    def __init__(self, source: Any, options: MapOptions) -> None:
        super().__init__(type(source).__name__, source.__getitem__, options)
        self._source = source

    def recipe(self) -> Recipe:
        return self._recipe(self.function, length=len(self._source))

    def packed(self, start: int = 0) -> Packed:
        packer, fetch = Packer(exact=False), self._source.__getitem__
        for index in range(start, len(self._source)):
            yield pack(packer, self.name, index, fetch(index))

    def record(self, step: WatchedStep, recording: Recording) -> Packed:
        ranges, start = _Ranges(self, step), 0
        while step.mode.keeps and start < len(self._source):
            manifest, run, inputs = ranges.read(start, len(self._source))
            start += manifest.length
            recording.add_manifest(manifest)
            recording.reused += run.rows_reused
            step.add_known(seen for seen in inputs if seen.aspect not in ("generator", "slot"))
            has_state = bool(run.rows_computed) and self._has_drifted(step)
            if has_state or start == len(self._source):
                with suppress(CacheError):  # the ranges' entries would be listed beside their snapshot
                    recording.segments = results.forget(step.store, run.key)
            while has_state and recording.segments:  # a stored range would be served without moving the state on
                segments.discard(step.store, recording.segments.pop())
            yield from packed_items(manifest)
            if has_state:
                break
        yield from watched(self.packed(start), step, recording)

    def _has_drifted(self, step: WatchedStep) -> bool:
        with suppress(OncemapError):
            checker = step.checker
            return drift_since(step.key, self.recipe(), checker.draws.captured_starts, checker.slots) is not None
        return True


class _Ranges:
    def __init__(self, source: Indexed, step: WatchedStep) -> None:
        self._step, workers = step, source.options["workers"]
        self._fetch = Fetch(source.function, source.name)
        self._fetch.__qualname__ = f"{source.name}.__getitem__"  # type: ignore[attr-defined]
        self._options = source.options | {"input_columns": ["index", "salt"], "schema": _OUTPUT, "progress": False}
        self._salt = ""
        self._size = int(getattr(workers, "count", workers if type(workers) is int else 1))
        self._overhead = self._spent = 0.0

    def read(self, start: int, length: int) -> tuple[Manifest, Run, list[Input]]:
        """The next range's items, and the files that they read."""
        while True:
            started = time.monotonic()
            step = self._map(start, min(length, start + self._size))
            manifest, run = step.run()
            tables = manifest.only(["inputs"]).tables()
            listed = {text for table in tables for text in table["inputs"].unique().to_pylist()}
            inputs = [Input(*seen[:3]) for text in sorted(listed) for seen in json.loads(text)]
            changed = sorted({now[:3] for seen in inputs if seen.change(now := look(seen.aspect, seen.path))})
            if not changed or not run.rows_reused:
                self._step.watch.uses_network |= step.uses_network
                self._step.watch.seeded |= step.self_seeded
                self._resize(time.monotonic() - started, run)
                return manifest.only([ITEM.name]), run, [*inputs, *step.inputs]
            self._salt = digest_of(self._salt, changed)

    def _map(self, start: int, stop: int) -> SharedMap:
        table = pa.table({"index": np.arange(start, stop), "salt": pa.repeat(self._salt, stop - start)})
        indices = store_tables(self._step.store, [table]).held()
        return SharedMap(self._step.home, indices, "map", self._fetch, self._options, nested=True)

    def _resize(self, seconds: float, run: Run) -> None:
        if run.rows_computed and not self._overhead:
            self._overhead = seconds if self._options["workers"] else 1e-9
        self._spent += seconds
        wanted = max(_RANGE_SECONDS, _OVERHEAD_SHARE * self._overhead, self._spent / _OVERHEAD_SHARE)
        self._size = max(self._size, int(self._size * min(_GROWTH, wanted / max(seconds, 1e-6))))
