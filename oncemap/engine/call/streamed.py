"""What a job must know when its input is only some rows of a stream."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from oncemap.cache import Manifest, Piece, Rows
from oncemap.cache.passing import Passing
from oncemap.table import Positions, as_arrow

if TYPE_CHECKING:
    from oncemap.engine.call.job import Job


class Streamed(NamedTuple):
    row_numbers: Positions  # of the input's rows, in the whole stream
    invocations: int = 0  # that the pass has made before
    failures: int = 0  # likewise
    is_quiet: bool = False  # whether its warnings have been given already


def excerpt(job: "Job", calls: Positions) -> tuple[bytes, ...]:
    """The rows of some calls, for a worker in another process. They are in no cache that it could read."""
    rows = job.rows_of(calls)
    table = job.input.gather(rows)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    numbers = np.stack([rows, job.row_numbers(rows)]).astype(np.int64)
    return sink.getvalue().to_pybytes(), numbers.tobytes()


def with_excerpt(job: "Job", sent: tuple[bytes, ...]) -> "Job":
    """A job whose input has the rows that were sent, each in its place, and ends with the last of them."""
    table = pa.ipc.open_stream(sent[0]).read_all()
    rows, numbers = np.frombuffer(sent[1], np.int64).reshape(2, -1)
    places, row_numbers = np.zeros((2, rows[-1] + 1), np.int64)
    places[rows], row_numbers[rows] = np.arange(len(rows)), numbers
    store = Passing(job.store)
    positions = store.lend(pa.Table.from_arrays([as_arrow(places)], ["row"]))
    spread = Rows([Piece(store.lend(table), 0, len(rows))], positions)
    return job._replace(input=Manifest.over(store, table.schema, spread), streamed=Streamed(row_numbers))
