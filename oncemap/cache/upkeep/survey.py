"""One listing of a cache, sorted into entries and the files that each needs. It reads records, and no data."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from oncemap._errors import CacheError, InputError
from oncemap._lazy import lazy
from oncemap.cache import runs
from oncemap.cache.store import root
from oncemap.cache.store.files import LocalFiles
from oncemap.cache.store.remote import RemoteFiles
from oncemap.cache.store.store import Record, Records, Store, checked, object_name
from oncemap.cache.upkeep.reports import Entry, Stats

_HEX = "[0-9a-f]{32}"
_OURS = re.compile(
    rf"(used/)?(objects/[0-9a-f]{{2}}/{_HEX}\.arrow|(entries|manifests|keys|runs|stamps|pins|accepted|recent)/{_HEX}\.json)"
    rf"|calls/{_HEX}/[0-9a-f]{{16}}-{_HEX}-(watched-)?{_HEX}\.arrow|tmp/{_HEX}"
    rf"|summaries/{_HEX}/{_HEX}\.arrow"
    rf"|runs/{_HEX}\.jsonl"
)
_REQUESTS_AT_ONCE = 8
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, CacheError)
_Result = TypeVar("_Result")


class Item(NamedTuple):
    entry: Entry
    needs: frozenset[str]  # without these it cannot be served
    keeps: frozenset[str]  # those, and its segments, their shards and its notes, as far as they are there

    @property
    def segments(self) -> set[str]:
        return {name for name in self.keeps if name.startswith("calls/")}


def digest_in(name: str) -> str:
    """The digest that ends a file's name. For a segment, that is its shard's."""
    return name.rpartition(".")[0][-32:]


def scope_of(segment: str) -> str:
    return segment.split("/")[1]


def objects_of(manifest: Record) -> set[str]:
    groups = manifest["groups"]
    return {object_name(ref[0]) for pieces, positions in groups for ref in (*pieces, positions) if ref}


def _needs_of(entry: Record) -> tuple[list[str], list[str]]:
    """Its manifests, and its objects."""
    datasets = [digest for digest in (entry["dataset"], *entry.get("manifests", ())) if digest]
    return [f"manifests/{checked(digest)}.json" for digest in datasets], [
        object_name(ref[0]) for ref in entry["objects"]
    ]


def _well_formed(make: Callable[[str, Record], Item], records: dict[str, Record]) -> list[Item]:
    """An item for each record that is not malformed. ``make`` must read no file, or its failure would pass for that."""
    items = []
    for digest, record in records.items():
        with suppress(*MALFORMED):
            items.append(make(digest, record))
    return items


class Survey:
    """Files that oncemap would not have named so are left out, and so are never counted or deleted."""

    def __init__(self, files: LocalFiles | RemoteFiles) -> None:
        self.files, self.store = files, Store(files)
        self.marked = root.is_marked(files)
        listed = files.walk()
        self.infos = {info.name: info for info in listed if _OURS.fullmatch(info.name)}
        self._foreign = any(not info.name.startswith(("holds/", "locks/", "tmp/")) for info in listed)
        self._records: dict[str, dict[str, Record]] = {}

    @property
    def size(self) -> int:
        return sum(info.size for info in self.infos.values())

    def needed_since(self) -> set[str]:
        """The files that entries which were written after the listing need."""
        listed = ((f"entries/{info.name}", info.modified) for info in self.files.list("entries"))
        new = [name for name, time in listed if name not in self.infos or time > self.infos[name].modified]
        needed = set(new)
        for record in self._read("entries", map(digest_in, filter(_OURS.fullmatch, new))).values():
            with suppress(*MALFORMED):
                needed.update(*_needs_of(record))
        return needed

    def require_cache(self) -> None:
        """A cache that has lost its marker is still known by its sealed records."""
        unknown = not self.marked and (self._foreign or root.strangers(self.files))
        if unknown and not any(map(self.records, ("entries", "runs", "manifests"))):
            raise CacheError(
                f"{self.files.url[: -len(root.FOLDER) - 1]} is not an oncemap cache, so nothing in it was changed."
                "\n  Check the path, and $ONCEMAP_CACHE."
            )

    def each(self, function: Callable[[str], _Result], names: Iterable[str]) -> list[_Result]:
        if not self.files.remote:
            return list(map(function, names))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, names))

    def names(self, folder: str) -> list[str]:
        return [name for name in self.infos if name.startswith(f"{folder}/")]

    def records(self, folder: str) -> dict[str, Record]:
        """The sound records in a folder, by their digests."""
        if folder not in self._records:
            self._records[folder] = self._read(folder, map(digest_in, self.names(folder)))
        return self._records[folder]

    def _read(self, folder: str, digests: Iterable[str]) -> dict[str, Record]:
        read = partial(runs.read, self.store) if folder == "runs" else Records(self.store, folder).read
        records = self.each(lambda digest: (digest, read(digest)), digests)
        return {digest: record for digest, record in records if isinstance(record, dict)}

    @lazy
    def items(self) -> list[Item]:
        """Most recently used first."""
        items = _well_formed(self._recorded, self.records("entries"))
        # A pinned dataset stays loadable even after a refresh has replaced its entry.
        pinned = {pin.get("dataset") for pin in self.records("pins").values()}
        kept = {name for item in items for name in item.keeps}
        unnamed = [digest_in(name) for name in self.names("manifests") if name not in kept]
        items += _well_formed(partial(self._view, pinned), self._read("manifests", unnamed))
        scopes: dict[str, list[str]] = {}
        for name in self.names("calls"):
            if name not in kept and object_name(digest_in(name)) in self.infos:
                scopes.setdefault(scope_of(name), []).append(name)
        items += [self._calls(scope, segments) for scope, segments in scopes.items()]
        return sorted(items, key=lambda item: (item.entry.used, item.entry.created, item.entry.id), reverse=True)

    def _recorded(self, entry: str, record: Record) -> Item:
        manifests, objects = _needs_of(record)
        own = [f"entries/{entry}.json", *manifests]
        segments = [name for name in record.get("segments", ()) if name.startswith("calls/") and name in self.infos]
        extra = [*segments, *(object_name(digest_in(name)) for name in segments), f"keys/{record.get('key')}.json"]
        extra += [f"stamps/{digest}.json" for digest in record.get("stamps", ())]
        extra += [f"recent/{record.get(name)}.json" for name in ("scope", "key")]
        about = str(record["kind"]), str(record["name"]), record["dataset"], record.get("key"), record["rows"]
        return self._item(Entry(entry, *about, 0, float(record["created"]), 0, False), own, objects, extra)

    def _view(self, pinned_datasets: set[str | None], digest: str, manifest: Record) -> Item:
        name, pinned = f"manifests/{digest}.json", digest in pinned_datasets
        entry = Entry(digest, "view", "", digest, None, manifest["rows"], 0, self.infos[name].modified, 0, pinned)
        return self._item(entry, [name], objects_of(manifest), [])

    def _calls(self, scope: str, segments: list[str]) -> Item:
        name, key = self._scopes.get(scope, ("", None))
        entry = Entry(scope, "calls", name, None, key, None, 0, min(self.infos[n].modified for n in segments), 0, False)
        return self._item(entry, segments, [object_name(digest_in(n)) for n in segments], [f"keys/{key}.json"])

    def _item(self, entry: Entry, own: list[str], objects: Iterable[str], extra: list[str]) -> Item:
        needs = frozenset([*own, *objects])
        keeps = frozenset(name for name in (*needs, *extra) if name in self.infos)
        size = sum(self.infos[name].size for name in keeps)
        used = max(self.infos[name].modified for name in own if name in self.infos)
        pinned = entry.pinned or f"pins/{entry.id}.json" in self.infos
        return Item(entry._replace(size=size, used=used, pinned=pinned), needs, keeps)

    @lazy
    def _scopes(self) -> dict[str, tuple[str, str | None]]:
        """The name and key behind each scope that an entry or a recent run tells of."""
        entries = self.records("entries").values()
        scopes = {entry.get("scope", ""): (entry.get("name", ""), entry.get("key")) for entry in entries}
        for history in self.records("runs").values():
            for key, run in history.get("recent", {}).items():
                scopes |= dict.fromkeys([run.get("scope"), run.get("whole")], (history["name"], key))
        return scopes

    def find(self, ref: str, key: str | None = None) -> Item:
        """An id comes first, then a digest, a name, and the start of either. Ties go to ``key``, then the last used."""
        digits, items = ref.lower(), self.items
        for matches in (
            (item for item in items if key and item.entry.digest == digits and item.entry.key == key),
            (item for item in items if item.entry.id == digits),
            (item for item in items if item.entry.digest == digits),
            (item for item in items if ref and item.entry.name == ref),
        ):
            if item := next(matches, None):
                return item
        names = {name for item in items for name in (item.entry.id, item.entry.digest) if name}
        started = sorted(name for name in names if digits and name.startswith(digits))[:5]
        found = {self.find(name) for name in started}
        if len(found) > 1:
            raise InputError(f"more than one entry starts with {ref!r}: {', '.join(started)}. Give more digits.")
        if not found:
            raise InputError(f"no entry {ref!r} in the cache at {self.files.url}. `oncemap ls` lists what is there.")
        return found.pop()

    def pin(self, ref: str, key: str | None) -> None:
        entry = self.find(ref, key).entry
        self.store.pins.write(entry.id, {"dataset": entry.digest})

    def unpin(self, ref: str, key: str | None) -> None:
        """A name means its last used entry that is pinned, since later runs make others."""
        named = (item for item in self.items if item.entry.pinned and ref != "" and item.entry.name == ref)
        entry = (next(named, None) or self.find(ref, key)).entry
        replaced = [name for name, pin in self.records("pins").items() if pin.get("dataset") == entry.id]
        for name in {entry.id, *(replaced if entry.kind == "view" else ())}:
            self.store.pins.delete(name)

    def stats(self) -> Stats:
        totals = [history.get("totals", {}) for history in self.records("runs").values()]
        sums = [sum(one.get(name, 0) for one in totals) for name in Stats._fields[2:]]
        return Stats(len(self.items), self.size, *sums)._replace(seconds_saved=max(0.0, sums[-1]))
