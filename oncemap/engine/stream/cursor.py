"""One stage of one pass over a stream."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pyarrow as pa


class Cursor(ABC):
    @abstractmethod
    def read(self, most: int | None) -> pa.Table | None:
        """The next rows, or None at the end. With ``most``, it gives no more and does no work for more.

        A table may be empty, and a later one may have wider types or more columns.
        """

    @abstractmethod
    def close(self) -> None:
        """End the pass, here and in the stages before this one. It may be asked more than once."""


@dataclass(frozen=True)
class Share:
    """Of every ``count`` rows or batches, the one at ``index``."""

    count: int = 1
    index: int = 0
