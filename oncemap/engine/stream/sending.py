"""Streams in other processes, such as the spawned workers of a loader."""

import pickle
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")


class Sendable(Generic[T]):
    """A value that goes into a plain pickle as a map's function goes to its workers, lambdas and all."""

    def __init__(self, value: T) -> None:
        self.value = value

    def __reduce__(self) -> tuple[object, ...]:
        from oncemap.engine.workers.pickling import send

        remedy = "Make it inside the function that uses it, or load with num_workers=0."
        return _received, (send(self.value, {"the stream": self.value}, remedy),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _received(data: bytes) -> Sendable[Any]:
    return Sendable(pickle.loads(data))
