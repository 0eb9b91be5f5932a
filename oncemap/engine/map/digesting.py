"""The digest of what each call of a map is given."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from oncemap.engine.call.job import Job
from oncemap.engine.map.files import Digests
from oncemap.table import Positions, as_arrow, dictionary_digests
from oncemap.table.digests import column_digest, row_digests

_THREADS = 2
_BLOCK_ROWS = 2**14  # digests are made in blocks that stay in the processor's cache


def digests_of(job: Job, files: Digests | None, which: Positions | None = None) -> Digests:
    """Two words for each call, or for each of ``which``."""
    calls = np.arange(job.calls) if which is None else which
    digests, start = np.empty((len(calls), 2), "<u8"), 0
    for some in _of_rows(job, files, calls) if job.unit == "row" else _of_batches(job, files, job.rows_of(calls)):
        digests[start : start + len(some)] = some
        start += len(some)
    return digests


def sees_arrow(job: Job) -> bool:
    return job.options["batch_format"] in ("arrow", "pandas")


def _inputs(job: Job, table: pa.Table, rows: Positions, files: Digests | None) -> list[pa.ChunkedArray]:
    """Everything that tells apart the calls on some rows, as columns."""
    columns = table.columns
    if sees_arrow(job):
        seen = ["".join(dictionary_digests(column)) for column in columns]
        columns += [pa.chunked_array([pa.repeat(digests, len(rows))]) for digests in seen if digests]
    if job.options["with_indices"]:
        columns.append(pa.chunked_array([as_arrow(job.row_numbers(rows))]))
    if files is not None:
        columns += [pa.chunked_array([as_arrow(half)]) for half in files[rows].T]
    return columns  # type: ignore[no-any-return]


def _of_rows(job: Job, files: Digests | None, rows: Positions) -> Iterator[Digests]:
    step = min(job.input.block, _BLOCK_ROWS)
    for start in range(0, len(rows), step):
        rest = rows[start : start + step]
        table = job.input.gather(rest)
        for batch in table.to_batches() if table.num_columns else [table]:
            part = pa.Table.from_batches([batch]) if table.num_columns else table
            its_rows, rest = rest[: len(part)], rest[len(part) :]
            if len(part):
                yield row_digests([column.chunk(0) for column in _inputs(job, part, its_rows, files)], len(part))


def _of_batches(job: Job, files: Digests | None, rows: Positions) -> Iterator[Digests]:
    size = job.batch_size
    step = size * max(1, job.input.block // size)

    def of_block(first: int) -> bytes:
        its_rows, digests = rows[first : first + step], []
        block = job.input.gather(its_rows)
        for start in range(0, len(block), size):
            table = block.slice(start, min(size, len(block) - start))
            columns = _inputs(job, table, its_rows[start : start + size], files)
            parts = [column_digest(column.chunks) for column in columns]
            # A per-row function is still called a row at a time, and each row is an occurrence of its batch.
            digest = xxh3_128_digest(b"".join([*parts, b"%d" % len(table)]))
            digests.append(digest * (1 if job.options["batched"] else len(table)))
        return b"".join(digests)

    with ThreadPoolExecutor(_THREADS) as pool:  # hashing releases the GIL
        for digests in pool.map(of_block, range(0, len(rows), step)):
            yield np.frombuffer(digests, "<u8").reshape(-1, 2)
