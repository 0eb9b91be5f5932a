"""What one map or filter did."""

from typing import NamedTuple

from oncemap._wording import counted


class Failure(NamedTuple):
    """An input row that was left out, and why."""

    row: int
    error: BaseException


class Run(NamedTuple):
    """Rows are counted in the input: ``rows == rows_computed + rows_reused + rows_failed``."""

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

    def __str__(self) -> str:
        return f"{self.name}: {self._outcome()}"

    def _outcome(self) -> str:
        counts = f"{counted(self.rows, 'row')}, {self.rows_computed:,} computed, {self.rows_reused:,} reused"
        failed = f", {self.rows_failed:,} failed" if self.errors else ""
        return f"{counts}{failed}, {self.seconds:.1f} s"
