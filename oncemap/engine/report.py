"""What a run tells the user: a bar for long work, why it recomputes, one line at the end, and the ``Run``."""

import logging
import sys
import threading
import time
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from oncemap._lazy import lazy
from oncemap._wording import counted, escaped

_BAR_AFTER = 0.5


class Failure(NamedTuple):
    """An input row that was left out, and why."""

    row: int
    error: BaseException


class Run(NamedTuple):
    """Rows are counted in the input: ``rows == rows_computed + rows_reused + rows_failed + rows_pending``."""

    name: str
    key: str
    rows: int
    rows_computed: int
    rows_reused: int
    calls: int  # how often the function was called, retries included
    errors: list[Failure]
    reason: str | None  # why anything had to be computed
    seconds: float

    @property
    def rows_failed(self) -> int:
        return len(self.errors)

    @property
    def rows_pending(self) -> int:
        """Those that ``limit`` has left for a later run."""
        return self.rows - self.rows_computed - self.rows_reused - self.rows_failed

    def __str__(self) -> str:
        return f"{escaped(self.name)}: {self._outcome()}"

    def _outcome(self) -> str:
        counts = f"{counted(self.rows, 'row')}, {self.rows_computed:,} computed, {self.rows_reused:,} reused"
        failed = f", {self.rows_failed:,} failed" if self.errors else ""
        pending = f", {self.rows_pending:,} left by limit" if self.rows_pending else ""
        return f"{counts}{failed}{pending}, {self.seconds:.1f} s"


class _ByDefault(logging.Handler):
    """Writes bare lines to stderr, unless the program shows them itself or has given our logger a handler."""

    def emit(self, record: logging.LogRecord) -> None:
        above = logging.root.handlers if _log.propagate else ()
        is_taken = len(_log.handlers) > 1 or any(_shows(handler, record) for handler in above)
        if sys.stderr and not is_taken:
            with suppress(OSError):
                sys.stderr.write(f"{record.getMessage()}\n")
                sys.stderr.flush()


def _shows(handler: logging.Handler, record: logging.LogRecord) -> bool:
    return record.levelno >= handler.level and getattr(handler, "stream", handler) in (sys.stdout, sys.stderr)


_log = logging.getLogger("oncemap")
_log.addHandler(_ByDefault())
_log.setLevel(_log.level or logging.INFO)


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
        self._total = self._done = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @lazy
    def _drawn(self) -> bool:
        return self._shown and _log.isEnabledFor(logging.INFO) and _has_screen()

    def say(self, text: str) -> None:
        if self._shown and _log.isEnabledFor(logging.INFO):
            # `info` would search the stack for its caller, which costs a tiny call dearly and is always this line.
            line = escaped(f"{self.label}: {text}")
            _log.handle(_log.makeRecord(_log.name, logging.INFO, __file__, 0, line, (), None, "say"))

    def expect(self, rows: int) -> None:
        """Start the bar afresh, for this many rows to compute."""
        self.close()
        self._total, self._done = rows, 0

    def advance(self, rows: int) -> None:
        self._done += rows
        if self._bar is not None:
            self._bar.update(rows)
        elif self._done < self._total and self.seconds > _BAR_AFTER and self._drawn:
            label = escaped(self.label)
            self._bar = _bar(desc=label, total=self._total, initial=self._done, unit=" rows", leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._total = None, 0
