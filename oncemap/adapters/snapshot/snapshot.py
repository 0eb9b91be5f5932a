"""The object that ``oncemap.snapshot`` returns."""

from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

from oncemap._errors import TransformError
from oncemap.adapters.memo.packing import Unpacker
from oncemap.adapters.snapshot import replay, rows
from oncemap.adapters.snapshot.passes import Pass
from oncemap.adapters.snapshot.settings import Settings
from oncemap.adapters.snapshot.sources import Packed, Source
from oncemap.cache.cache import mode
from oncemap.cache.dataset import Dataset
from oncemap.cache.frame import Frame


class Snapshot:
    """Iterate over it any number of times. Making one runs nothing."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._settings = source, settings

    def __repr__(self) -> str:
        return f"<snapshot of {self._source.name}>"

    def __oncemap_key__(self) -> object:
        return [self._source.recipe(), self._settings.shard_func, self._settings.reader_func]

    def __iter__(self) -> Generator[Any, None, None]:
        """Every item is unpacked from its stored form, on the first pass too, so that all passes give equal values."""
        if mode() == "off":
            yield from _unpacked(self._source.packed())
            return
        current = Pass(self._source, self._settings)
        frame = current.recall()
        yield from _unpacked(current.run()) if frame is None else self._replay(frame)

    def _replay(self, frame: Frame) -> Iterable[Any]:
        if self._settings.reader_func is None:
            return replay.items(frame)
        items = self._settings.reader_func(replay.shards(frame, self._source.name, self._settings.shard_func))
        if not isinstance(items, Iterable):
            raise TransformError(f"reader_func returned a {type(items).__name__}, but must return or yield the items.")
        return items

    def to_dataset(self) -> Dataset:
        """The items as rows, in the source's order. The source is run to its end first, unless it is stored."""
        current = Pass(self._source, self._settings)
        if (frame := current.recall()) is None:
            deque(current.write(), maxlen=0)
            frame = current.frame
        return rows.as_dataset(self._settings.cache, self._source.name, frame)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_dataset().__arrow_c_stream__(requested_schema)


def _unpacked(packed: Packed) -> Generator[Any, None, None]:
    with closing(packed):
        yield from map(Unpacker().loads, packed)
