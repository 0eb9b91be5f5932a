"""The user's word that the calls made under one key hold for another. There is a record for each later key."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from oncemap.cache.store.store import Record, Store
from oncemap.inputs.input import ABSENT, Input

_STANDING = "standing"


class Reading(NamedTuple):
    """What a map's function was given, by which its calls are known."""

    columns: list[str]
    is_whole_row: bool = False

    @classmethod
    def of(cls, run: Record) -> "Reading":
        """From an entry, or from what the history has of a key."""
        return cls(list(run.get("reads") or run.get("columns") or ()), bool(run.get("whole_row")))


class Earlier(NamedTuple):
    """A key whose calls may serve another, for as long as some acceptances stand."""

    key: str
    readings: list[Reading]
    inputs: list[Input]


def accepted_for(store: Store, new: str) -> dict[str, Record]:
    record = store.accepted.read(new)
    return record["earlier"] if record else {}


def accept(store: Store, old: str, new: str, readings: list[Reading]) -> None:
    store.accepted.write(new, {"earlier": accepted_for(store, new) | {old: {"time": time.time(), "reads": readings}}})


def withdraw(store: Store, old: str, new: str) -> None:
    if others := {key: about for key, about in accepted_for(store, new).items() if key != old}:
        store.accepted.write(new, {"earlier": others})
    else:
        store.accepted.delete(new)


def earlier_keys(store: Store, key: str) -> Iterator[Earlier]:
    """Those accepted for a key, the latest first, and then those accepted for them."""
    chain, seen = [Earlier(key, [], [])], {key}
    for later in chain:
        for old, about in reversed(accepted_for(store, later.key).items()):
            if old not in seen:
                seen.add(old)
                word = Input("accepted", f"{old} for {later.key}", _STANDING)
                chain.append(Earlier(old, [Reading(*reading) for reading in about["reads"]], [*later.inputs, word]))
                yield chain[-1]


def state_of(store: Store, seen: Input) -> str:
    old, _, new = seen.path.partition(" for ")
    return _STANDING if old in accepted_for(store, new) else ABSENT
