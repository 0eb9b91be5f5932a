import numpy as np
import pytest

import oncemap as om

mindspore = pytest.importorskip("mindspore")


@pytest.fixture
def data():
    return om.dataset({"n": list(range(50))}).map(
        lambda row: {"ids": [row["n"]] * (row["n"] % 3), "text": f"é{row['n']}"}
    )


def rows(dataset):
    return list(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))


def numbers(dataset):
    return [int(row["n"]) for row in rows(dataset)]


def test_rows_come_in_order_unless_asked(data):
    result = data.to_mindspore()
    assert isinstance(result, mindspore.dataset.GeneratorDataset) and result.get_dataset_size() == 50
    assert [{name: cell.tolist() for name, cell in row.items()} for row in rows(result)] == list(data)
    assert numbers(data.to_mindspore(shuffle=None)) == list(range(50))
    shuffled = numbers(data.to_mindspore(shuffle=True))
    assert shuffled != sorted(shuffled) == list(range(50))


def test_batches_of_tensors_in_the_types_that_models_take():
    data = om.dataset(
        {"x": np.ones((5, 2, 3)), "y": np.arange(5, dtype=np.int8), "flag": [True] * 5, "left": [None] * 5}
    )
    x, y, flag = next(data.to_mindspore(columns=["x", "y", "flag"]).batch(4).create_tuple_iterator(num_epochs=1))
    assert (x.shape, x.dtype, y.dtype, flag.dtype) == ((4, 2, 3), mindspore.float32, mindspore.int64, mindspore.bool_)
    assert rows(data.to_mindspore(columns="x", exact_dtypes=True))[0]["x"].dtype == np.float64


def test_structs_bytes_and_images():
    from PIL import Image

    data = om.dataset({"box": [{"size": [1, 2]}], "raw": [b"ab"], "image": [Image.new("RGB", (3, 2))]})
    (row,) = rows(data.to_mindspore())
    assert (row["box"]["size"].tolist(), row["raw"].tolist(), row["image"].shape) == ([1, 2], b"ab", (2, 3, 3))


def test_shards_repeat_no_row(data):
    shards = [numbers(data.to_mindspore(num_shards=3, shard_id=index)) for index in range(3)]
    assert [n for shard in shards for n in shard] == list(range(50))
    even = [numbers(data.to_mindspore(num_shards=3, shard_id=at, drop_remainder=True, shuffle=True)) for at in range(3)]
    assert list(map(len, even)) == [16] * 3 and sorted(n for shard in even for n in shard) == list(range(48))


def test_mistakes_are_named(data):
    with pytest.raises(om.InputError, match="0 <= shard_id < num_shards"):
        data.to_mindspore(num_shards=2)
    with pytest.raises(om.InputError, match="at least a row"):
        data.select([]).to_mindspore()
    with pytest.raises(RuntimeError, match="column 'n', row 1 holds None"):
        rows(om.dataset({"n": [1, None]}).to_mindspore())


def test_more_workers_than_cores_as_threads(data):
    assert numbers(data.to_mindspore(num_parallel_workers=10_000, python_multiprocessing=False)) == list(range(50))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_parallel_workers_keep_the_order_in_every_epoch(script, method):
    source = """
        import sys, mindspore.dataset, psutil, oncemap as om

        if __name__ == "__main__":
            mindspore.dataset.config.set_multiprocessing_start_method(sys.argv[1])
            data = om.dataset({"n": list(range(400))}).shuffle(0).map(lambda row: {"ids": [row["n"], 1]})
            shard = data.to_mindspore(num_shards=2, shard_id=1, num_parallel_workers=2)
            iterator = shard.create_dict_iterator(num_epochs=3, output_numpy=True)
            print(next(iterator)["n"] == data[200]["n"] and len(psutil.Process().children()) >= 2)
            list(iterator)
            for _ in range(2):
                print([row["ids"].tolist() for row in iterator] == data["ids"][200:])
    """
    assert script(source, method).stdout.split() == ["True"] * 3
