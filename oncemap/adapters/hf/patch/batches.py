"""Where ``datasets`` begins and ends the batches of a Dataset. With ``num_proc`` they begin anew in each shard."""

from itertools import pairwise

import numpy as np

from oncemap.table import Positions


class Batches:
    def __init__(self, rows: int, batch_size: int | None, drop_last_batch: bool, shards: int) -> None:
        self.settings = rows, batch_size, drop_last_batch, shards
        self.bounds: list[tuple[int, int]] = []
        least, longer = divmod(rows, shards)
        for start, stop in pairwise(least * shard + min(shard, longer) for shard in range(shards + 1)):
            size = batch_size if batch_size and batch_size > 0 else stop - start
            if drop_last_batch:
                stop -= (stop - start) % size
            self.bounds += [(first, min(first + size, stop)) for first in range(start, stop, size)]
        self.starts = np.array([start for start, _ in self.bounds], np.int64)
        self.lengths = np.array([stop - start for start, stop in self.bounds], np.int64)
        longest = int(self.lengths.max(initial=1))
        # The size is in the key, so a dataset that has not filled a batch yet still gives the size that was asked for.
        self.size = batch_size if batch_size and batch_size > 0 and len(self.bounds) == 1 else longest
        # The engine cuts its input into batches of one size. These are the same, unless a shard ends in a short one.
        self.are_even = bool((self.starts == self.size * np.arange(len(self.starts))).all())

    def positions(self) -> Positions:
        """The rows for the engine. Uneven batches are filled up with their last row, which is not handed on."""
        if self.are_even:
            return np.arange(self.lengths.sum())
        offsets = np.minimum(np.arange(self.size), self.lengths[:, None] - 1)
        return (self.starts[:, None] + offsets).ravel()
