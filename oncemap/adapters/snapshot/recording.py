"""One run of a source: its packed items, gathered into a frame of one column, and the files that it read."""

from functools import reduce

import pyarrow as pa

from oncemap._errors import TransformError
from oncemap.adapters.memo.packing import Packer
from oncemap.adapters.memo.plain import Unstorable
from oncemap.cache import reshape
from oncemap.cache.frame import Frame
from oncemap.cache.ingest import ShardWriter
from oncemap.cache.store.store import Store
from oncemap.inputs.watch import Watch

ITEM = pa.field("item", pa.large_binary())
_BATCH_BYTES = 2**20


def pack(packer: Packer, name: str, number: int, item: object) -> bytes:
    try:
        return packer.dumps(item)
    except Unstorable as error:
        raise TransformError(
            f"cannot snapshot {name}: item {number}{error}.\n"
            "  Give plain values, arrays, tensors, images or tables, or tuples, lists and dicts of them."
        ) from None


class Recording:
    def __init__(self, store: Store, name: str, outer: tuple[Watch, ...]) -> None:
        self.store, self.outer = store, outer
        self.watch = Watch(store.files.folder)
        self.reused = 0
        self.segments: list[str] = []  # of the calls that made its items, which are removed with it
        self._frames: list[Frame] = []
        self._writer = ShardWriter(store, name)
        self._pending: list[bytes] = []
        self._size = 0

    def add_frame(self, frame: Frame) -> None:
        """Items that are stored already. They come before any that ``add`` is given."""
        self.store.hold(self, frame.refs)
        self._frames.append(frame)

    def add(self, data: bytes) -> None:
        self._pending.append(data)
        self._size += len(data)
        if self._size > _BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._writer.add(pa.table([pa.array(self._pending, ITEM.type)], pa.schema([ITEM])))
        self._pending, self._size = [], 0

    def finish(self) -> Frame:
        self._flush()
        return reduce(reshape.concat, [*self._frames, self._writer.finish()])
