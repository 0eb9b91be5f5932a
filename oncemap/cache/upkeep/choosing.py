"""Which entry a user means, and pinning it."""

from typing import TYPE_CHECKING

from oncemap._errors import InputError
from oncemap.cache.upkeep.survey import Item, Survey

if TYPE_CHECKING:
    from oncemap.cache.dataset import Dataset

_SURE_DIGITS = 4


def find(survey: Survey, ref: "str | Dataset") -> Item:
    """An id comes first, then a digest, a name, and the start of an id or digest. Ties go to the last used."""
    text = ref if isinstance(ref, str) else ref._frame.digest
    key = None if isinstance(ref, str) or ref.run is None else ref.run.key
    low, items = text.lower(), survey.items
    for matches in (
        (item for item in items if key and item.entry.digest == low and item.entry.key == key),
        (item for item in items if item.entry.id == low),
        (item for item in items if item.entry.digest == low),
        (item for item in items if text and item.entry.name == text),
    ):
        if item := next(matches, None):
            return item
    started = {one for item in items for one in (item.entry.id, item.entry.digest) if one and one.startswith(low)}
    found = {find(survey, one).entry.id for one in sorted(started)[:5] if low}
    if len(found) > 1:
        raise InputError(
            f"more than one entry starts with {text!r}: {', '.join(sorted(started)[:5])}. Give more digits."
        )
    if not found:
        raise InputError(f"no entry {text!r} in the cache at {survey.files.url}. `oncemap ls` lists what is there.")
    return find(survey, found.pop())


def find_to_remove(survey: Survey, ref: "str | Dataset") -> Item:
    """A short name such as ``f`` or ``add``, once its own entries have gone, may well start the id of another."""
    item = find(survey, ref)
    if isinstance(ref, str) and len(ref) < _SURE_DIGITS and ref != item.entry.name:
        raise InputError(f"no entry is named {ref!r}. To remove one by its id, give at least {_SURE_DIGITS} digits.")
    return item


def pin(survey: Survey, ref: "str | Dataset") -> None:
    entry = find(survey, ref).entry
    survey.store.pins.write(entry.id, {"dataset": entry.digest})


def unpin(survey: Survey, ref: "str | Dataset") -> None:
    """A name means its last used entry that is pinned, since later runs make others."""
    named = (item for item in survey.items if item.entry.pinned and ref != "" and item.entry.name == ref)
    entry = (next(named, None) or find(survey, ref)).entry
    replaced = [name for name, pin in survey.records("pins").items() if pin.get("dataset") == entry.id]
    for name in {entry.id, *(replaced if entry.kind == "view" else ())}:
        survey.files.delete(f"pins/{name}.json")
