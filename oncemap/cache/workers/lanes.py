"""Which lanes a map gets."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from oncemap.cache.mapping.interrupts import Interrupts
from oncemap.cache.mapping.job import Job
from oncemap.cache.options import Workers
from oncemap.cache.workers.lane import Lane
from oncemap.cache.workers.local import InlineLane, ThreadLane

_ASYNC_CALLS = 16  # how many calls of an async function overlap, unless `workers` says


@contextmanager
def open_lanes(job: Job, invocations: int, interrupts: Interrupts, alone: bool) -> Iterator[list[Lane]]:
    """No more lanes than invocations. With ``alone``, one lane in this process, whatever ``workers`` says."""
    with ExitStack() as stack:
        lanes: list[Lane] = []
        stack.callback(_close, lanes)
        lanes.extend(_lanes(job, invocations, interrupts, alone, stack))
        yield lanes


def _close(lanes: list[Lane]) -> None:
    """All at once, since a process takes a while to end."""
    if all(lane.shares_state for lane in lanes):
        for lane in lanes:
            lane.close()
    else:
        with ThreadPoolExecutor(len(lanes)) as pool:
            list(pool.map(lambda lane: lane.close(), lanes))


def _lanes(job: Job, most: int, interrupts: Interrupts, alone: bool, stack: ExitStack) -> Iterator[Lane]:
    workers: object = job.options.workers or (_ASYNC_CALLS if job.is_async else 1)
    if alone or workers == 1:
        yield InlineLane(job, interrupts)
    elif isinstance(workers, ThreadPoolExecutor):
        yield from (ThreadLane(job, Workers(1), rank, workers) for rank in range(min(most, workers._max_workers)))
    elif isinstance(workers, Executor) or hasattr(workers, "submit"):
        from oncemap.cache.workers.foreign import foreign_lanes

        yield from foreign_lanes(job, workers, most, stack)
    else:
        if not isinstance(workers, Workers):
            workers = Workers(workers, kind="thread" if job.is_async else "spawn")  # type: ignore[arg-type]
        if workers.kind == "thread":
            yield from (ThreadLane(job, workers, rank) for rank in range(min(most, workers.count)))
        else:
            from oncemap.cache.workers.processes import process_lanes

            yield from process_lanes(job, workers, most)
