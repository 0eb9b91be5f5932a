"""Naming each call of a map by what it is given, and by which occurrence of that input it is."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128, xxh3_128_digest

from oncemap._digests import digest_of
from oncemap.engine.call.job import Job
from oncemap.engine.map.files import Digests
from oncemap.table import Positions, as_arrow, dictionary_digests, signature
from oncemap.table.digests import column_digest, row_digests

_THREADS = 2
_BLOCK_ROWS = 2**14  # digests are made in blocks that stay in the processor's cache


class Scopes(NamedTuple):
    """Where the calls of one key on one input may be."""

    single: str  # those that each hold alone
    joint: str  # those that hold only for this very input, because they depend on each other
    overlapped: str  # the same, for calls that also ran at once, whose results a plain loop must not reuse


class Calls:
    """Call ``i`` has the 128-bit digest ``(high[i], low[i])``, which means something only within a scope.

    With ``distinct``, call ``first[i]`` stands for it, and ``order`` has only those that stand for themselves.
    """

    def __init__(self, job: Job, files: Digests | None) -> None:
        self.files, self._kind = files, job.kind
        self.columns = signature(job.input.schema, exact=_sees_arrow(job))
        self.high, self.low = np.empty(job.calls, np.uint64), np.empty(job.calls, np.uint64)
        start, of_all = 0, xxh3_128()
        for digests in _of_rows(job, files) if job.unit == "row" else _of_batches(job, files):
            self.high[start : start + len(digests)], self.low[start : start + len(digests)] = digests.T
            of_all.update(digests.data)
            start += len(digests)
        self.order = stable_order(self.high)  # numbering the repeats keeps it
        self.first: Positions | None = None
        self._number_repeats(job.options["distinct"])
        self._whole = of_all.hexdigest() + ("" if self.first is None else " distinct")
        self.scopes = self.scopes_of(str(job.key))

    def scopes_of(self, key: str) -> Scopes:
        single = digest_of(self._kind, key, self.columns)
        joint = digest_of(single, self._whole)
        return Scopes(single, joint, digest_of(joint, "overlapped"))

    def _number_repeats(self, are_shared: bool) -> None:
        """Add to each digest how often it has occurred before, so that equal rows are calls of their own."""
        order = self.order
        high = self.high[order]
        repeat = high[1:] == high[:-1]
        if not repeat.any():
            return
        places = np.arange(len(order))
        firsts = np.maximum.accumulate(np.where(np.concatenate([[False], repeat]), 0, places))
        self.high[order] = high + (places - firsts).view(np.uint64)
        if are_shared:
            self.first = np.empty_like(order)
            self.first[order] = np.where(self.low[order] == self.low[order[firsts]], order[firsts], order)
            self.order = order[self.first[order] == order]


def stable_order(values: Digests) -> Positions:
    """``argsort(kind="stable")``, several times as quick: a plain sort of the top bits with each position beneath."""
    low_bits = np.uint64(2 ** len(values).bit_length() - 1)
    packed = values & ~low_bits
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.sort()
    packed &= low_bits
    order = packed.view(np.int64)
    nearly = values[order]
    return order[np.argsort(nearly, kind="stable")] if (nearly[1:] < nearly[:-1]).any() else order


def _sees_arrow(job: Job) -> bool:
    return job.options["batch_format"] in ("arrow", "pandas")


def _inputs(job: Job, table: pa.Table, start: int, files: Digests | None) -> list[pa.ChunkedArray]:
    """Everything that tells apart the calls on some rows, as columns."""
    columns, rows = table.columns, len(table)
    if _sees_arrow(job):
        seen = ["".join(dictionary_digests(column)) for column in columns]
        columns += [pa.chunked_array([pa.repeat(digests, rows)]) for digests in seen if digests]
    if job.options["with_indices"]:
        columns.append(pa.chunked_array([as_arrow(np.arange(start, start + rows))]))
    if files is not None:
        columns += [pa.chunked_array([as_arrow(half)]) for half in files[start : start + rows].T]
    return columns  # type: ignore[no-any-return]


def _of_rows(job: Job, files: Digests | None) -> Iterator[Digests]:
    start = 0
    for table in job.input.tables(min(job.input.block, _BLOCK_ROWS)):
        for batch in table.to_batches() if table.num_columns else [table]:
            part = pa.Table.from_batches([batch]) if table.num_columns else table
            if len(part):
                yield row_digests([column.chunk(0) for column in _inputs(job, part, start, files)], len(part))
                start += len(part)


def _of_batches(job: Job, files: Digests | None) -> Iterator[Digests]:
    size, length = job.batch_size, job.input.length
    step = size * max(1, job.input.block // size)

    def of_block(first: int) -> bytes:
        block, digests = job.input.slice(first, min(first + step, length)), []
        for start in range(0, len(block), size):
            table = block.slice(start, min(size, len(block) - start))
            parts = [column_digest(column.chunks) for column in _inputs(job, table, first + start, files)]
            # A per-row function is still called a row at a time, and each row is an occurrence of its batch.
            digest = xxh3_128_digest(b"".join([*parts, b"%d" % len(table)]))
            digests.append(digest * (1 if job.options["batched"] else len(table)))
        return b"".join(digests)

    with ThreadPoolExecutor(_THREADS) as pool:  # hashing releases the GIL
        for digests in pool.map(of_block, range(0, length, step)):
            yield np.frombuffer(digests, "<u8").reshape(-1, 2)
