"""One run of a source: its packed items, gathered into a manifest of one column."""

from functools import reduce

import pyarrow as pa

from oncemap._errors import TransformError
from oncemap.cache import reshape
from oncemap.cache.ingest import ShardWriter
from oncemap.cache.manifest import Manifest
from oncemap.cache.store.store import Store
from oncemap.engine.packing.packer import Packer
from oncemap.engine.packing.plain import Unstorable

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
    def __init__(self, store: Store) -> None:
        self.store = store
        self.reused = 0
        self.segments: list[str] = []  # of the calls that made its items, which are removed with it
        self._manifests: list[Manifest] = []
        self._writer = ShardWriter(store)
        self._pending: list[bytes] = []
        self._size = 0

    def add_manifest(self, manifest: Manifest) -> None:
        """Items that are stored already. They come before any that ``add`` is given."""
        self.store.hold(self, manifest.refs)
        self._manifests.append(manifest)

    def add(self, data: bytes) -> None:
        self._pending.append(data)
        self._size += len(data)
        if self._size > _BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._writer.add(pa.table([pa.array(self._pending, ITEM.type)], pa.schema([ITEM])))
        self._pending, self._size = [], 0

    def finish(self) -> Manifest:
        self._flush()
        return reduce(reshape.concat, [*self._manifests, self._writer.finish()])
