"""What a step or a snapshot tells the user and the history: why it runs, and what came of it."""

import time

from oncemap.adapters.memo.results import DAMAGED, Results
from oncemap.cache.history import FIRST_RUN, History
from oncemap.cache.mapping.report import Report

_UNFINISHED = "its last run did not finish, or was not kept"


class Account:
    def __init__(self, results: Results) -> None:
        self._results, self._started = results, time.monotonic()
        self.say = Report(results.name, shown=True).say
        self.reason: str | None = None  # what is wrong with the stored result, if there is one

    def _history(self) -> History:
        return History(self._results.store, self._results.name, self._results.key)

    def hit(self, seconds: float, **counts: int) -> None:
        self._end(None, {"calls_saved": 1, "seconds_saved": seconds, **counts})

    def begin(self) -> None:
        history = self._history()
        if self.reason is None and history.known is not None:
            self.reason = DAMAGED if history.known.get("finished") else _UNFINISHED
        self.reason = self.reason or history.key_change()
        if self.reason not in (FIRST_RUN, _UNFINISHED) and not self.reason.startswith("ONCEMAP_MODE"):
            self.say(f"recomputing, since {self.reason}")
        history.begin(self.reason)

    def computed(self, **counts: int) -> None:
        rows = f"{counts['rows_computed'] + counts['rows_reused']:,} items stored" if counts else "computed"
        self.say(f"{rows}, {self._end(self.reason, {'calls': 1, **counts}):.1f} s")

    def _end(self, reason: str | None, counts: dict[str, float]) -> float:
        seconds = time.monotonic() - self._started
        self._history().end(reason, counts, entry=self._results.entry, seconds=seconds)
        return seconds
