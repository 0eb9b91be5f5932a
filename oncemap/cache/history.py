"""What each function did lately, so that a miss can say why. Nothing here can change a result, or fail a run."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap.cache.store.store import Record, Store
from oncemap.fingerprint import RULES, Key

_RECENT = 8
_SHOWN = 3


class Reason(NamedTuple):
    """Why something has to be computed."""

    text: str
    is_news: bool = True  # or else the user can be trusted to know it already
    earlier_key: str | None = None  # if the key changed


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
        recent = filter(None, (stored_key(self._store, digest) for digest in reversed(self._record["recent"])))
        differences = {}
        for key in recent:
            differences[key] = key.diff(self._key)
            if len(differences[key]) == 1:  # none can be nearer
                break
        if not differences:
            return Reason("this is its first run", is_news=False)
        nearest, changes = min(differences.items(), key=lambda item: len(item[1]))
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        if self._record["recent"][str(nearest)].get("rules") != RULES:
            more += " (oncemap's rules for keys have changed since that run, which may be the cause)"
        return Reason("; ".join(map(str, changes[:_SHOWN])) + more, earlier_key=str(nearest))

    def begin(self, reason: Reason, about: Record) -> None:
        """Note that calls are about to be made."""
        key = str(self._key)
        others = [item for item in self._record["recent"].items() if item[0] != key]
        self._record["recent"] = dict(others[1 - _RECENT :]) | {key: about | {"rules": RULES}}
        with suppress(CacheError):
            if self._store.keys.read(key) is None:
                self._store.keys.write(key, {"name": self._record["name"], "tree": self._key.to_json()})
        self._write(reason, finished=False)

    def end(self, reason: Reason | None, kept: bool, counts: Mapping[str, float], **about: Any) -> None:
        """Note a finished run, and add its counts to the totals. Two runs at once may lose a count."""
        totals = self._record["totals"]
        for name, count in {"runs": 1, "hits": int(reason is None), **counts}.items():
            totals[name] = totals.get(name, 0) + count
        if self.known is not None:
            self.known["finished"] = kept
        self._write(reason, finished=True, **counts, **about)

    def _write(self, reason: Reason | None, **run: Any) -> None:
        self._record["last"] = {"time": time.time(), "key": str(self._key), "reason": reason and reason.text, **run}
        if reason:
            self._record["last_miss"] = self._record["last"] | {"earlier_key": reason.earlier_key}
        with suppress(CacheError):
            self._store.runs.write(self._name, self._record)
