"""What each function did lately, so that a miss can say why. Nothing here can change a result, or fail a run."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap._lazy import lazy
from oncemap.cache.store.store import Record, Store
from oncemap.fingerprint import RULES, Key

_RECENT = 8
_SHOWN = 3
_MOVED_LINES = 100


class Reason(NamedTuple):
    """Why something has to be computed."""

    text: str
    is_news: bool = True  # or else the user can be trusted to know it already
    earlier_key: str | None = None  # if the key changed
    offer: str = ""  # a way to keep the earlier work


def stored_key(store: Store, digest: str | None) -> Key | None:
    record = store.keys.read(digest) if digest else None
    return None if record is None else Key.from_json(record["tree"])


class History:
    """One record for each name: its recent keys, its last run, and running totals."""

    def __init__(self, store: Store, name: str, key: Key) -> None:
        self._store, self._key, self._name = store, key, digest_of(name)
        self._record: Record = {"name": name, "recent": {}, "totals": {}, "last": None, "last_miss": None}
        with suppress(CacheError):
            self._record = store.runs.read(self._name) or self._record

    @property
    def known(self) -> Record | None:
        """What ``begin`` noted when this very key last computed."""
        return self._record["recent"].get(str(self._key))  # type: ignore[no-any-return]

    def reason(self) -> Reason:
        """Why there is no result: it was lost or never kept, or the key differs from the nearest recent one."""
        if self.known is not None and self.known.get("finished"):
            return Reason("its stored result was removed or damaged")
        if self.known is not None:
            return Reason("an earlier run was left unfinished or failed, or was not kept")
        recent = filter(None, (stored_key(self._store, digest) for digest in reversed(self._others)))
        differences = {}
        for key in recent:
            differences[key] = key.diff(self._key)
            if len(differences[key]) == 1:  # none can be nearer
                break
        if not differences:
            return Reason("this is its first run", is_news=False)
        nearest, changes = min(differences.items(), key=lambda item: len(item[1]))
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        if self._others[str(nearest)].get("rules") != RULES:
            more += " (oncemap's rules for keys have changed since that run, which may be the cause)"
        return Reason("; ".join(map(str, changes[:_SHOWN])) + more, earlier_key=str(nearest))

    @lazy
    def _others(self) -> dict[str, Record]:
        """What was noted of the other recent keys, the latest last."""
        recent = self._record["recent"] or self._before_moving()
        return {digest: run for digest, run in recent.items() if digest != str(self._key)}

    def _before_moving(self) -> dict[str, Record]:
        """A lambda is named by its line, which any edit above it changes."""
        file, _, line = self._record["name"].rpartition(":")
        if not file.startswith("lambda@") or not line.isdigit():
            return {}
        found: dict[str, Record] = {}
        with suppress(CacheError):
            names = set(self._store.runs.digests())
            lines = range(max(1, int(line) - _MOVED_LINES), int(line) + _MOVED_LINES) if names else ()
            for name in (name for number in lines if (name := digest_of(f"{file}:{number}")) in names):
                recent = (self._store.runs.read(name) or {}).get("recent", {})
                latest = stored_key(self._store, next(reversed(recent), None))
                if latest and latest._outline() == self._key._outline():
                    found |= recent
        return found

    def earlier(self, wanted: Callable[[Record], bool]) -> Iterator[tuple[Key, Record]]:
        """Some of the other recent keys, the nearest first. There are none once this key has finished a run."""
        runs = {} if self.known and self.known.get("finished") else self._others
        keys = filter(None, (stored_key(self._store, digest) for digest in reversed(runs) if wanted(runs[digest])))
        return ((key, runs[str(key)]) for key in sorted(keys, key=lambda key: len(key.diff(self._key))))

    def store_key(self) -> None:
        with suppress(CacheError):
            if self._store.keys.read(str(self._key)) is None:
                self._store.keys.write(str(self._key), {"name": self._record["name"], "tree": self._key.to_json()})

    def note(self, about: Record) -> None:
        """Make this key the most recent, so that the next miss is explained by it."""
        others = list(self._others.items())[1 - _RECENT :]
        self._record["recent"] = dict(others) | {str(self._key): about | {"rules": RULES}}
        self.store_key()

    def begin(self, reason: Reason, about: Record) -> None:
        """Note that calls are about to be made."""
        self.note(about)
        self._write(reason, finished=False)

    def end(self, reason: Reason | None, kept: bool, counts: Mapping[str, float], work: float, **about: Any) -> None:
        """Note a finished run, and add its counts to the totals. Two runs at once may lose a count.

        ``work`` is the seconds that all of its calls took, now or earlier.
        """
        totals = self._record["totals"]
        for name, count in {"runs": 1, "hits": int(reason is None), **counts}.items():
            totals[name] = totals.get(name, 0) + count
        if self.known is not None:
            self.known.update(finished=kept, work=work)
        self._write(reason, finished=True, **counts, **about)

    def _write(self, reason: Reason | None, **run: Any) -> None:
        self._record["last"] = {"time": time.time(), "key": str(self._key), "reason": reason and reason.text, **run}
        if reason:
            self._record["last_miss"] = self._record["last"] | {"earlier_key": reason.earlier_key}
        with suppress(CacheError):
            self._store.runs.write(self._name, self._record)
