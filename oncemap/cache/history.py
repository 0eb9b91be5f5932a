"""What each function did lately, so that a miss can say why. Nothing here can change a result, or fail a run."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from oncemap._digests import digest_of
from oncemap._errors import CacheError
from oncemap._lazy import lazy
from oncemap.cache import arguments, entries, runs, scripts
from oncemap.cache.store.store import Record, Store
from oncemap.fingerprint import RULES, Change, Key

_SHOWN = 3
_MOVED_LINES = 100
_QUICK_SECONDS = 0.1
_SMALL_TREE = 24  # rows. A hit reads its entry whole, and listing a cache reads every entry
_quick_keys: deque[Key] = deque(maxlen=4)  # the latest, each of which is likely to explain the next miss


class Reason(NamedTuple):
    """Why something has to be computed."""

    text: str
    is_news: bool = True  # or else the user can be trusted to know it already
    earlier_key: str | None = None  # if the key changed
    offer: str = ""  # a way to keep the earlier work
    origin: Literal["step", "input", "first run"] = "step"  # an input's change may have its own cause, further up


def stored_key(store: Store, digest: str | None) -> Key | None:
    """A key's tree is in a record of its own, or in the entry of a quick memoized call."""
    if not digest:
        return None
    record = store.keys.read(digest) or entries.newest(store, entries.of_key("memo", digest))[1]
    return Key.from_json(record["tree"]) if record and "tree" in record else None


class History:
    """What a name's record of runs says of one key, and adding to it.

    With ``is_frequent``, for memoized calls, which may come by the thousand, changes go to the record's journal.
    """

    def __init__(self, store: Store, name: str, key: Key, is_frequent: bool = False) -> None:
        self._store, self._key, self._name = store, key, name
        self._runs, self._is_frequent = runs.Runs(store, name, is_frequent), is_frequent
        self._noted: Record = {}  # for the next change

    @property
    def _record(self) -> Record:
        return self._runs.record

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
        recent = filter(None, map(self._earlier_key, self._likeliest_first()))
        differences = {}
        for key in recent:
            differences[key] = key.diff(self._key)
            if len(differences[key]) == 1:  # none can be nearer
                break
        if not differences:
            return Reason("this is its first run", is_news=False, origin="first run")
        nearest, changes = min(differences.items(), key=lambda item: len(item[1]))
        rest = [it for it in changes if not self._is_frequent or not arguments.is_new_argument(it, nearest, self._key)]
        if len(rest) == len(changes):
            return Reason(self._in_words(nearest, changes), earlier_key=str(nearest))
        return self._reason_of_other_call(nearest, changes, [it for it in rest if not arguments.may_be_picked(it)])

    def _likeliest_first(self) -> Iterable[str]:
        """The other recent keys. If some are of a call with these very arguments, only those."""
        latest_first = list(reversed(self._others))
        if not self._is_frequent:
            return latest_first
        return [one for one in latest_first if self._others[one].get("arguments") == self._arguments] or latest_first

    @lazy
    def _arguments(self) -> str:
        return arguments.digest(self._key)

    def _reason_of_other_call(self, nearest: Key, changes: list[Change], edits: list[Change]) -> Reason:
        """An edit is news only if this call may have been made before it, and since been crowded out of the record."""
        text = self._in_words(nearest, list(dict.fromkeys(edits + changes)) if edits else changes)
        is_news = bool(edits) and len(self._others) >= runs.RECENT
        return Reason(text, is_news, str(nearest), origin="step" if edits else "input")

    def _in_words(self, nearest: Key, changes: list[Change]) -> str:
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        if self._others[str(nearest)].get("rules") != RULES:
            more += " (oncemap's rules for keys have changed since that run, which may be the cause)"
        return "; ".join(map(str, changes[:_SHOWN])) + more

    def _earlier_key(self, digest: str) -> Key | None:
        return next((key for key in list(_quick_keys) if str(key) == digest), None) or stored_key(self._store, digest)

    @lazy
    def _others(self) -> dict[str, Record]:
        """What was noted of the other recent keys, the latest last."""
        recent = self._record["recent"] or self._before_moving()
        others = dict(recent)
        others.pop(str(self._key), None)
        return others

    def _before_moving(self) -> dict[str, Record]:
        """A lambda is named by its line, which any edit above it changes."""
        file, _, line = self._name.rpartition(":")
        if not file.startswith("lambda@") or not line.isdigit():
            return {}
        found: dict[str, Record] = {}
        with suppress(CacheError):
            names = set(self._store.runs.digests())
            lines = range(max(1, int(line) - _MOVED_LINES), int(line) + _MOVED_LINES) if names else ()
            for name in (name for number in lines if (name := digest_of(f"{file}:{number}")) in names):
                recent = (runs.read(self._store, name) or {}).get("recent", {})
                latest = stored_key(self._store, next(reversed(recent), None))
                if latest and latest._outline() == self._key._outline():
                    found |= recent
        return found

    def earlier(self, wanted: Callable[[Record], bool]) -> Iterator[tuple[Key, Record]]:
        """Some of the other recent keys, the nearest first. There are none once this key has finished a run."""
        others = {} if self.known and self.known.get("finished") else self._others
        keys = filter(None, (stored_key(self._store, digest) for digest in reversed(others) if wanted(others[digest])))
        return ((key, others[str(key)]) for key in sorted(keys, key=lambda key: len(key.diff(self._key))))

    def store_key(self) -> None:
        with suppress(CacheError):
            if self._store.keys.read(str(self._key)) is None:
                self._store.keys.write(str(self._key), {"name": self._name, "tree": self._key.to_json()})

    def note(self, about: Record) -> None:
        """Make this key the most recent, so that the next miss is explained by it."""
        self._note(about)
        self.store_key()

    def _note(self, about: Record) -> None:
        self._noted = {"about": about | {"rules": RULES}}
        if self._is_frequent:
            self._noted["about"]["arguments"] = self._arguments
        if not self._record["recent"]:
            self._noted["inherited"] = self._others

    def begin(self, reason: Reason, about: Record) -> bool:
        """Note that calls are about to be made, and say whether the key's tree is stored.

        If the last call was quick, the tree is left for the entry, which spares a file. Failing that, ``store_key``.
        """
        last: Record = next(reversed(self._record["recent"].values()), {})
        is_quick = self._is_frequent and last.get("finished") and last.get("work", _QUICK_SECONDS) < _QUICK_SECONDS
        if is_left := bool(is_quick) and len(self._key._rows) <= _SMALL_TREE:
            _quick_keys.appendleft(self._key._detached())
        else:
            self.store_key()
        self._note(about)
        self._write(reason, {"finished": False})
        return not is_left

    def end(self, reason: Reason | None, kept: bool, counts: Mapping[str, float], work: float, **about: Any) -> None:
        """Note a finished run, and add its counts to the totals.

        ``work`` is the seconds that all of its calls took, now or earlier.
        """
        totals = {"runs": 1, "hits": int(reason is None), **counts}
        self._write(
            reason, {"finished": True, **counts, **about}, totals=totals, outcome={"finished": kept, "work": work}
        )

    def _write(self, reason: Reason | None, run: Record, **more: Record) -> None:
        run = {"time": time.time(), "key": str(self._key), "reason": reason and reason.text, **run}
        run["script"] = scripts.current()
        miss = {"earlier_key": reason.earlier_key, "origin": reason.origin} if reason else {}
        self._runs.change({"run": run, **miss, **self._noted, **more})
        self._noted = {}
