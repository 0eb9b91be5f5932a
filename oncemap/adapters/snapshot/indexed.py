"""An indexable source, read by mapping over its indices: that gives workers, and resuming after a kill.

The map runs over a growing range at a time, so that the consumer need not wait for it all. Each stored item lists the
files that it read. Once one of those has changed no later item is reused either, since the first item to read a file
may have loaded it for the others. So the calls take a ``salt``, which each change moves on.
"""

import json
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError, OncemapError, TransformError
from oncemap.adapters.media import MediaCodec
from oncemap.adapters.memo.packing import VERSION, Packer
from oncemap.adapters.snapshot.recording import ITEM, Recording, pack
from oncemap.adapters.snapshot.replay import packed_items
from oncemap.adapters.snapshot.sources import Packed, Source, watched
from oncemap.cache.cache import mode
from oncemap.cache.frame import Frame
from oncemap.cache.ingest import ingest
from oncemap.cache.mapping import results
from oncemap.cache.mapping.executor import execute
from oncemap.cache.options import MapOptions, Options
from oncemap.cache.run import Run
from oncemap.cache.store.store import Store
from oncemap.cache.wrapper import Wrapper
from oncemap.fingerprint import Recipe, recipe_key
from oncemap.inputs import spies
from oncemap.inputs.input import Input, look
from oncemap.inputs.watch import Watch

_RANGE_SECONDS = 1.0
_OVERHEAD_SHARE = 10  # a range takes this many times as long as starting its workers, and a tenth of the time so far
_GROWTH = 32
_OUTPUT = pa.schema([ITEM, pa.field("inputs", pa.large_string())])
_UNFOLLOWED = Input("kind", ".", "unknown")  # it never matches


class Fetch(Wrapper[Any, Any, tuple[str, str]]):
    """A source's ``__getitem__``, with its name and the cache's folder, as a function for ``map``."""

    __slots__ = ()

    def __oncemap_key__(self) -> Recipe:
        return Recipe(self._function, {"snapshot": VERSION})

    def __call__(self, index: int, salt: str) -> dict[str, Any]:
        name, folder = self._settings
        watch = Watch(folder)
        with spies.opened(watch), spies.running(watch, spies.enclosing()):
            item = pack(Packer(exact=False), name, index, self._function(index))
        with spies.reporting_to(()):
            inputs = watch.finish()
        return {"item": item, "inputs": json.dumps([*inputs, _UNFOLLOWED] if watch.problem else inputs)}


class Indexed(Source):
    def __init__(self, source: Any, options: Options) -> None:
        super().__init__(type(source).__name__, source.__getitem__, options)
        self._source = source

    def recipe(self) -> Recipe:
        return self._recipe(self.function, length=len(self._source))

    def packed(self, start: int = 0) -> Packed:
        packer, fetch = Packer(exact=False), self._source.__getitem__
        for index in range(start, len(self._source)):
            yield pack(packer, self.name, index, fetch(index))

    def record(self, recording: Recording) -> Packed:
        if mode() in ("off", "verify"):
            yield from watched(self.packed(), recording)
            return
        ranges, length = _Ranges(self, recording.store), len(self._source)
        key, start = recipe_key(self.recipe(), warn=False), 0
        while start < length:
            frame, run, inputs = ranges.read(start, length)
            recording.add_frame(frame)
            recording.reused += run.rows_reused
            if _UNFOLLOWED in inputs:
                recording.watch.problem = "files that it read changed, or could not be followed, while it ran"
            for watch in (*recording.outer, recording.watch):
                watch.add_known(inputs)
            start += frame.length
            stateful = run.rows_computed and not _has_key(self.recipe, key)
            if stateful:  # a stored range would be served without moving the state on
                for segment in _forget(recording.store, run.key):
                    recording.store.files.delete(segment)
            yield from packed_items(frame)
            if stateful:
                yield from watched(self.packed(start), recording)
                return
        if length:
            recording.segments = _forget(recording.store, run.key)


class _Ranges:
    def __init__(self, source: Indexed, store: Store) -> None:
        self._store, self._name, options = store, source.name, source.options
        self._fetch = Fetch(source.function, (source.name, store.files.folder))
        self._fetch.__qualname__ = f"{source.name}.__getitem__"  # type: ignore[attr-defined]
        self._options = MapOptions(
            input_columns=["index", "salt"],
            schema=_OUTPUT,
            ignore=options.ignore,
            depends_on=options.depends_on,
            version=options.version,
            workers=options.workers,
            progress=False,
        )
        self._salt = ""
        self._size = int(getattr(options.workers, "count", options.workers if type(options.workers) is int else 1))
        self._overhead = self._spent = 0.0

    def read(self, start: int, length: int) -> tuple[Frame, Run, list[Input]]:
        """The next range's items, and the files that they read."""
        while True:
            started = time.monotonic()
            frame, run = self._map(start, min(length, start + self._size))
            listed = {
                text for table in frame.only(["inputs"]).tables() for text in table["inputs"].unique().to_pylist()
            }
            inputs = [Input(*seen[:3]) for text in sorted(listed) for seen in json.loads(text)]
            with spies.reporting_to(()):
                changed = sorted({now[:3] for seen in inputs if seen.change(now := look(seen.aspect, seen.path))})
            if not changed or not run.rows_reused:
                self._resize(time.monotonic() - started, run)
                return frame.only([ITEM.name]), run, inputs
            self._salt = digest_of(self._salt, changed)

    def _map(self, start: int, stop: int) -> tuple[Frame, Run]:
        table = pa.table({"index": np.arange(start, stop), "salt": pa.repeat(self._salt, stop - start)})
        indices = ingest(self._store, [table], self._name)
        self._store.hold(indices, indices.refs)
        try:
            with warnings.catch_warnings():  # the snapshot gives these, in its own terms
                warnings.filterwarnings("ignore", r'.* changed its own state|ignore=".*" matches nothing')
                return execute(indices, "map", self._fetch, self._options, MediaCodec())
        except TransformError as error:
            if error.__cause__ is None or " raised " not in str(error).partition("\n")[0]:
                raise
            cause = error.__cause__
        raise cause  # as it would be raised on a pass that stores nothing

    def _resize(self, seconds: float, run: Run) -> None:
        if run.rows_computed and not self._overhead:
            self._overhead = seconds if self._options["workers"] else 1e-9
        self._spent += seconds
        wanted = max(_RANGE_SECONDS, _OVERHEAD_SHARE * self._overhead, self._spent / _OVERHEAD_SHARE)
        self._size = max(self._size, int(self._size * min(_GROWTH, wanted / max(seconds, 1e-6))))


def _has_key(recipe: Callable[[], Recipe], key: object) -> bool:
    with suppress(OncemapError):
        return recipe_key(recipe(), warn=False) == key
    return False


def _forget(store: Store, key: str) -> list[str]:
    """Drop the entries of the ranges, which would be listed beside their snapshot. Their calls' segments remain."""
    segments = []
    with suppress(CacheError):
        for name, entry in results.of_key(store, key):
            store.entries.delete(name)
            segments += entry["segments"]
    return list(dict.fromkeys(segments))
