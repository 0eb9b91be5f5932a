"""Who draws from a generator, while a source and its consumer take turns."""

import time

from oncemap.engine.outside.draws import Draws

_FIRST_TURNS, _LOOKING_SHARE = 32, 0.01


class Turns:
    """Comparing states costs more than an item may, so later turns are sampled."""

    def __init__(self, draws: Draws) -> None:
        self._draws, self._states = draws, draws.states()
        self._turns, self._is_looking, self._looking_seconds, self._began = 0, True, 0.0, time.monotonic()
        self.by_source: set[str] = set()
        self.by_consumer: set[str] = set()

    def source_gave(self) -> None:
        was_looking = self._is_looking
        if was_looking:
            self.by_source |= self._moved()
        self._turns += 1
        affordable = _LOOKING_SHARE * (time.monotonic() - self._began)
        self._is_looking = self._turns < _FIRST_TURNS or self._looking_seconds < affordable
        if self._is_looking and not was_looking:
            self._moved()

    def consumer_asked(self) -> None:
        if self._is_looking:
            self.by_consumer |= self._moved()

    def _moved(self) -> set[str]:
        started = time.monotonic()
        before, self._states = self._states, self._draws.states()
        self._looking_seconds += time.monotonic() - started
        return {name for name, state in self._states.items() if state != before[name]}
