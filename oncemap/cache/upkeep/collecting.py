"""Deleting: a file goes with the last entry that keeps it, unless it is held or newly in use."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable

from oncemap._digests import digest_of
from oncemap._errors import CacheError, InputError
from oncemap.cache import claims
from oncemap.cache.store import holds
from oncemap.cache.store.files import failing
from oncemap.cache.store.objects import open_tables
from oncemap.cache.store.store import Record
from oncemap.cache.upkeep.reports import Entry, Removal
from oncemap.cache.upkeep.survey import Item, Survey, digest_in, scope_of

# How long a file that nothing points at is spared. Holds take over within moments, but no other machine sees them.
_LOCAL_GRACE = 300.0
_REMOTE_GRACE = 3600.0
_TEMPORARY_GRACE = 24 * 3600.0  # a map on an executor keeps a file in tmp/ for as long as it runs
_NOTE_GRACE = 7 * 24 * 3600.0  # notes are small, and explain misses or save hashing
_GRACE_BY_FOLDER = {"tmp": _TEMPORARY_GRACE, **dict.fromkeys(("keys", "stamps", "runs", "recent", "pins"), _NOTE_GRACE)}
_SURE_DIGITS = 4
_DELETED_FIRST = ("entries/", "manifests/", "calls/")
_BATCH = 256  # whoever takes a hold waits for one batch at most


class _Plan:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.size = survey, survey.size
        self.entries: list[Entry] = []
        self.doomed: set[str] = set()
        self._keepers = Counter(name for item in survey.items for name in item.keeps)
        self._now, self._grace = time.time(), _REMOTE_GRACE if survey.files.remote else _LOCAL_GRACE
        self._loose = {item.entry.id: item for item in survey.items if item.entry.kind == "calls"}
        with failing("read the holds in", survey.files.folder):
            self._held = holds.held(survey.files.folder)

    def _age(self, name: str) -> float:
        return self._now - self.survey.infos[name].modified

    def _doom(self, name: str) -> None:
        for one in (name, f"used/{name}"):
            if one in self.survey.infos and one not in self.doomed:
                self.doomed.add(one)
                self.size -= self.survey.infos[one].size

    def drop_unkept(self) -> None:
        """What no entry keeps, once it is too old to belong to work in progress."""
        entries = [item.entry for item in self.survey.items]
        histories = map(digest_of, {entry.name for entry in entries})
        named = {f"runs/{digest}.{extension}" for digest in histories for extension in ("json", "jsonl")}
        pinned = {one for entry in entries if entry.pinned for one in (entry.id, entry.digest)}
        pins = self.survey.records("pins")
        named |= {f"pins/{name}.json" for name in [*pinned, *(n for n in pins if pins[n].get("dataset") in pinned)]}
        named.update(self.survey.names("accepted"))  # the user's word stands until it is taken back
        for name in self.survey.infos.keys() - self._keepers.keys() - named:
            grace = _GRACE_BY_FOLDER.get(name.partition("/")[0], self._grace)
            marks_something = name.startswith("used/") and name.removeprefix("used/") in self.survey.infos
            if self._age(name) > grace and not marks_something and digest_in(name) not in self._held:
                self._doom(name)

    def in_use(self, item: Item) -> bool:
        objects = [digest_in(name) in self._held for name in item.needs if name.startswith("objects/")]
        if item.entry.kind == "calls":  # a map may be adding to them
            return any(objects) or (self.survey.files.remote and self._now - item.entry.used < self._grace)
        manifests = (digest_in(name) in self._held for name in item.needs if name.startswith("manifests/"))
        return any(manifests) or (bool(objects) and all(objects))

    def drop(self, item: Item, *, forced: bool) -> None:
        if item.entry.kind == "calls" and not self._loose.pop(item.entry.id, None):
            return
        self.entries.append(item.entry)
        self._keepers.subtract(item.keeps)
        for name in item.keeps:
            if not self._keepers[name] and not self._spared(name, item, forced):
                self._doom(name)
        for scope, newest in {scope_of(name): name for name in sorted(item.segments & self.doomed)}.items():
            self._drop_superseded(scope, newest, item, forced)

    def _drop_superseded(self, scope: str, newest: str, item: Item, forced: bool) -> None:
        """Left behind, the older segments that no entry has would serve the very calls that a refresh replaced."""
        loose = self._loose.get(scope)
        if loose is None or loose.entry.pinned:
            return
        if forced or (loose.entry.used <= item.entry.used and not self.in_use(loose)):
            self.drop(loose, forced=forced)
            return
        for name in loose.segments:
            if name < newest:
                self._doom(name)

    def _spared(self, name: str, item: Item, forced: bool) -> bool:
        if name.startswith("objects/"):  # one that was stored again since the entry's last use is about to be held
            again = self.survey.infos[name].modified > item.entry.used and self._age(name) < self._grace
            return again or digest_in(name) in self._held
        return not forced and name.startswith("calls/") and digest_in(name) in self._held

    def finish(self, dry_run: bool) -> Removal:
        size = self.survey.size - self.size if dry_run else _sweep(self.survey, self.doomed)
        return Removal(self.entries, size)


def _sweep(survey: Survey, doomed: set[str]) -> int:
    """Delete files in the reverse of the order in which they were written, so that stopping halfway does no harm.

    It gives the bytes freed. An object that has been held or stored again since the survey is spared.
    """
    files, names = survey.files, sorted(doomed)  # segments go oldest first: an old one never outlasts its successor

    def delete(name: str) -> int:
        if not files.remote:
            open_tables.close(files.path(name))
        try:
            files.delete(name)
        except CacheError:
            if os.name == "nt" and name.endswith(".arrow"):  # it is mapped, and goes another time
                return 0
            raise
        return survey.infos[name].size

    def delete_all(chosen: Iterable[str]) -> int:
        """At a URL a hit does not look for its objects, so an entry that has come meanwhile must keep them."""
        needed = survey.needed_since() if files.remote else set()
        return sum(survey.each(delete, [name for name in chosen if name not in needed]))

    freed = 0
    for folder in _DELETED_FIRST:
        if chosen := [name for name in names if name.startswith(folder)]:
            freed += delete_all(chosen)
    objects = [name for name in names if name.startswith("objects/")]
    for start in range(0, len(objects), _BATCH):
        batch = objects[start : start + _BATCH]
        with failing("read the holds in", files.folder), holds.sweeping(files.folder) as held:
            touched = files.touched(survey.infos[name] for name in batch)
            freed += delete_all(name for name in batch if name not in touched and digest_in(name) not in held)
    return freed + delete_all(name for name in names if not name.startswith((*_DELETED_FIRST, "objects/")))


def collect(survey: Survey, max_size: int | None, older_than: float | None, dry_run: bool) -> Removal:
    survey.require_cache()
    plan, now = _Plan(survey), time.time()
    plan.drop_unkept()
    for item in reversed(survey.items):
        too_old = older_than is not None and now - item.entry.used >= older_than
        too_big = max_size is not None and plan.size > max_size
        if (too_old or too_big) and not item.entry.pinned and not plan.in_use(item):
            plan.drop(item, forced=False)
    if not dry_run:
        holds.clear_dead(survey.files.folder)
        claims.clear_free(survey.files.folder)
    return plan.finish(dry_run)


def _to_remove(survey: Survey, ref: str, key: str | None) -> Item:
    """A short name such as ``f`` or ``add``, once its own entries have gone, may well start the id of another."""
    item = survey.find(ref, key)
    if len(ref) < _SURE_DIGITS and ref != item.entry.name:
        raise InputError(f"no entry is named {ref!r}. To remove one by its id, give at least {_SURE_DIGITS} digits.")
    return item


def remove(survey: Survey, refs: Iterable[tuple[str, str | None]], dry_run: bool) -> Removal:
    survey.require_cache()
    items = [_to_remove(survey, ref, key) for ref, key in refs]
    plan = _Plan(survey)
    for item in sorted(set(items), key=lambda item: item.entry.used):
        if item.entry.pinned:
            raise InputError(f"entry {item.entry.id} ({item.entry.name or item.entry.kind}) is pinned. Unpin it first.")
        plan.drop(item, forced=True)
    return plan.finish(dry_run)


def remove_where(survey: Survey, is_chosen: Callable[[Record], bool]) -> Removal:
    """Remove the entries whose records pass a test, unless they are pinned."""
    survey.require_cache()
    plan, records = _Plan(survey), survey.records("entries")
    for item in reversed(survey.items):
        if item.entry.id in records and not item.entry.pinned and is_chosen(records[item.entry.id]):
            plan.drop(item, forced=True)
    return plan.finish(dry_run=False)
