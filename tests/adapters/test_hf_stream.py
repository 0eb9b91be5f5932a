"""The streams of `datasets`: as a source, and through `om.map`."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import oncemap as om

datasets = pytest.importorskip("datasets")
Image = pytest.importorskip("PIL.Image")
FEATURES = datasets.Features({"n": datasets.Value("int32"), "label": datasets.ClassLabel(names=["bad", "good"])})
SQUARE = datasets.Features({"square": datasets.Value("int16")})


def square(row):
    with open("calls.log", "a") as log:
        print(int(row["n"]), file=log)
    return {"square": row["n"] ** 2}


def calls():
    return sorted(map(int, Path("calls.log").read_text().split())) if Path("calls.log").exists() else []


def generate(shards):
    for n in (10 * shard + n for shard in shards for n in range(10)):
        yield {"label": ["bad", "good"][n % 2], "n": str(n)}


@pytest.fixture
def table():
    return datasets.Dataset.from_dict({"n": range(40), "label": [0, 1] * 20}, FEATURES)


@pytest.fixture(params=["arrow", "python", "no features"])
def iterable(request, table):
    if request.param == "python":
        return datasets.IterableDataset.from_generator(generate, FEATURES, gen_kwargs={"shards": [0, 1, 2, 3]})
    iterable = table.to_iterable_dataset(4)
    return iterable if request.param == "arrow" else iterable.map(lambda row: row)


def test_a_stream_of_a_dataset_keeps_its_features_and_shares_its_calls(table):
    shuffled = table.shuffle(seed=0).with_format("numpy")
    assert list(om.stream(shuffled)) == list(shuffled.with_format(None))
    assert om.stream(shuffled).to_dataset().to_hf().features == FEATURES
    om.map(table, square)
    assert len(list(om.stream(shuffled).map(square, max_calls=0))) == 40
    with pytest.raises(om.InputError, match=r"splits: \['train', 'test'\]"):
        om.stream(table.train_test_split(0.5))


def test_a_stream_of_an_iterable_follows_its_epoch(iterable):
    shuffled = iterable.shuffle(seed=0, buffer_size=5)
    stream = om.stream(shuffled)
    first = list(stream)
    assert first == list(shuffled) == list(pickle.loads(pickle.dumps(stream)))
    shuffled.set_epoch(1)
    assert first != list(stream) == list(shuffled)
    assert not iterable.features or stream.to_dataset().to_hf().features == FEATURES


def test_map_is_lazy_and_gives_what_datasets_does(iterable, table):
    mapped = om.map(iterable, square)
    assert type(mapped) is datasets.IterableDataset and mapped.num_shards == 4 and mapped.features is None
    assert calls() == [] and next(iter(mapped)) == {"n": 0, "label": 0, "square": 0} and calls() == [0]
    assert list(mapped) == list(mapped) == [row | {"square": row["n"] ** 2} for row in table]
    assert calls() == list(range(40))
    if iterable.features:
        om.map(table, square, max_calls=0)


def test_splits_are_mapped(table):
    mapped = om.map(datasets.IterableDatasetDict(train=table.to_iterable_dataset()), square, remove_columns="label")
    assert type(mapped) is datasets.IterableDatasetDict
    assert list(mapped["train"].take(2)) == [{"n": 0, "square": 0}, {"n": 1, "square": 1}]
    with pytest.raises(om.InputError, match="needs all the rows"):
        om.map(mapped, square, reuse="dataset")


def test_features_are_kept_if_the_new_ones_are_given(table):
    mapped = om.map(table.to_iterable_dataset(), square, features=SQUARE)
    assert mapped.features == FEATURES | SQUARE
    assert next(mapped.with_format("arrow").iter(40)).to_pylist() == list(mapped)
    assert list(mapped.filter(lambda row: row["n"] == 3)) == [{"n": 3, "label": 1, "square": 9}]
    with pytest.raises(om.InputError, match=r"column 'square'\. Add it to features="):
        list(om.map(table.to_iterable_dataset(), square, features=FEATURES))


def test_a_chain_of_maps_shares_calls_with_the_same_chain_over_a_dataset(table):
    def other(row):
        return {"other": 1}

    expected = list(om.map(om.map(table, other), square))
    assert list(om.map(om.map(table.to_iterable_dataset(), other), square, max_calls=0)) == expected
    cast = om.map(table.to_iterable_dataset(), other).cast(datasets.Features(FEATURES, other=datasets.Value("float32")))
    assert repr(next(iter(om.map(cast, square)))["other"]) == "1.0"


def test_a_stream_that_is_split_by_node_is_not_split_again(table, monkeypatch):
    torch = pytest.importorskip("torch")
    from datasets.distributed import split_dataset_by_node

    for name, answer in {"is_initialized": True, "get_world_size": 2, "get_rank": 1}.items():
        monkeypatch.setattr(torch.distributed, name, lambda answer=answer: answer)
    data = table.to_iterable_dataset(4)
    for source in (data, split_dataset_by_node(data, 1, 2)):
        assert len(list(om.stream(source).to_torch())) == 20


@pytest.mark.parametrize("has_tables", [True, False])
@pytest.mark.parametrize("form", [None, "numpy"])
def test_images_are_decoded_for_the_function_and_the_reader(has_tables, form):
    paths = [f"{side}.png" for side in (1, 2)]
    for side, path in enumerate(paths, 1):
        Image.new("RGB", (side, side)).save(path)
    features = datasets.Features({"image": datasets.Image(mode="L")})
    data = datasets.Dataset.from_dict({"image": paths}, features).to_iterable_dataset()
    if not has_tables:
        data = datasets.IterableDataset.from_generator(lambda: ({"image": path} for path in paths), features)
    mapped = om.map(
        data.with_format(form), lambda row: {"kind": type(row["image"]).__name__, "copy": Image.new("L", (3, 3))}
    )
    rows = list(mapped)
    assert [np.array(row["image"]).shape for row in rows] == [(1, 1), (2, 2)]
    assert [np.array(row["copy"]).shape for row in rows] == [(3, 3), (3, 3)]
    assert [str(row["kind"]) for row in rows] == ["ndarray" if form else "Image"] * 2


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("form", ["numpy", "torch", "arrow", "pandas"])
def test_the_format_is_honoured(iterable, form):
    pytest.importorskip("pyarrow" if form == "arrow" else form)

    def described(batch):
        kinds = [type(batch["n"]).__name__] * len(batch["n"])
        if form == "arrow":
            return batch.append_column("kind", [kinds])
        return batch.assign(kind=kinds) if form == "pandas" else {"kind": kinds}

    data, options = iterable.with_format(form), {"batched": True, "batch_size": 8}
    ours, theirs = om.map(data, described, **options), data.map(described, **options)
    assert type(next(iter(ours))["n"]).__module__ == type(next(iter(theirs))["n"]).__module__
    assert list(ours.with_format(None)) == list(theirs.with_format(None))


def test_shuffling_epochs_and_nodes_are_those_of_datasets(iterable):
    from datasets.distributed import split_dataset_by_node

    ways = [
        lambda data, map: map(data.shuffle(seed=1, buffer_size=5)),
        lambda data, map: map(data).shuffle(seed=1, buffer_size=5),
        lambda data, map: split_dataset_by_node(map(data), 1, 2),
        lambda data, map: split_dataset_by_node(map(data), 1, 3),
        lambda data, map: map(split_dataset_by_node(data, 1, 2)),
        lambda data, map: map(data.skip(3)).shard(2, 1),
    ]
    for way in ways:
        ours = way(iterable, lambda data: om.map(data, square))
        theirs = way(iterable, lambda data: data.map(lambda row: {"square": row["n"] ** 2}))
        for epoch in (0, 1):
            ours.set_epoch(epoch)
            theirs.set_epoch(epoch)
            assert list(ours) == list(theirs)
    assert calls() == list(range(40))


@pytest.mark.parametrize("features", [None, SQUARE])
def test_a_pass_resumes_from_a_state(table, features):
    mapped = om.map(table.to_iterable_dataset(4), square, features=features)
    rows = iter(mapped)
    assert [next(rows)["n"] for _ in range(13)] == list(range(13))
    again = pickle.loads(pickle.dumps(om.map(table.to_iterable_dataset(4), lambda row: square(row), features=features)))
    again.load_state_dict(mapped.state_dict())
    assert [row["n"] for row in again] == [row["n"] for row in om.stream(again)] == list(range(13, 40))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize(
    "way", [lambda data: om.map(data, square), lambda data: om.stream(data).map(square).to_torch()]
)
def test_loader_workers_make_each_call_once(iterable, way):
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(way(iterable), batch_size=4, num_workers=2, multiprocessing_context="fork")
    assert sorted(n for batch in loader for n in batch["n"].tolist()) == calls() == list(range(40))


def test_the_key_of_a_mapped_iterable_follows_its_function(table):
    data = table.to_iterable_dataset()
    mapped = om.map(data, square)
    before = om.key(mapped)
    list(mapped)
    assert om.key(mapped) == before == om.key(om.map(data, square, cache="other"))
    assert before != om.key(om.map(data, lambda row: {"square": 0}))


def test_a_loaded_state_is_resumed_at_its_very_row():
    saved, resumed = (datasets.Dataset.from_dict({"n": range(8)}).to_iterable_dataset(num_shards=2) for _ in range(2))
    next(iter(saved))
    resumed.load_state_dict(saved.state_dict())
    assert [row["n"] for row in om.stream(resumed)] == list(range(1, 8))
