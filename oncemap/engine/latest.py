"""The run that ended last in each thread."""

import threading

from oncemap.engine.report import Run

_here = threading.local()


def get_last_run() -> Run | None:
    return getattr(_here, "run", None)


def set_last_run(run: Run | None) -> None:
    _here.run = run
