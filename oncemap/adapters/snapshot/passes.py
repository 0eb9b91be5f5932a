"""One pass over a snapshot, from top to bottom: replay it, or run the source and perhaps store it."""

import time
from contextlib import closing
from itertools import accumulate

from oncemap._errors import CacheError
from oncemap.adapters.memo import checks
from oncemap.adapters.memo.account import Account
from oncemap.adapters.memo.packing import Unpacker
from oncemap.adapters.memo.results import DAMAGED, Found, Results
from oncemap.adapters.snapshot.claims import Claim
from oncemap.adapters.snapshot.recording import Recording
from oncemap.adapters.snapshot.replay import packed_items
from oncemap.adapters.snapshot.settings import Settings
from oncemap.adapters.snapshot.sources import Packed, Source
from oncemap.cache import entries
from oncemap.cache.cache import mode
from oncemap.cache.frame import Frame
from oncemap.fingerprint import recipe_key
from oncemap.inputs import spies

_CHECKED_FIRST = 256 * 2**20  # damage in this much is a miss; further on, items have gone out, and it is an error


class Pass:
    """The key is taken afresh for each pass, so that a snapshot object cannot go stale."""

    frame: Frame  # once ``write`` has ended

    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._cache, self._store = source, settings.cache, settings.open()
        self._results = Results(self._store, "snapshot", source.name, recipe_key(source.recipe()))
        self._account = Account(self._results)
        self._claim = Claim(self._store.files, self._results.entry)

    def recall(self) -> Frame | None:
        """The stored items, if there are any that hold."""
        if mode() not in ("on", "readonly"):
            self._account.reason = f"ONCEMAP_MODE is {mode()}"
            return None
        if (stored := self._load()) is None:
            return None
        found, frame = stored
        for watch in spies.enclosing():
            watch.add_known(found.inputs)
        self._account.hit(found.record["seconds"], rows_reused=frame.length)
        return frame

    def _load(self) -> tuple[Found, Frame] | None:
        with spies.reporting_to(()):
            found = self._results.find()
        if not isinstance(found, Found):
            self._account.reason = found
            return None
        self._account.reason = DAMAGED
        if (frame := entries.stored_frame(self._store, found.record["dataset"])) is None:
            return None
        try:
            for ref, end in zip(frame.refs, accumulate(ref.size for ref in frame.refs), strict=True):
                if end - ref.size < _CHECKED_FIRST:
                    self._store.get(ref)
        except CacheError:
            return None
        return found, frame

    def run(self) -> Packed:
        if mode() == "verify":
            return self._verify()
        if self._claim.is_anothers():
            self._account.say("another process is storing this snapshot, so this pass reads the source")
            return self._source.packed()
        return self.write()

    def write(self) -> Packed:
        """Nothing is published unless the source reaches its end."""
        self._account.begin()
        recording = Recording(self._store, self._source.name, spies.enclosing())
        seconds, resumed = 0.0, time.monotonic()
        try:
            self._claim.renew()
            with closing(self._source.record(recording)) as packed:
                for data in packed:
                    self._claim.renew()
                    seconds += time.monotonic() - resumed
                    yield data
                    resumed = time.monotonic()
            self.frame = recording.finish()
            with spies.reporting_to(()):
                self._keep(recording, seconds + time.monotonic() - resumed)
        finally:
            self._claim.release()

    def _keep(self, recording: Recording, seconds: float) -> None:
        inputs, watch = recording.watch.finish(), recording.watch
        keys = checks.keys_after(self._source.name, self._results.key, self._source.recipe, watch)
        if watch.problem:
            self._account.say(f"the snapshot is not kept, since {watch.problem}")
        elif keys and mode() not in ("off", "verify"):
            for key in keys:
                self._results.remember(key, inputs, self.frame, (), seconds=seconds, segments=recording.segments)
            self._account.computed(rows_computed=self.frame.length - recording.reused, rows_reused=recording.reused)
            self._cache._written()

    def _verify(self) -> Packed:
        if (stored := self._load()) is None:
            yield from self._source.packed()
            return
        name, before, loads = self._source.name, packed_items(stored[1]), Unpacker().loads
        for number, data in enumerate(self._source.packed()):
            if (old := next(before, None)) is None:
                raise checks.differs(name, "it gives more items")
            if old != data:  # equal values may be packed differently, such as sets in two processes
                checks.verify(f"{name}, at item {number},", loads(old), loads(data))
            yield data
        if next(before, None) is not None:
            raise checks.differs(name, "it gives fewer items")
