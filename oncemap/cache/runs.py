"""The record of a name's runs: its recent keys, its last run and miss, and running totals.

A change has a ``run``, and may have the ``earlier_key`` and ``origin`` of a miss, what is noted ``about`` its key, the
keys that are ``inherited`` from another name, the key's ``outcome``, and ``totals`` to add. Two changes at once may
lose a count. The record's ``stage`` is what the name has done in the script that ran it last.
"""

from contextlib import suppress
from functools import lru_cache, reduce
from typing import NamedTuple

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap._lazy import lazy
from oncemap.cache.store.journal import FULL_BYTES, Journal
from oncemap.cache.store.store import Record, Store

RECENT = 8
_BLANK: Record = {"name": None, "recent": {}, "totals": {}, "last": None, "last_miss": None}


class _Reading(NamedTuple):
    data: bytes = b""  # of the record's file
    text: bytes = b""  # of its journal
    record: Record = _BLANK  # their sum, which is shared and never changed


class _Memory:
    """What this process last saw of a record, so that it need only parse what others have added since."""

    latest = _Reading()


@lru_cache(64)
def _memory_of(url: str, name: str) -> tuple[str, _Memory]:
    return digest_of(name), _Memory()


class Runs:
    def __init__(self, store: Store, name: str, is_frequent: bool) -> None:
        self._store, self._name, self._is_frequent = store, name, is_frequent
        self._digest, self._memory = _memory_of(store.files.url, name)
        self._journal = Journal(store, "runs", self._digest)

    @lazy
    def record(self) -> Record:
        with suppress(CacheError):
            _, text, record = self._memory.latest
            if self._is_frequent and text and len(text) == self._journal.size():
                return record
            return self._sum_with(self._journal.read())
        return _BLANK

    def _sum_with(self, text: bytes) -> Record:
        data, known = self._store.runs.read_bytes(self._digest), self._memory.latest
        if data != known.data or not text.startswith(known.text):
            known = _Reading(data, b"", self._store.runs.parse(self._digest, data) or _BLANK)
        record = reduce(_caught_up, self._journal.changes(text[len(known.text) :]), known.record)
        self._memory.latest = _Reading(data, text, record)
        return record

    def change(self, change: Record) -> None:
        with suppress(CacheError):
            added = self._journal.add(change) if self._is_frequent else None
            if added is None:
                self._rewrite(change)
                return
            if not added.start:
                # A name is listed by its record, so a journal must not be alone.
                is_due = self._sum_with(added.line)["name"] is None
            else:
                data, text, record = self._memory.latest
                if added.start == len(text):
                    self._memory.latest = _Reading(data, text + added.line, _caught_up(record, change))
                is_due = added.start > FULL_BYTES
            if is_due:
                self._rewrite()

    def _rewrite(self, *changes: Record) -> None:
        """Move the journal into the record, and then some changes."""
        record = self.record if self._store.files.remote else self._sum_with(self._journal.take())  # spares a request
        self.record = reduce(_changed, changes, record) | {"name": self._name}
        self._store.runs.write(self._digest, self.record)
        self._memory.latest = _Reading()


def read(store: Store, digest: str) -> Record | None:
    """A record, with the changes in its journal."""
    record, journal = store.runs.read(digest), Journal(store, "runs", digest)
    return record and reduce(_caught_up, journal.changes(journal.read()), record)


def _caught_up(record: Record, change: Record) -> Record:
    """With a change from the journal. Release 0.1.0 knows none, and may have put a later run in the record."""
    changed = _changed(record, change)
    for name in ("last", "last_miss"):
        if record[name] and record[name]["time"] > change["run"]["time"]:
            changed[name] = record[name]
    return changed


def _changed(record: Record, change: Record) -> Record:
    run, changed = change["run"], record.copy()
    key, recent = run["key"], record["recent"]
    changed["last"] = run
    stage = record.get("stage")
    if not stage or stage["script"] != run.get("script"):
        changed["stage"] = stage = _new_stage(record, run)
    if "earlier_key" in change:
        changed["last_miss"] = miss = run | {"earlier_key": change["earlier_key"], "origin": change.get("origin")}
        # In a loop of calls, only the first miss after an edit can name it.
        if miss["origin"] == "step" or not stage["miss"] or stage["miss"]["origin"] == "input":
            changed["stage"] = stage | {"miss": miss}
    if "about" in change:
        recent = dict(recent or change.get("inherited", {}))
        recent.pop(key, None)
        recent[key] = change["about"]
        changed["recent"] = recent = dict(list(recent.items())[-RECENT:])
    if "outcome" in change and key in recent:
        changed["recent"] = recent | {key: recent[key] | change["outcome"]}
    if "totals" in change:
        changed["totals"] = totals = record["totals"].copy()
        for name, count in change["totals"].items():
            totals[name] = totals.get(name, 0) + count
        totals["seconds"] = totals.get("seconds", 0) + run.get("seconds", 0)
    return changed


def _new_stage(record: Record, run: Record) -> Record:
    """Its counts are what the totals gain from now on."""
    return {
        "script": run.get("script"),
        "started": run["time"] - run.get("seconds", 0),
        "ran_before": record["last"] and record["last"]["time"],
        "totals_before": record["totals"],
        "miss": None,
    }
