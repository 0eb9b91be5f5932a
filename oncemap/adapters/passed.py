"""What a map left as it was, which can then be handed back in the very form that it came in."""

from typing import NamedTuple

import numpy as np

from oncemap.cache.dataset import Dataset
from oncemap.cache.rows import Positions


class Passed(NamedTuple):
    rows: Positions  # the input row behind each row of the result
    columns: set[str]


def passed(source: Dataset, result: Dataset) -> Passed | None:
    """None if the rows of the result do not line up with those of its source."""
    failed = np.array([failure.row for failure in result.run.errors] if result.run else [], np.int64)
    if len(result) != len(source) - len(failed):
        return None
    before = source._frame.columns
    same = {
        name
        for name, (field, stored, rows) in result._frame.columns.items()
        if name in before
        and (field.type, stored) == (before[name].field.type, before[name].stored)
        and set(rows.refs) <= set(before[name].rows.refs)
    }
    return Passed(np.delete(np.arange(len(source)), failed), same)
