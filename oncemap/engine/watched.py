"""A step that runs the user's code as a whole, under one watch."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from oncemap._errors import OncemapError, warn
from oncemap._lazy import lazy
from oncemap.cache import Home, Manifest, Record, Ref, acceptances, entries
from oncemap.engine.checked import CheckedStep
from oncemap.engine.drift import Drift, advice_to_ignore, drift_since
from oncemap.engine.offers import Work
from oncemap.engine.outside.checker import Checker
from oncemap.engine.outside.draws import GLOBAL
from oncemap.engine.report import Report
from oncemap.engine.step import stale_error
from oncemap.fingerprint import Change, Key, Recipe, key, recipe_key
from oncemap.inputs.input import UNKNOWN, Input
from oncemap.inputs.watch import listeners

if TYPE_CHECKING:
    from oncemap.inputs.watch.session import Running


class WatchedStep(CheckedStep):
    seconds = 0.0  # what the work took, now or when it was stored
    warns_of_needless_ignore = True

    def __init__(self, home: Home, name: str, report: Report | None = None) -> None:
        super().__init__(home, name, report)
        self._outer = listeners.enclosing()
        self.drawn_by_others: set[str] = set()  # generators that moved between the step's turns, and never in them

    @abstractmethod
    def recipe(self) -> Recipe: ...

    def take_key(self) -> None:
        recipe = self.recipe()
        self.key = recipe_key(recipe, warn=self.warns_of_needless_ignore)
        self.entry = self._entry_of(self.key)
        self.checker = Checker(self.key, recipe, self.store)
        self._keys = [self.key]

    def _entry_of(self, key: Key | str) -> str:
        return entries.of_key(self.kind, str(key))

    def recall(self) -> bool:
        if super().recall():
            return True
        self.has_carried = any(self.recall_from(self._entry_of(each.key), each.inputs) for each in self._accepted)
        return self.has_carried

    @lazy
    def _accepted(self) -> list[acceptances.Earlier]:
        return list(acceptances.earlier_keys(self.store, str(self.key)))

    def work_under(self, earlier: Key, run: Record) -> Work:
        """A call with other arguments is another call."""
        record = entries.newest(self.store, self._entry_of(earlier))[1]
        if record is None or any(change.is_in_argument for change in earlier.diff(self.key)):
            return 0, 0.0
        return 1, record.get("seconds", 0.0)

    def work_seconds(self) -> float:
        return self.seconds

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Keep the watch open for the block. Within it, ``running`` marks the parts that are this step's work."""
        from oncemap.engine.outside.watcher import Watcher

        self._watcher = Watcher(self.checker, self.store.files.folder)
        with self._watcher.opened(by_call=False) as self.watch:
            yield

    def running(self) -> "Running":
        from oncemap.inputs.watch.session import Running

        return Running(self.watch, self._outer, keeper=self.stamps)

    def add_known(self, inputs: Iterable[Input]) -> None:
        """Count the inputs of work that was done for the step."""
        from oncemap.inputs.watch.uses import pass_on

        pass_on(inputs, (listeners.for_all_calls(self.watch),))

    def check_drift(self) -> bool:
        trail = self.watch.trail
        with listeners.reporting_to(()):
            try:
                drift = self.drift()
            except OncemapError as error:
                warn(f"{self.name} is not cached, since it has no key once it has run: {error}")
                return False
            finally:
                self._take_inputs()
        self.pass_on(only_to_enclosing=True)
        doubts = (seen.note for seen in self.inputs if seen.state == UNKNOWN and not self.checker.is_ignored(seen))
        problem = next(doubts, None)
        if drift and not problem:
            if drift.state:
                warn(
                    f"{self.name} is not cached, since it changed its arguments or its own state, which a hit would"
                    f" not do: {drift.state[0]}.\n  {_remedy(drift.state)}"
                )
                return False
            # A key counts a file that the code may read, even one that it always writes first. Then both keys hold.
            if all(now.aspect != "tree" and trail.knows(now.path) for now in _changed_files(drift)):
                self._keys.append(drift.key)
            else:
                problem = f"{drift} while it ran"
        if problem:
            self.report.say(f"the result is not kept, since {problem}")
        return not problem

    def drift(self) -> Drift | None:
        recipe, reach = self.recipe(), self.key._reach
        if not reach.inputs and not reach.fills and reach.constants.still_hold(recipe):
            return None
        return drift_since(self.key, recipe, self.checker.draws.captured_starts, self.checker.slots)

    def _take_inputs(self) -> None:
        news, draws = self._watcher.news(self.watch), self.checker.draws
        drawn = news.drawn - self.drawn_by_others - (set(GLOBAL) - news.self_seeded if news.uses_network else set())
        in_order = draws.in_order(drawn, exempt=news.self_seeded)
        unseeded = draws.unseeded(drawn - news.self_seeded)
        self.inputs = [
            *self.checker.slots.inherited,
            *news.shared,
            *unseeded,
            *draws.ends(in_order, drawn & news.self_seeded),
        ]

    def remember_result(self, manifest: Manifest | None, refs: list[Ref], **detail: Any) -> None:
        for each in dict.fromkeys(self._keys):
            entry = self.entry if each is self.key else self._entry_of(each)
            self.remember_with_inputs(entry, manifest, refs, key=str(each), seconds=self.seconds, **detail)

    def counts(self) -> dict[str, float]:
        return {"calls": 1} if self.reason else {"calls_saved": 1, "seconds_saved": self.seconds}


def _changed_files(drift: Drift) -> list[Input]:
    """What is declared, or is a whole folder, is taken to be read unseen. A new folder alone is no change."""
    return [now for _, now in drift.files if now.aspect != "kind" or now.state != "folder"]


def _remedy(changes: Iterable[Change]) -> str:
    if advice := advice_to_ignore(changes):
        return f"Work on a copy, or, if that cannot change the result:  {advice}"
    return "Make it work on a copy of that, as in:  df = df.copy()"


def require_same(name: str, stored: object, fresh: object) -> None:
    if changes := key(stored).diff(key(fresh)):
        raise stale_error(name, f": {changes[0]}")
