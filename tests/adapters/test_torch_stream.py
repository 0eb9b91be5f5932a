"""A stream in PyTorch's loaders."""

import sys
from pathlib import Path

import numpy as np
import pytest

import oncemap as om

torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader
forks = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


def numbers():
    return ({"n": number} for number in range(40))


def square(row):
    with open("calls.log", "a") as log:
        print(row["n"], file=log)
    return {"square": row["n"] ** 2}


def calls():
    return sorted(map(int, Path("calls.log").read_text().split()))


def loaded(data, **options):
    loader = DataLoader(data, batch_size=4, num_workers=2, multiprocessing_context="fork", **options)
    return [number for batch in loader for number in batch["n"].tolist()]


@pytest.mark.parametrize("exact", [False, True])
def test_rows_equal_those_of_a_dataset(exact):
    image = pytest.importorskip("PIL.Image")
    columns = {
        "n": np.arange(30, dtype=np.int32),
        "x": [0.5] * 30,
        "text": ["a", None] * 15,
        "ragged": [[1] * (n % 3) for n in range(30)],
        "gaps": [1, None, 3] * 10,
        "grid": np.ones((30, 2, 3), np.float32),
        "struct": [{"ids": [n, n], "name": "x"} for n in range(30)],
        "image": [image.new("RGB", (2, 3), (n, 0, 0)) for n in range(30)],
    }
    data = om.dataset(columns)
    stream, eager = om.stream(data).to_torch(exact_dtypes=exact), data.to_torch(exact_dtypes=exact)
    assert isinstance(stream, torch.utils.data.IterableDataset)
    assert list(map(repr, stream)) == [repr(eager[row]) for row in range(30)]
    assert [list(row) for row in om.stream(data).to_torch(columns="x")] == [["x"]] * 30


@forks
def test_each_worker_of_each_rank_makes_only_its_own_calls():
    stream = om.stream(numbers).map(square).take(30)
    first = loaded(stream.to_torch(rank=0, world_size=2))
    assert sorted(first) == calls() == list(range(0, 30, 2))
    assert sorted(first + loaded(stream.to_torch(rank=1, world_size=2))) == calls() == list(range(30))
    assert sorted(loaded(stream.to_torch(), persistent_workers=True)) == calls() == list(range(30))


class Dividing(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        self.numbers = iter(range(worker.id, 40, worker.num_workers) if worker else range(40))
        return self

    def __next__(self):
        return {"n": torch.tensor(next(self.numbers))}


@forks
def test_a_source_that_divides_itself_among_workers_loses_no_rows():
    stream = om.stream(Dividing())
    assert list(stream) == list(stream) == list(numbers())
    assert sorted(loaded(stream.to_torch())) == list(range(40))


@forks
def test_a_source_that_can_be_read_once_is_refused_in_a_worker():
    with pytest.raises(om.InputError, match="cannot be read in another process"):
        loaded(om.stream(numbers()).to_torch())


@forks
def test_a_loaders_worker_starts_no_processes():
    assert sorted(loaded(om.stream(numbers).map(square, num_proc=2).to_torch())) == calls() == list(range(40))
    with pytest.raises(om.InputError, match="cannot start processes"):
        loaded(om.stream(numbers).map(square, workers=om.Workers(2)).to_torch())


def test_a_rank_needs_a_world_size():
    with pytest.raises(om.InputError, match="rank is 1 and world_size is None"):
        om.stream(numbers).to_torch(rank=1)


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_spawned_workers_know_their_rank_and_share_calls_with_a_dataset(script):
    script(
        """
        import torch
        import oncemap as om

        if __name__ == "__main__":
            from torch.testing._internal.distributed.fake_pg import FakeStore  # a group that opens no socket

            square = lambda row: {"square": row["n"] ** 2}
            data = om.stream(lambda: ({"n": n} for n in range(30))).map(square).to_torch()
            torch.distributed.init_process_group("fake", rank=1, world_size=3, store=FakeStore())
            loader = torch.utils.data.DataLoader(data, batch_size=None, num_workers=2, multiprocessing_context="spawn")
            assert [int(row["square"]) for row in loader] == [n**2 for n in range(1, 30, 3)]
            assert [int(row["n"]) for row in data] == list(range(1, 30, 3))
            assert om.dataset({"n": list(range(30))}).map(square).run.rows_reused == 10
        """,
        env={"OMP_NUM_THREADS": "1"},
    )
