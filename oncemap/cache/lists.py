"""Long lists of lines, as entries keep them. Lists that differ in a few lines share most of their objects."""

import zlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from oncemap.cache.store.store import Record, Ref, Store
from oncemap.table.arrays import as_cell

_INLINE_CHARACTERS = 4096
_LEAST_LINES, _USUAL_LINES = 256, 512  # in an object, and beyond those


def save(store: Store, lines: Sequence[str]) -> Record:
    """The entry must keep the objects that ``refs_of`` gives."""
    if sum(map(len, lines)) <= _INLINE_CHARACTERS:
        return {"lines": lines}
    return {"objects": [_put(store, run) for run in _runs(lines)]}


def refs_of(saved: Record) -> list[Ref]:
    return [Ref(*ref) for ref in saved.get("objects", ())]


def load(store: Store, saved: Record) -> list[str]:
    """A lost object is a CacheError."""
    texts = (zlib.decompress(store.get(ref).column(0)[0].as_py()).decode() for ref in refs_of(saved))
    return [*saved.get("lines", ()), *(line for text in texts for line in text.split("\n"))]


def _runs(lines: Sequence[str]) -> Iterator[Sequence[str]]:
    """A line's own digest says whether a run ends with it, so one more line does not shift the later runs."""
    start = 0
    for stop, line in enumerate(lines, 1):
        ends_run = stop - start >= _LEAST_LINES and xxh3_64_intdigest(line.encode()) % _USUAL_LINES == 0
        if ends_run or stop == len(lines):
            yield lines[start:stop]
            start = stop


def _put(store: Store, lines: Sequence[str]) -> Ref:
    data = zlib.compress("\n".join(lines).encode(), 1)
    return store.put(pa.Table.from_arrays([as_cell(data)], ["lines"]))
