"""What a run tells the user, on stderr: a bar for long work, why it recomputes, and one line at the end."""

import sys
import time
import warnings
from contextlib import suppress
from typing import Any

_BAR_AFTER = 0.5


class Report:
    def __init__(self, label: str, shown: bool) -> None:
        self.started = time.monotonic()
        self._label, self._shown = label, shown
        self._bar: Any = None
        self._total = self._done = 0

    def say(self, text: str) -> None:
        if self._shown and sys.stderr:
            with suppress(OSError):
                print(f"{self._label}: {text}", file=sys.stderr, flush=True)

    def expect(self, rows: int) -> None:
        """Start the bar afresh, for this many rows to compute."""
        self.close()
        self._total, self._done = rows, 0

    def advance(self, rows: int) -> None:
        self._done += rows
        if self._bar is not None:
            self._bar.update(rows)
        elif self._shown and self._done < self._total and time.monotonic() - self.started > _BAR_AFTER:
            with warnings.catch_warnings(action="ignore"):  # without ipywidgets it says so, and draws with text
                from tqdm.auto import tqdm

            hidden = "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty())
            self._bar = tqdm(
                desc=self._label, total=self._total, initial=self._done, unit=" rows", leave=False, disable=hidden
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._total = None, 0
