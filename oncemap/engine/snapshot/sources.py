"""Running a snapshot's source and recording its items, for the plainest kind: a function that returns an iterable."""

import inspect
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any

import pyarrow as pa

from oncemap._errors import InputError, TransformError
from oncemap.cache import Manifest, ShardWriter, Store, reshape
from oncemap.engine import arguments
from oncemap.engine.options import MapOptions
from oncemap.engine.packing.packer import Packer
from oncemap.engine.packing.plain import Unstorable
from oncemap.engine.watched import WatchedStep
from oncemap.fingerprint import Recipe

ITEM = pa.field("item", pa.large_binary())
_BATCH_BYTES = 2**20
Packed = Generator[bytes, None, None]


def pack(packer: Packer, name: str, number: int, item: object) -> bytes:
    try:
        return packer.dumps(item)
    except Unstorable as error:
        raise TransformError(
            f"cannot snapshot {name}: item {number}{error}.\n"
            "  Give plain values, arrays, tensors, images or tables, or tuples, lists and dicts of them."
        ) from None


class Recording:
    """One run of a source: its packed items, gathered into a manifest of one column."""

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
        return reshape.concat(*self._manifests, self._writer.finish())


class ItemSource:
    def __init__(self, name: str, function: Callable[..., Iterable[Any]], options: MapOptions) -> None:
        self.name, self.function, self.options = name, function, options

    def recipe(self) -> Recipe:
        return self._recipe(self.function, fn_kwargs=dict(self.options["fn_kwargs"] or {}))

    def _recipe(self, function: object, **options: object) -> Recipe:
        return Recipe(function, options, self.options["ignore"], self.options["depends_on"], self.options["version"])

    def packed(self) -> Packed:
        """Run the source, and store nothing."""
        items, packer = self.function(**self.options["fn_kwargs"] or {}), Packer(exact=False)
        if not isinstance(items, Iterable):
            raise InputError(f"cannot snapshot {self.name}: it returned a {type(items).__name__}. Make it yield items.")
        try:
            for number, item in enumerate(items):
                yield pack(packer, self.name, number, item)
        finally:
            if inspect.isgenerator(items):
                items.close()

    def record(self, step: WatchedStep, recording: Recording) -> Packed:
        """Run the source, and give each item to the recording before the consumer has it."""
        given, folders = arguments.given_files(self.recipe())
        yield from watched(self.packed(), step, recording)
        step.watch.trail.add_given(given, folders)


def watched(packed: Packed, step: WatchedStep, recording: Recording) -> Packed:
    """What the consumer does between items is not watched."""
    with closing(packed):
        while True:
            with step.running():
                data = next(packed, None)
            if data is None:
                return
            recording.add(data)
            yield data


def refuse_options(options: MapOptions, name: str, *names: str) -> None:
    if "fn_kwargs" in names and options["fn_kwargs"]:
        raise InputError(f"fn_kwargs is for a generator function, which {name} is not. Drop it.")
    if "workers" in names and options["workers"] not in (None, 1):
        raise InputError(
            f"{name} gives its items one after another, so workers cannot share it."
            " Give an object with __len__ and __getitem__, or do the slow part in a map over the snapshot."
        )
