"""Starting calls no faster than a rate, over all of a run's workers."""

import math
import threading
import time


class Pace:
    """Threads take turns from one clock. Processes cannot, so each keeps to its own share of the turns."""

    def __init__(self, interval: float, lanes: int = 0) -> None:
        self._interval = interval
        self.lanes = lanes  # how many, if they are in other processes
        self._lock, self._next = threading.Lock(), 0.0

    def __reduce__(self) -> tuple[object, ...]:
        return Pace, (self._interval, self.lanes)

    def shared_out(self, lanes: int) -> "Pace":
        return Pace(self._interval, lanes)

    def take_turn(self, rank: int) -> float:
        """The seconds until a lane may start a call."""
        if self.lanes:
            now = time.time() / self._interval
            turn = rank + self.lanes * (math.floor((now - rank) / self.lanes) + 1)
            return (turn - now) * self._interval
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next)
            self._next = start + self._interval
        return start - now
