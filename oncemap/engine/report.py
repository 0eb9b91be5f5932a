"""What a run tells the user, on stderr: a bar for long work, why it recomputes, and one line at the end."""

import sys
import threading
import time
import warnings
from contextlib import suppress
from typing import Any

from oncemap._wording import escaped

_BAR_AFTER = 0.5


def _has_screen() -> bool:
    notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    return notebook or bool(sys.stderr and sys.stderr.isatty())


def _bar(**options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets it says so, and draws with text
        from tqdm.auto import tqdm

    # tqdm's own lock would settle the process's start method, and its monitor is a thread that never ends.
    return type("Bar", (tqdm,), {"_lock": threading.RLock(), "monitor_interval": 0})(**options)


class Report:
    def __init__(self, label: str, shown: bool = True) -> None:
        self._started = time.monotonic()
        self.label, self._shown = label, shown
        self._bar: Any = None
        self._drawn = shown and _has_screen()
        self._total = self._done = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def say(self, text: str) -> None:
        if self._shown and sys.stderr:
            with suppress(OSError):
                print(escaped(f"{self.label}: {text}"), file=sys.stderr, flush=True)

    def expect(self, rows: int) -> None:
        """Start the bar afresh, for this many rows to compute."""
        self.close()
        self._total, self._done = rows, 0

    def advance(self, rows: int) -> None:
        self._done += rows
        if self._bar is not None:
            self._bar.update(rows)
        elif self._drawn and self._done < self._total and self.seconds > _BAR_AFTER:
            self._bar = _bar(desc=self.label, total=self._total, initial=self._done, unit=" rows", leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._total = None, 0
