"""The entries of one key. The newest is named by the key, and lists those made from other states of the inputs."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap.adapters.memo.packing import VERSION, as_buffer, as_table
from oncemap.cache import entries
from oncemap.cache.frame import Frame
from oncemap.cache.store.store import Record, Ref, Store
from oncemap.fingerprint import Key
from oncemap.inputs.input import Input, first_change

DAMAGED = "its stored result was removed or damaged"
_EARLIER = 7
_IN_RECORD = 100  # more inputs than this go in an object, since listing a cache reads every record


class Found(NamedTuple):
    record: Record
    inputs: list[Input]


class Results:
    def __init__(self, store: Store, kind: str, name: str, key: Key) -> None:
        self.store, self.kind, self.name, self.key = store, kind, name, key
        self.entry = self._entry(key)

    def _entry(self, key: Key) -> str:
        return digest_of(self.kind, VERSION, str(key))

    def find(self) -> Found | str | None:
        """The entry whose inputs are unchanged; else what is wrong with the newest; else None."""
        wrong = None
        for name, record in self._candidates():
            try:
                inputs = self._inputs(record)
            except CacheError:
                wrong = wrong or DAMAGED
                continue
            if (change := first_change(inputs)) is None:
                self.store.entries.touch(name)
                return Found(record, inputs)
            wrong = wrong or change
        return wrong

    def _candidates(self) -> Iterator[tuple[str, Record]]:
        if newest := entries.recall(self.store, self.entry):
            yield self.entry, newest
            yield from ((name, record) for name in newest["earlier"] if (record := self.store.entries.read(name)))

    def _inputs(self, record: Record) -> list[Input]:
        listed = record["inputs"]
        if isinstance(listed, dict):
            listed = json.loads(bytes(as_buffer(self.store.get(Ref(*listed["object"])))))
        return [Input(*seen[:3]) for seen in listed]

    def remember(self, key: Key, inputs: list[Input], frame: Frame | None, refs: Iterable[Ref], **detail: Any) -> None:
        store, entry = self.store, self._entry(key)
        state = digest_of(entry, sorted(seen[:3] for seen in inputs))
        earlier: list[str] = []
        if before := store.entries.read(entry):
            earlier = before["earlier"]
            if before["state"] != state:
                store.entries.write(before["state"], before | {"earlier": []})
                earlier = list(dict.fromkeys([before["state"], *earlier]))[:_EARLIER]
        detail |= {"key": str(key), "state": state, "earlier": earlier, "inputs": [seen[:3] for seen in inputs]}
        if len(inputs) > _IN_RECORD:
            ref = store.put(as_table(pa.py_buffer(json.dumps(detail["inputs"]).encode())))
            refs, detail["inputs"] = [*refs, ref], {"object": ref}
        entries.remember(store, entry, self.kind, self.name, frame, refs, **detail)
