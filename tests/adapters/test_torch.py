import pickle

import numpy as np
import pytest

import oncemap as om
from oncemap.adapters.sampling import Sampler

datasets = pytest.importorskip("datasets")
torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader


@pytest.fixture
def tokens():
    """Rows that are scattered over two objects."""
    halves = (om.dataset({"n": list(range(start, start + 150))}) for start in (0, 150))
    whole = next(halves).concat(halves)
    return whole.map(lambda row: {"input_ids": [row["n"], 0, 1], "text": str(row["n"])}).shuffle(0)


def same(a, b):
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(same, a, b))
    return a.dtype == b.dtype and torch.equal(a, b) if isinstance(a, torch.Tensor) else a == b


def test_rows_and_batches_equal_those_of_datasets():
    columns = {
        "n": np.arange(4, dtype=np.int32),
        "x": [0.5, 1.5, 2.5, 3.5],
        "flag": [True, False, True, True],
        "text": list("abcd"),
        "words": [["a"], ["b", "c"], ["d"], ["e"]],
        "even": [[1, 2]] * 4,
        "ragged": [[1], [2, 3], [4], [5, 6, 7]],
        "grid": np.ones((4, 2, 3), np.float32),
        "struct": [{"ids": [n, n], "name": "x"} for n in range(4)],
    }
    ours, theirs = om.dataset(columns).to_torch(), datasets.Dataset.from_dict(columns).with_format("torch")
    assert isinstance(ours, torch.utils.data.Dataset) and len(list(ours)) == len(ours) == 4
    for item in (0, -1, np.int64(2), slice(1, 3), [3, 0, 0], [0, 2]):
        assert same(ours[item], theirs[item]), item
    assert same(ours.__getitems__([3, 1]), [theirs[3], theirs[1]])
    with pytest.raises(IndexError):
        ours[4]


def test_nulls_bytes_and_exact_dtypes():
    data = om.dataset({"n": [2**60 + 1, None], "pixels": np.ones((2, 2), np.uint8), "x": [0.1, 0.2], "ids": [[], None]})
    first, second = data.to_torch().__getitems__([0, 1])
    assert (first["n"].item(), second["n"], second["ids"], first["pixels"].dtype) == (
        2**60 + 1,
        None,
        None,
        torch.uint8,
    )
    assert data.to_torch(columns="x", exact_dtypes=True)[0] == {"x": torch.tensor(0.1, dtype=torch.float64)}


def test_writing_to_a_tensor_does_not_reach_the_cache():
    data = om.dataset({"ids": np.ones((100_000, 2), np.int64), "n": np.ones(100_000, np.int64)}).to_torch()
    for tensor in (*data[0].values(), *data[:5].values()):
        tensor.zero_()
    assert data[0]["ids"].tolist() == [1, 1] and data[0]["n"] == 1


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
def test_a_shuffled_epoch_has_every_row_once(tokens, context):
    workers = {"num_workers": 2, "multiprocessing_context": context, "persistent_workers": True} if context else {}
    loader, orders = DataLoader(tokens.to_torch(), batch_size=32, shuffle=True, **workers), []
    for _ in range(2):
        batches = list(loader)
        orders.append(torch.cat([batch["n"] for batch in batches]).tolist())
        assert sorted(orders[-1]) == list(range(300))
        for batch in batches:
            assert batch["input_ids"].tolist() == [[int(text), 0, 1] for text in batch["text"]]
    assert orders[0] != orders[1]


def test_a_batch_is_one_read(tokens, monkeypatch):
    columns, reads = Sampler.columns, []
    monkeypatch.setattr(Sampler, "columns", lambda self, rows: reads.append(len(rows)) or columns(self, rows))
    list(DataLoader(tokens.to_torch(), batch_size=128, shuffle=True))
    assert reads == [128, 128, 44]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_objects_of_other_types_and_more_than_stay_open(compression, cache_dir, monkeypatch):
    monkeypatch.setattr("oncemap.adapters.sampling._MAX_OPEN", 2)

    def make(row):
        return {"x": [row["n"] + (0.5 if row["n"] > 5 else 0)]} | ({"late": "yes"} if row["n"] > 8 else {})

    for length in (3, 6, 9, 12):
        data = om.dataset({"n": list(range(length))}, cache=om.Cache(cache_dir, compression=compression)).map(make)
    rows = data.rename_column("n", "m").to_torch()
    for positions in ([11, 0, 7, 4], [10, 9], [1], []):
        batch = rows[positions]
        assert batch["m"].tolist() == positions and batch["late"] == data[positions]["late"]
        assert [cell.tolist() for cell in batch["x"]] == data[positions]["x"]
        assert all(cell.dtype == torch.float32 for cell in batch["x"])


def test_a_collate_function_is_given_a_list_of_rows():
    data = om.dataset({"ids": [[1], [2, 3], [4, 5, 6]]}).to_torch()
    pad = lambda rows: torch.nn.utils.rnn.pad_sequence([row["ids"] for row in rows], batch_first=True)  # noqa: E731
    assert next(iter(DataLoader(data, batch_size=3, collate_fn=pad))).tolist() == [[1, 0, 0], [2, 3, 0], [4, 5, 6]]


def test_ranks_share_the_rows_without_repeating_any(tokens):
    shares = [tokens.to_torch(rank=rank, world_size=7)[:]["n"].tolist() for rank in range(7)]
    assert [n for share in shares for n in share] == tokens["n"] and set(map(len, shares)) == {42, 43}
    even = [tokens.to_torch(rank=rank, world_size=7, drop_remainder=True)[:]["n"].tolist() for rank in range(7)]
    assert [n for share in even for n in share] == tokens["n"][:294] and set(map(len, even)) == {42}
    for place in ({"rank": 1}, {"world_size": 2}, {"rank": 2, "world_size": 2}):
        with pytest.raises(om.InputError, match="0 <= rank < world_size"):
            tokens.to_torch(**place)


def test_it_pickles_as_a_handle():
    data = om.dataset({"ids": np.arange(400_000).reshape(-1, 4)}).to_torch()
    assert len(package := pickle.dumps(data)) < 5000
    assert pickle.loads(package)[-1]["ids"][-1] == 399_999
