"""What the scheduler asks of a worker."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from oncemap._errors import TransformError
from oncemap.cache import SHARD_BYTES
from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.call.streamed import excerpt
from oncemap.table import Positions


def submit_to(executor: Executor, name: str, function: Callable[..., Any], *args: Any) -> Future[Any]:
    try:
        return executor.submit(function, *args)
    except Exception as error:
        raise TransformError(
            f"{name}: the executor takes no more work: {error}\n  Finished calls are kept. Run again with a new one."
        ) from error


class Fate(NamedTuple):
    text: str  # such as "was killed by SIGSEGV"
    is_timeout: bool = False

    @classmethod
    def timed_out(cls, seconds: float) -> "Fate":
        return cls(f"passed its timeout of {seconds:g} s", is_timeout=True)


class Lane(ABC):
    shares_state = True  # whether it calls the very function that the user passed, rather than a copy
    unit_seconds, unit_bytes = 0.1, SHARD_BYTES // 8
    unit_calls = 1  # as many as were last found to fill a unit
    streamed_job: Job | None = None  # whose rows go with each unit

    @abstractmethod
    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        """Start on some calls, or with none just get ready. The Future fails only if the worker is lost."""

    def overdue(self) -> bool:
        """Whether the worker is to be given up on, though its Future is not done."""
        return False

    def replace(self, error: Exception | None) -> Fate:
        """Put a new worker in the place of a lost one, and say what became of that."""
        return Fate(f"failed with {error!r}")

    @abstractmethod
    def halt(self) -> None:
        """Ask for the current unit to end early, with what it has."""

    def salvage(self) -> Outcome:
        """What a halted or overdue unit had finished before the call in which it is stuck, if that can be reached."""
        return Outcome()

    def close(self) -> None:
        self.halt()


class DistantLane(Lane):
    """One in another process, where each unit becomes a shard."""

    shares_state = False
    unit_seconds, unit_bytes = 1.0, SHARD_BYTES

    def rows_for(self, calls: Positions) -> tuple[bytes, ...]:
        """Nothing, if the worker can read them from the cache."""
        return excerpt(self.streamed_job, calls) if self.streamed_job and len(calls) else ()
