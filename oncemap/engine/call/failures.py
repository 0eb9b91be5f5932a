"""Calls that failed, and the words for them."""

from collections.abc import Sequence
from typing import NamedTuple

from oncemap._errors import TransformError
from oncemap.engine.call.job import Job
from oncemap.table.arrays import Positions
from oncemap.table.types import Mismatch


class Failed(NamedTuple):
    """``error`` is what the function raised, or a Mismatch whose ``row``, if it has one, counts in the input."""

    calls: Positions
    error: BaseException
    fatal: bool = False  # even under on_error="skip"


def rows_in_words(job: Job, calls: Positions | Sequence[int]) -> str:
    first, last = job.rows(int(calls[0]))[0], job.rows(int(calls[-1]))[-1]
    if first == last:
        return f"row {first}"
    return (
        f"rows {first} to {last}" if calls[-1] - calls[0] < len(calls) else f"{len(calls)} rows from {first} to {last}"
    )


def misfit(job: Job, error: Mismatch, rows: str) -> TransformError:
    column = "" if error.column is None else f", column {error.column!r}"
    place = rows if error.row is None else f"row {error.row}"
    return TransformError(f"{job.name} returned something that cannot be kept, for {place}{column}: {error}")


def as_error(job: Job, failed: Failed, kept: bool = False) -> TransformError:
    calls, error, fatal = failed
    if isinstance(error, Mismatch):
        return misfit(job, error, rows_in_words(job, calls))
    lines = [f"{job.name} raised {type(error).__name__} on {rows_in_words(job, calls)}: {error}"]
    if (
        isinstance(error, KeyError)
        and error.args
        and isinstance(error.args[0], str)
        and error.args[0] not in job.columns
    ):
        lines.append(f"If {error} is meant as a column, there is none. The columns are {list(job.columns)}.")
    if not fatal:
        remedies = 'retries= tries a call again, and on_error="skip" leaves its rows out.'
        lines.append(f"Finished calls are kept. {remedies}" if kept else remedies)
    made = TransformError("\n  ".join(lines))
    made.__cause__ = error
    return made
