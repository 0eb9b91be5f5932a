"""The content of the files that ``file_columns`` name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from oncemap._errors import InputError
from oncemap.cache.mapping.job import Job
from oncemap.cache.rows import Positions
from oncemap.fingerprint import file_digest


def file_digests(job: Job, rows: Positions) -> np.ndarray[Any, np.dtype[np.uint64]]:
    """For each row, the digest of its files, as two words."""
    frame, digests = job.input.only(job.options.file_columns), bytearray()
    for start in range(0, len(rows), frame.block):
        block = rows[start : start + frame.block]
        for number, row in zip(block, frame.gather(block).to_pylist(), strict=True):
            found = [one for name, cell in row.items() for one in _digests(cell, f"{job.name}: row {number}, {name!r}")]
            digests += xxh3_128_digest(" ".join(found).encode())
    return np.frombuffer(digests, "<u8").reshape(-1, 2)


def _digests(cell: object, place: str) -> Iterator[str]:
    if isinstance(cell, dict) and "path" in cell:  # an image or a sound, which may hold its own bytes instead
        cell = None if cell.get("bytes") else cell["path"]
    if isinstance(cell, list):
        for part in cell:
            yield from _digests(part, place)
    elif isinstance(cell, str) and cell:
        try:
            yield file_digest(cell)
        except (FileNotFoundError, NotADirectoryError):
            yield "missing"  # the function decides what that means, and is called again once the file is there
        except OSError as error:
            raise InputError(f"{place} names {cell}, which cannot be read: {error.strerror or error}.") from error
    elif cell is not None and cell != "":
        raise InputError(f"{place} is in file_columns, but holds {type(cell).__name__} values rather than paths.")
