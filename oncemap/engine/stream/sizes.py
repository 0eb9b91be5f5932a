"""How far each round of a pass goes. The first is tiny, so that rows come at once and a reader who stops wastes little.

Later ones grow until a round's own cost no longer matters. All sizes are in rows of the input.
"""

import math
from typing import NamedTuple

_ROUND_SECONDS = 3.0
_OVERHEAD_SHARE = 10  # a round may take longer, if what it does beside its calls is over a tenth of that
_CALLS_A_WORKER = 8  # or workers would idle for much of each round, waiting for its last call
_LEAST_WINDOW, _MOST_WINDOW = 256, 2**18
_CAUTIOUS_ROWS, _CHEAP_SECONDS = 1024, 0.25
_EXACT_ROUNDS, _AHEAD_SHARE = 256, 16


class Plan(NamedTuple):
    least: int  # to wait for
    wanted: int  # to pull, if they come quickly
    window: int  # to look for in the cache
    budget: int  # to compute


class Sizes:
    """``step`` rows are reused as one, and an invocation takes ``at_once``. One in ``shares`` is this pass's."""

    def __init__(self, step: int, at_once: int, workers: int, shares: int) -> None:
        self._step, self._at_once, self._workers, self._shares = step, at_once, workers, shares
        self._budget, self._window = at_once * workers, _LEAST_WINDOW
        self._rounds = self._rows_in = self._rows_out = self._last_rows = 0

    def plan(self, most: int | None, known: int) -> Plan:
        """For a reader who wants at most so many rows. So many are ``known`` to have been one round before."""
        to_compute = self._budget * self._shares
        window = max(known, self._at_once * self._shares, min(_MOST_WINDOW, max(self._window, 2 * to_compute)))
        if most is not None:
            window = min(window, self._rows_for(most))
        window = self._step * math.ceil(window / self._step)
        wanted = min(window, max(to_compute, 2 * self._last_rows))
        return Plan(min(window, max(known, self._at_once)), wanted, window, self._budget)

    def _rows_for(self, most: int) -> int:
        """As few as may do. A long search, as by a filter that keeps little, looks a little ahead to save rounds."""
        rows = math.ceil(most / max(1, self._rows_out * self._shares / max(1, self._rows_in)))
        rows = self._step * math.ceil(rows / self._step) * self._shares
        return rows if self._rounds < _EXACT_ROUNDS else max(rows, self._rows_in // _AHEAD_SHARE)

    def note(self, used: int, rows_out: int, tried: int, seconds: float, calling: float) -> None:
        """Learn from a round, in which the calls took ``calling`` seconds between them."""
        self._rounds += 1
        self._rows_in += used
        self._rows_out += rows_out
        self._last_rows = used
        self._window = max(_LEAST_WINDOW, used * (2 if tried else 16))
        if not tried:
            return
        calling /= min(self._workers, math.ceil(tried / self._at_once))
        overhead = max(0.0, seconds - calling)
        fitting = tried * max(_ROUND_SECONDS, _OVERHEAD_SHARE * overhead) / max(calling, 1e-6)
        busy = _CALLS_A_WORKER * self._workers * self._at_once if self._workers > 1 else 0
        growth = 2 if tried < _CAUTIOUS_ROWS and overhead < _CHEAP_SECONDS else 8
        budget = min(max(fitting, busy), max(self._budget, growth * tried), _MOST_WINDOW)
        self._budget = self._at_once * max(1, int(budget) // self._at_once)
