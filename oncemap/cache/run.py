"""What one map or filter did."""

from typing import NamedTuple


def counted(number: int, noun: str = "row") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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
        failed = f", {self.rows_failed:,} failed" if self.errors else ""
        counts = f"{counted(self.rows)}, {self.rows_computed:,} computed, {self.rows_reused:,} reused{failed}"
        return f"{self.name}: {counts}, {self.seconds:.1f} s"
