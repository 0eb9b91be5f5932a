"""Sending a worker what the user has set in libraries. Whether all of it arrived shows in the calls' inputs."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from oncemap.engine.workers.pickling import Unsendable, dumps
from oncemap.fingerprint import Reach, frozen
from oncemap.fingerprint.lookup import own_attributes
from oncemap.fingerprint.settings import assigned
from oncemap.fingerprint.settings.assigned import Place


class Settings(NamedTuple):
    in_key: dict[str, object]  # as the key has them
    places: list[Place]
    values: list[tuple[Place, object, dict[str, bytes]]]  # each with its digest, and its pickled parts
    options: dict[str, bytes]

    @property
    def assignments(self) -> set[object]:
        return {(place.path, digest) for place, digest, _ in self.values}


def pack(reach: Reach, options: dict[str, Any]) -> Settings:
    """A function that names no library is sent none of theirs, which would only make its workers import them."""
    objects = [Place(path, path.partition(".")[0], True, False) for path in reach.library_objects]
    places = assigned.places(reach.codes)
    wanted = [place for place in (*places, *objects) if place.library in reach.libraries or place.is_keyed]
    values = [
        (place, frozen(value), _parts(place, value)) for place, value in _values(wanted if reach.libraries else [])
    ]
    sent = {name: value for name, value in options.items() if reach.libraries or name in ("decimal context", "locale")}
    return Settings(reach.settings, sorted({*places}), values, dict(_pickled(sent)))


def _values(places: list[Place]) -> Iterator[tuple[Place, Any]]:
    return ((place, assigned.value_at(place.path)) for place in places)


def _parts(place: Place, value: Any) -> dict[str, bytes]:
    is_whole = place.is_rebound or isinstance(value, dict | list | set)
    return dict(_pickled({"": value} if is_whole else own_attributes(value)))


def _pickled(values: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    for name, value in values.items():
        with suppress(Unsendable):
            yield name, dumps(value)


def apply(settings: Settings, is_in_sender: bool) -> dict[str, Any]:
    """Put the values in their places, and give the options, which are in force only while calls run."""
    assigned.SENT[:] = () if is_in_sender else settings.places
    for place, digest, parts in () if is_in_sender else settings.values:
        if frozen(here := assigned.load(place.path)) != digest:
            with suppress(Exception):
                _put(place, here, {name: pickle.loads(data) for name, data in parts.items()})
    return {name: pickle.loads(data) for name, data in settings.options.items()}


def lacking(settings: Settings) -> list[str]:
    """The settings in the key that are not as they are in the parent."""
    keyed = [(place, digest) for place, digest, _ in settings.values if place.path in settings.in_key]
    return [place.path for place, digest in keyed if frozen(assigned.value_at(place.path)) != digest]


def _put(place: Place, here: Any, parts: dict[str, Any]) -> None:
    if place.is_rebound:
        holder, _, name = place.path.rpartition(".")
        setattr(assigned.value_at(holder), name, parts[""])
    elif "" in parts:
        here.clear()
        (here.extend if isinstance(here, list) else here.update)(parts[""])
    else:  # an attribute that is alike, such as a lock, stays this process's own
        held = own_attributes(here)
        held.update({name: part for name, part in parts.items() if frozen(part) != frozen(held.get(name))})
