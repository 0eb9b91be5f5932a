"""Lists of inputs, as entries and segments keep them."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from oncemap.cache.store.store import Record, Ref, Store
from oncemap.inputs import project
from oncemap.inputs.input import Input
from oncemap.table.arrays import as_cell


def save(store: Store, inputs: Sequence[Input], least_in_object: int) -> Record:
    """A long list goes in objects whose lengths are powers of two, so that one which grows keeps most of them."""
    refs, start = [], 0
    while len(inputs) - start >= least_in_object:
        stop = start + 2 ** ((len(inputs) - start).bit_length() - 1)
        text = json.dumps(inputs[start:stop], separators=(",", ":")).encode()
        refs.append(store.put(pa.Table.from_arrays([as_cell(text)], ["inputs"])))
        start = stop
    return {"roots": project.roots(), "objects": refs, "rest": inputs[start:]}


def refs_of(saved: Record) -> list[Ref]:
    return [Ref(*ref) for ref in saved["objects"]]


def load(store: Store, saved: Any) -> list[Input]:
    """The inputs, where they would be found today. A lost object is a CacheError."""
    if isinstance(saved, list) or "object" in saved:  # as release 0.1.0 wrote them
        listed = saved if isinstance(saved, list) else _read(store, Ref(*saved["object"]))
        return [Input(*seen[:3]) for seen in listed]
    parts = [*(_read(store, ref) for ref in refs_of(saved)), saved["rest"]]
    return project.relocated([Input._make(seen) for part in parts for seen in part], saved["roots"])


def _read(store: Store, ref: Ref) -> Any:
    return json.loads(store.get(ref).column(0)[0].as_py())
