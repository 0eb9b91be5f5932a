"""What a map left as it was, which can then be handed back in the very form that it came in."""

from typing import NamedTuple

import numpy as np

from oncemap.cache import Manifest
from oncemap.table import Positions


class Untouched(NamedTuple):
    rows: Positions  # the input row behind each row of the result
    columns: set[str]


def untouched(original: Manifest, result: Manifest, left_out: Positions) -> Untouched | None:
    """None if the rows of the result do not line up with those of its input."""
    if result.length != original.length - len(left_out):
        return None
    same = {
        name
        for name, (field, stored, rows) in result.columns.items()
        if (before := original.columns.get(name))
        and (field.type, stored) == (before.field.type, before.stored)
        and set(rows.refs) <= set(before.rows.refs)
    }
    return Untouched(np.delete(np.arange(original.length), left_out), same)
