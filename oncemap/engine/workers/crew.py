"""Workers in other processes that stay from one round of a stream to the next."""

from collections.abc import Callable
from contextlib import ExitStack

from oncemap.engine.call.job import Job
from oncemap.engine.workers.lane import Lane


class Crew:
    def __init__(self) -> None:
        self._stack, self._lanes, self._key = ExitStack(), list[Lane](), ""

    def serves(self, job: Job) -> bool:
        """Whether the workers have this very function. They have its state as it was when they started."""
        return bool(self._lanes) and self._key == str(job.key)

    def lanes(self, job: Job, start: Callable[[ExitStack], list[Lane]]) -> list[Lane]:
        if not self.serves(job):
            self.close()
            self._lanes, self._key = start(self._stack), str(job.key)
        for lane in self._lanes:
            lane.streamed_job = job
        return self._lanes

    def close(self) -> None:
        self._lanes = []
        self._stack.close()
