"""The content of the files that ``file_columns`` name."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from oncemap._errors import InputError
from oncemap.engine.call.job import Job
from oncemap.inputs.finding import place_of
from oncemap.inputs.names import public, reason
from oncemap.inputs.place import MISSING
from oncemap.table import Positions, family, to_rows

Digests = np.ndarray[Any, np.dtype[np.uint64]]
_NO_FILE = "missing"  # the function decides what that means, and is called again once the file is there


def file_digests(job: Job, rows: Positions, first: bool = False) -> Digests:
    """For each row, the digest of its files, as two words. The first time, it warns if none of them is there."""
    manifest, digests = job.input.only(job.options["file_columns"]), bytearray()
    present, absent = False, ""
    for start in range(0, len(rows), manifest.block):
        table = manifest.gather(block := rows[start : start + manifest.block])
        columns = {name: [cell for chunk in table[name].chunks for cell in _paths(chunk)] for name in manifest.columns}
        for number, row in zip(job.row_numbers(block), to_rows(columns, len(block)), strict=True):
            found = [one for name, cell in row.items() for one in _digests(cell, f"{job.name}: row {number}, {name!r}")]
            digests += xxh3_128_digest(" ".join(found).encode())
            present = present or any(one != _NO_FILE for one in found)
            absent = absent or (f"{row}" if found else "")
    if first and absent and not present:
        job.warn(
            f"{job.name}: no path in file_columns names a file from {os.getcwd()}, starting with {absent}. If the"
            " function finds them elsewhere, their content is not in its key: put the whole paths in the column."
        )
    return np.frombuffer(digests, "<u8").reshape(-1, 2)


def _paths(array: pa.Array) -> list[Any]:
    """The cells. An image or a sound gives its path, or None if it holds its own bytes, which are not read."""
    if family(array.type) == "list":
        cells = iter(_paths(array.flatten()))
        return [list(islice(cells, len(cell) if cell.is_valid else 0)) for cell in array]
    if family(array.type) == "struct" and "path" in array.type.names:
        parts = dict(zip(array.type.names, array.flatten(), strict=True))
        held = parts.get("bytes", pa.nulls(len(array))).is_valid().to_pylist()
        return [None if own else path for path, own in zip(parts["path"].to_pylist(), held, strict=True)]
    return list(array.to_pylist())


def _digests(cell: object, place: str) -> Iterator[str]:
    if isinstance(cell, list):
        for part in cell:
            yield from _digests(part, place)
    elif isinstance(cell, str) and cell:
        try:
            yield place_of(cell).digest()
        except MISSING:
            yield _NO_FILE
        except OSError as error:
            raise InputError(f"{place} names {public(cell)}, which cannot be read: {reason(error)}.") from error
    elif cell is not None and cell != "":
        raise InputError(f"{place} is in file_columns, but holds {type(cell).__name__} values rather than paths.")
