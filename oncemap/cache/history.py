"""What each transform did lately, so that a miss can say why. Nothing here can change a result, or fail a run."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap.cache.store.store import Record, Store
from oncemap.fingerprint import Key

FIRST_RUN = "this is its first run"
_RECENT = 8
_SHOWN = 3


def stored_key(store: Store, digest: str) -> Key | None:
    record = store.keys.read(digest)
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
        """What ``begin`` noted when this very key last computed, and whether it finished."""
        return self._record["recent"].get(str(self._key))  # type: ignore[no-any-return]

    def key_change(self) -> str:
        """How the key differs from the nearest of the recent ones."""
        earlier = (stored_key(self._store, digest) for digest in reversed(self._record["recent"]))
        changes = min((key.diff(self._key) for key in earlier if key is not None), key=len, default=[])
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        return "; ".join(map(str, changes[:_SHOWN])) + more or FIRST_RUN

    def begin(self, reason: str, **about: Any) -> None:
        """Note that calls are about to be made."""
        recent = {digest: run for digest, run in self._record["recent"].items() if digest != str(self._key)}
        self._record["recent"] = dict(list(recent.items())[1 - _RECENT :]) | {str(self._key): about}
        self._last({"reason": reason, "finished": False})
        with suppress(CacheError):
            if self._store.keys.read(str(self._key)) is None:
                self._store.keys.write(str(self._key), {"name": self._record["name"], "tree": self._key.to_json()})
            self._store.runs.write(self._name, self._record)

    def end(self, reason: str | None, counts: Mapping[str, float], **about: Any) -> None:
        """Note a finished run, and add its counts to the totals. Two runs at once may lose a count."""
        totals = self._record["totals"]
        for name, count in {"runs": 1, "hits": int(reason is None), **counts}.items():
            totals[name] = totals.get(name, 0) + count
        if self.known is not None:
            self.known["finished"] = not counts.get("rows_failed")
        self._last({"reason": reason, "finished": True, **counts, **about})
        with suppress(CacheError):
            self._store.runs.write(self._name, self._record)

    def _last(self, run: Record) -> None:
        self._record["last"] = {"time": time.time(), "key": str(self._key), **run}
        if run["reason"]:
            self._record["last_miss"] = self._record["last"]
