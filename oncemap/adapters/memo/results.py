"""The entries of one key. The newest has the key's own name, and lists those made from other states of the inputs."""

from collections.abc import Iterable, Iterator
from typing import Any

from oncemap.adapters.memo.inputs import Input, first_change
from oncemap.cache import entries
from oncemap.cache.frame import Frame
from oncemap.cache.store.store import Record, Ref, Store, digest_of

DAMAGED = "its stored result was removed or damaged"
_EARLIER = 7


def inputs_of(record: Record) -> list[Input]:
    return [Input(*seen) for seen in record["inputs"]]


def find(store: Store, entry: str) -> Record | str | None:
    """The entry whose inputs are unchanged; else how those of the newest changed; else None."""
    change = None
    for name, record in _candidates(store, entry):
        if (found := first_change(inputs_of(record))) is None:
            store.files.touch(f"entries/{name}.json")
            return record
        change = change or found
    return change


def _candidates(store: Store, entry: str) -> Iterator[tuple[str, Record]]:
    if newest := entries.recall(store, entry):
        yield entry, newest
        yield from ((name, record) for name in newest["earlier"] if (record := store.read("entries", name)))


def remember(
    store: Store,
    entry: str,
    kind: str,
    name: str,
    frame: Frame | None,
    refs: Iterable[Ref],
    inputs: list[Input],
    **detail: Any,
) -> None:
    earlier: list[str] = []
    if before := store.read("entries", entry):
        earlier = before["earlier"]
        if (aside := _name(entry, inputs_of(before))) != _name(entry, inputs):
            store.write("entries", aside, before | {"earlier": []})
            earlier = list(dict.fromkeys([aside, *earlier]))[:_EARLIER]
    entries.remember(store, entry, kind, name, frame, refs, inputs=inputs, earlier=earlier, **detail)


def _name(entry: str, inputs: list[Input]) -> str:
    return digest_of(entry, sorted(seen[:3] for seen in inputs))
