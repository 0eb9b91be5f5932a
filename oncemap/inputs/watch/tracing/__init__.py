"""Seeing which code runs, and what each call in it is given.

starts      what is made of the start of a function; ``sites`` does the same for a call
monitoring  gives those from Python 3.12 on, at almost no cost
sampling    gives them on Python 3.11, for as long as the cost stays small
operands    the arguments of a call, which neither interface passes on; ``callees`` says whose code it calls
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from oncemap.inputs.watch.tracing.sites import call

IS_BY_THREAD = sys.version_info < (3, 12)
if sys.version_info < (3, 12):
    from oncemap.inputs.watch.tracing.sampling import enter, leave, resume, start, stop
else:
    from oncemap.inputs.watch.tracing.monitoring import enter, leave, resume, start, stop

__all__ = ["IS_BY_THREAD", "call", "enter", "leave", "resume", "start", "stop", "this_thread"]


@contextmanager
def this_thread() -> Iterator[None]:
    enter()
    try:
        yield
    finally:
        leave()
