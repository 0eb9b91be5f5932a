"""What the command line needs beyond the public API. Looking at an entry does not count as using it."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from oncemap._api.cache import Cache
from oncemap._api.dataset import Dataset
from oncemap._errors import CacheError, InputError
from oncemap._extras import require
from oncemap.adapters import memory, pandas
from oncemap.cache import Record, Store, acceptances, entries, history, lists, runs
from oncemap.cache.ingest import ingest
from oncemap.cache.upkeep.reports import Entry
from oncemap.engine.map.step import Forecast, Map
from oncemap.engine.options import updated
from oncemap.engine.packing.packer import TABLE_TAGS, Unpacker
from oncemap.engine.packing.plain import Unloadable
from oncemap.engine.step import current_mode
from oncemap.engine.wrapper import configuration, recipe
from oncemap.fingerprint import Change, Key, recipe_key


class Link(NamedTuple):
    """A link in a lineage. The last has no entry if its rows were a view of others, or have been removed."""

    digest: str | None
    entry: Entry | None
    reads: list[str]  # columns
    files: list[str]


def with_attached(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Map options whose ``fn_kwargs`` add to those of the function's decorator, rather than replace them."""
    if "fn_kwargs" not in options:
        return options
    return options | {"fn_kwargs": {**(configuration(function)[1]["fn_kwargs"] or {}), **options["fn_kwargs"]}}


def map_key(function: Callable[..., Any], options: dict[str, Any]) -> Key:
    """The key that a map with these options stores."""
    plain, attached = configuration(function)
    return recipe_key(recipe(plain, updated(attached, options)))


def forecast(data: Dataset, function: Callable[..., Any], options: Any) -> Forecast:
    return Map(data._cache._home, data._manifest, "map", function, options).forecast()


def store_of(cache: Cache) -> Store:
    """The cache itself, even if the mode is off."""
    return cache._home.open("read" if current_mode().access == "read" else "write")


def stored_key(cache: Cache, digest: str | None) -> Key | None:
    return history.stored_key(store_of(cache), digest)


def find_key(cache: Cache, ref: str) -> Key:
    """The key of a name's last run, of an entry, or that starts with some digits."""
    found = {record["last"]["key"] for record in histories(cache) if record["name"] == ref}
    if not found:
        keys = {*store_of(cache).keys.digests(), *(entry.key for entry in cache.entries() if entry.key)}
        found = {digest for digest in keys if ref and digest.startswith(ref.lower())}
        try:
            entry = cache.find(ref)
        except InputError:
            if not found:
                raise
        else:
            if not entry.key and not found:
                raise InputError(f"{ref} is a {entry.kind}, which has no key. Give an entry that a function made.")
            found |= {entry.key} - {None}
    if len(found) > 1:
        raise InputError(f"{ref!r} could mean {len(found)} keys: {', '.join(sorted(found)[:5])}. Give more digits.")
    if (key := stored_key(cache, digest := found.pop())) is None:
        raise CacheError(f"the cache at {cache.url} no longer has the tree of key {digest}. Give FILE.py:FUNCTION.")
    return key


def histories(cache: Cache) -> list[Record]:
    """Latest first."""
    store = store_of(cache)
    records = (runs.read(store, digest) for digest in store.runs.digests())
    return sorted((one for one in records if one and one["last"]), key=lambda one: -one["last"]["time"])


def find_history(cache: Cache, ref: str | None) -> Record:
    """The runs of a name, of an entry's name, or of whatever ran last."""
    records = {record["name"]: record for record in histories(cache)}
    if not records:
        raise InputError(f"nothing has run with the cache at {cache.url}. Check --cache and $ONCEMAP_CACHE.")
    if ref is None or ref in records:
        return records[next(iter(records)) if ref is None else ref]
    try:
        return records[cache.find(ref).name]
    except (InputError, KeyError):
        names = ", ".join(list(records)[:10])
        raise InputError(f"{ref!r} names no one run in the cache at {cache.url}. The latest are: {names}.") from None


def key_changes(cache: Cache, miss: Record | None) -> tuple[Key | None, list[Change]]:
    """If a new key caused a miss, the earlier key and all the changes. The reason quotes only the first few."""
    before, after = (stored_key(cache, (miss or {}).get(name)) for name in ("earlier_key", "key"))
    return (before, before.diff(after)) if before and after else (None, [])


def accepted_for(cache: Cache, key: str) -> dict[str, float]:
    """The keys whose calls were accepted for one, each with when."""
    return {old: about["time"] for old, about in acceptances.accepted_for(store_of(cache), key).items()}


def dataset_of(cache: Cache, entry: Entry) -> Dataset:
    """A memoized value need not be a table. A snapshot's items are packed; its rows are an entry without a key."""
    if entry.kind == "memo" and (frame := _memoized_frame(cache, entry)) is not None:
        tables = memory.tables(frame)
        return Dataset(cache, ingest(cache._home.open("none"), tables, entry.name))
    if entry.digest is None or (entry.kind == "snapshot" and entry.key is not None):
        raise InputError(
            f"entry {entry.id} ({entry.kind} {entry.name}) holds no table. Choose a map, a source or a memoized frame."
        )
    if (manifest := entries.stored_manifest(store_of(cache), entry.digest)) is None:
        raise CacheError(f"entry {entry.id} in {cache.url} has lost some of its data. Run what made it again.")
    return Dataset(cache, manifest)


def _memoized_frame(cache: Cache, entry: Entry) -> Any:
    """It is loaded without pickles, and without any class of the user's."""
    store = store_of(cache)
    unpacker, record = Unpacker(store), store.entries.read(entry.id)
    if record is None or (tag := unpacker.tag_of(record)) not in TABLE_TAGS:
        return None
    library, _, kind = str(tag).partition(".")
    require(library, f"reading the result of {entry.name}")
    try:
        frame = unpacker.load(record)
    except Unloadable as error:
        raise InputError(f"the frame of {entry.name} {error}. Call the function, and write what it gives.") from None
    if kind == "Series":
        frame = frame.to_frame("value" if frame.name in (None, "") else frame.name)
    return pandas.flattened(frame) if library == "pandas" else frame


def first_rows(data: Dataset, count: int, nonfinite: str) -> list[dict[str, Any]]:
    """As a JSON file would spell them."""
    from oncemap.adapters.files.rendering import json_rows

    batches = filter(len, data._manifest.slice(0, min(count, len(data))).to_batches())
    return [json.loads(row) for batch in batches for row in json_rows(batch, nonfinite)]


def lineage(cache: Cache, entry: Entry, among: list[Entry] | None = None) -> list[Link]:
    """An entry, the entry that made its input, and so on. ``among`` spares listing the cache again."""
    store, links = store_of(cache), list[Link]()
    # A map that changed nothing shares its digest, so the earliest is taken.
    others = sorted(among or cache.entries(), key=lambda one: one.created)
    made_by: dict[str, list[str]] = {}
    digest, source = entry.digest, None
    while True:
        record = store.entries.read(entry.id) or {}
        files = [*record.get("files", []), *map(json.loads, lists.load(store, record.get("more_files", {})))]
        links.append(Link(digest, entry, record.get("reads", []), files))
        if not (digest := source or record.get("input")):
            return links
        made_by = record.get("made_by", {}) | made_by
        others = [one for one in others if one.id != entry.id]
        maker, source = next((one for one in others if one.digest == digest and one.kind != "view"), None), None
        if maker is None and digest in made_by:
            name, source = made_by.pop(digest)
            maker = next((one for one in others if one.id in (name, entries.watched(name))), None)
        if maker is None:
            return [*links, Link(digest, next((one for one in others if one.digest == digest), None), [], [])]
        entry = maker
