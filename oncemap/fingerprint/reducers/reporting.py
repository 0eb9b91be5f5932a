"""Progress bars, loggers and locks count for nothing, unless code reads a bar's count or iterates over it."""

from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, hide, nothing


def _bar(bar: Any) -> Parts:
    return Parts({}, hide(bar, ["n", "iterable"]) | {"__iter__": lambda: bar.iterable}, typed=False)


_INERT = (
    *("filelock.BaseFileLock", "loguru.Logger", "rich.Console", "rich.Progress", "structlog.BoundLoggerBase"),
    "structlog.BoundLoggerLazyProxy",
)
REDUCERS = {"tqdm.tqdm": _bar, **dict.fromkeys(_INERT, nothing)}
