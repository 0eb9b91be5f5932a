"""The one cycle of a map, a memoized call, a pass over a snapshot and the reading of files.

take the key -> find a result -> check its inputs -> hit
                              -> claim the work -> run it, watched -> check for drift -> store -> report
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from oncemap._errors import CacheError, InputError, TransformError
from oncemap.cache import Access, Claim, History, Home, Manifest, Reason, Record, Ref, Store, claim_on, entries
from oncemap.cache.claims import POLL_SECONDS
from oncemap.engine import offers
from oncemap.engine.report import Report
from oncemap.fingerprint import Key
from oncemap.inputs import stamps


class Mode(NamedTuple):
    """What an ``ONCEMAP_MODE`` allows. No other module reads the variable, or knows a mode by its name."""

    access: Access = "write"
    reuses: bool = True  # whether stored results are served
    keeps: bool = True  # whether new results are stored
    compares: bool = False  # whether a new result must equal the stored one
    reason: str = ""  # for not reusing


_MODES = {
    "on": Mode(),
    "off": Mode("none", reuses=False, keeps=False),
    "readonly": Mode("read"),
    "refresh": Mode(reuses=False),
    "verify": Mode(reuses=False, keeps=False, compares=True),
}


def current_mode() -> Mode:
    return _mode_named(os.environ.get("ONCEMAP_MODE", ""))


@cache
def _mode_named(text: str) -> Mode:
    name = text.strip().lower() or "on"
    if name not in _MODES:
        raise InputError(f"ONCEMAP_MODE is {name!r}. Set it to one of: {', '.join(_MODES)}.")
    return _MODES[name]._replace(reason=f"ONCEMAP_MODE is {name}")


def open_store(home: Home) -> Store:
    return home.open(current_mode().access)


def stop_writes() -> Mode:
    """Keep this process and its children from writing to any cache. It gives the mode that was in force."""
    before = current_mode()
    os.environ["ONCEMAP_MODE"] = "off" if before.access == "none" else "readonly"
    return before


def refuse_calls(why: str) -> None:
    """From now on, a step in this process raises rather than call the user's function."""
    Step.refusal = why


class Busy(Exception):
    """Another process has claimed the work, and this step cannot wait for it."""


class Step(ABC):
    """A subclass fills in the parts of the cycle. The work itself is the caller's block::

    with step.cycle() as missed:
        if missed:
            ...
    """

    kind: str
    key: Key | None = None  # none, if no code of the user's is involved. Such a step has no history.
    entry: str  # the name of its result
    claim: Claim
    is_recorded = True  # in the history, as a run
    is_frequent = False  # whether it may run thousands of times a second
    refusal = ""  # why no step may make a call

    def __init__(self, home: Home, name: str, report: Report | None = None) -> None:
        self.name, self.report, self.mode = name, report or Report(name), current_mode()
        self.home = home
        self.store = store = home.open(self.mode.access)
        self.reason: Reason | None = None  # why it has to compute
        self.about: Record = {}  # for the history of this key, so that its next miss can be explained
        self.has_carried = False  # whether it has taken over the work of another key
        self.stamps = stamps.Keeper(lambda: store.stamps)
        self._awaiting_tree: History | None = None  # if it has left the key's tree for the entry

    @contextmanager
    def cycle(self) -> Iterator[bool]:
        """Gives whether the block has to do the work. If it raises, no result is stored."""
        with stamps.kept_by(self.stamps):
            self.take_key()
            hit = self.mode.reuses and self.recall()
        self.stamps.save()
        if not hit:
            self.claim = self.claim_for(self.prepare())
            try:
                self.take_claim()
                # Another process may have finished the work in the meantime.
                hit = self.mode.reuses and self.recall()
                if not hit:
                    self._begin()
                    yield True
                    self._end()
            finally:
                self.claim.release()
                if self._awaiting_tree:
                    self._awaiting_tree.store_key()
        if hit:
            self.reason = None
            self._record(kept=True)
            yield False

    def _begin(self) -> None:
        if not self.mode.reuses:
            self.reason = Reason(self.mode.reason, is_news=False)
        if self.key is not None:
            history = History(self.store, self.name, self.key, self.is_frequent)
            self.reason = self.plan(history)
            if self.reason and self.refusal:
                raise TransformError(f"{self.name} has calls to make, but {self.refusal}")
            if self.reason and self.reason.is_news:
                self.report.say(f"recomputing, since {self.reason.text}")
            if self.reason and self.reason.offer:
                self.report.say(self.reason.offer)
            if self.reason and not history.begin(self.reason, self.about):
                self._awaiting_tree = history

    def _end(self) -> None:
        with stamps.kept_by(self.stamps):
            still_holds = self.check_drift()
        if still_holds and self.mode.compares:
            self.compare()
        kept = still_holds and self.mode.keeps and self.keep()
        self.stamps.save()
        self._record(kept)
        if self.mode.access == "write":
            self.home.trim()

    def _record(self, kept: bool) -> None:
        if self.key is not None and self.is_recorded:
            history = History(self.store, self.name, self.key, self.is_frequent)
            if self.has_carried and history.known is None:
                history.note(self.about)
            history.end(
                self.reason, kept, self.counts(), self.work_seconds(), entry=self.entry, seconds=self.report.seconds
            )

    def take_key(self) -> None:
        """Set ``entry``, and ``key`` if there is one, unless they are known already."""
        return None

    @abstractmethod
    def recall(self) -> bool:
        """Take the stored result, if there is one and its inputs are unchanged. If not, ``reason`` may say why."""

    def prepare(self) -> str:
        """Get ready for a miss, and name the work. Steps with one name do each other's."""
        return self.entry

    def claim_for(self, work: str) -> Claim:
        return claim_on(self.store, work)

    def take_claim(self) -> None:
        if not self.claim.take():
            self.report.say("waiting for another process or thread that is doing the same work")
            self.wait_for_claim()

    def wait_for_claim(self) -> None:
        while not self.claim.take():
            time.sleep(POLL_SECONDS)

    def plan(self, history: History) -> Reason | None:
        """Why the function has to be called, if it has."""
        return self.with_offer(self.reason or history.reason(), history)

    def with_offer(self, reason: Reason, history: History) -> Reason:
        if self.key is None or not self.mode.reuses or self.mode.access != "write":
            return reason
        return reason._replace(offer=offers.offer(self.home, history, self.key, self.work_under))

    def work_under(self, earlier: Key, run: Record) -> offers.Work:
        """What this step would be spared, if an earlier key were accepted. ``run`` is what the history has of it."""
        return 0, 0.0

    def work_seconds(self) -> float:
        """What the calls behind its result took, now or earlier."""
        return 0.0

    def check_drift(self) -> bool:
        """Whether the key and the inputs still describe the work. If not, it says why."""
        return True

    def compare(self) -> None:
        """Raise ``stale_error`` if the new result is not the stored one."""
        return None

    @abstractmethod
    def keep(self) -> bool:
        """Store the result through ``remember``, and say whether that could be done."""

    def remember(self, entry: str, manifest: Manifest | None, refs: list[Ref], **detail: Any) -> None:
        if self._awaiting_tree and self.key is not None and detail.get("key") == str(self.key):
            detail["tree"] = self.key.to_json()
        entries.remember(self.store, entry, self.kind, self.name, manifest, refs, stamps=self.stamps.names, **detail)
        if "tree" in detail:
            self._awaiting_tree = None

    def counts(self) -> dict[str, float]:
        """What this run adds to the cache's statistics."""
        return {}


def is_off() -> bool:
    """Whether a step that needs no store for its result can just be run."""
    return current_mode().access == "none"


def stale_error(name: str, difference: str, refresh: str = "ONCEMAP_MODE=refresh") -> CacheError:
    return CacheError(
        f"{name} no longer gives its stored result{difference}.\n"
        "  It is random, or depends on something that its key does not see. Declare that with depends_on= or"
        f" version=, or replace the stored result with {refresh}."
    )
