"""Which lanes a map gets."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from oncemap._extras import require
from oncemap.engine.call.job import Job
from oncemap.engine.interrupts import Interrupts
from oncemap.engine.options import Workers
from oncemap.engine.workers.crew import Crew
from oncemap.engine.workers.lane import Lane
from oncemap.engine.workers.local import InlineLane, ThreadLane
from oncemap.inputs.watch.watch import Watch


@contextmanager
def open_lanes(
    job: Job, watch: Watch, invocations: int, interrupts: Interrupts, alone: bool, crew: Crew | None = None
) -> Iterator[list[Lane]]:
    """No more lanes than invocations. With ``alone``, one lane in this process, whatever ``workers`` says.

    Those in other processes are the ``crew``'s, if there is one. They stay open, and may yet be needed for any number.
    """

    def start(stack: ExitStack, most: int) -> list[Lane]:
        lanes: list[Lane] = []
        stack.callback(_close, lanes)
        lanes.extend([InlineLane(job, watch, interrupts)] if is_inline else _lanes(job, watch, most, stack))
        return lanes

    is_inline = alone or job.workers is None
    has_threads = isinstance(job.workers, ThreadPoolExecutor) or getattr(job.workers, "kind", None) == "thread"
    if crew and not is_inline and not has_threads:
        yield crew.lanes(job, partial(start, most=sys.maxsize))
        return
    with ExitStack() as stack:
        yield start(stack, invocations)


def _close(lanes: list[Lane]) -> None:
    """All at once, since a process takes a while to end."""
    is_exiting = not threading.main_thread().is_alive()  # no thread can be started then
    if is_exiting or all(lane.shares_state for lane in lanes):
        for lane in lanes:
            lane.close()
    else:
        with ThreadPoolExecutor(len(lanes)) as pool:
            list(pool.map(lambda lane: lane.close(), lanes))


def _lanes(job: Job, watch: Watch, most: int, stack: ExitStack) -> Iterator[Lane]:
    workers = job.workers
    if isinstance(workers, ThreadPoolExecutor):
        return (ThreadLane(job, watch, Workers(1), rank, workers) for rank in range(min(most, workers._max_workers)))
    if not isinstance(workers, Workers):
        from oncemap.engine.workers.foreign import foreign_lanes

        return foreign_lanes(job, workers, most, stack)
    if workers.kind == "thread":
        return (ThreadLane(job, watch, workers, rank) for rank in range(min(most, workers.count)))
    if workers.kind == "ray":
        require("ray", 'Workers(kind="ray")')
        from oncemap.engine.workers.ray.lanes import ray_lanes

        return ray_lanes(job, workers, most, stack)
    from oncemap.engine.workers.processes import process_lanes

    return process_lanes(job, workers, most)
