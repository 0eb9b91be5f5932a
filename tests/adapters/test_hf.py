"""`om.map` over `datasets`, against what `datasets` itself gives."""

import gc
import os
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om

datasets = pytest.importorskip("datasets")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
torch = pytest.importorskip("torch")


@pytest.fixture
def reviews():
    features = {
        "text": datasets.Value("string"),
        "label": datasets.ClassLabel(names=["bad", "good"]),
        "score": datasets.Value("float32"),
        "tags": datasets.List(datasets.ClassLabel(names=["a", "b", "c"])),
    }
    rows = range(20)
    columns = {
        "text": [f"review {'x' * n}" for n in rows],
        "label": [n % 2 for n in rows],
        "score": [n / 4 for n in rows],
        "tags": [[n % 3] * (n % 4) for n in rows],
    }
    info = datasets.DatasetInfo(description="Reviews", features=datasets.Features(features))
    return datasets.Dataset.from_dict(columns, info=info, split=datasets.Split.TRAIN)


def size(row):
    return {"size": len(row["text"])}


def in_place(row):
    row["text"] = row["text"].upper()
    row["all"] = len(row)
    return row


def words(batch):
    return {"word": [word for text in batch["text"] for word in text.split()]}


def assert_same(ours, theirs):
    assert type(ours) is datasets.Dataset
    assert list(ours.features.items()) == list(theirs.features.items())
    assert ours.format == theirs.format
    assert ours.with_format(None)[:] == theirs.with_format(None)[:]


def objects(cache_dir):
    return {path.name: path.stat().st_size for path in cache_dir.rglob("objects/*/*")}


def computes_nothing(data, function, **options):
    return om.map(data, function, max_calls=0, **options)


VIEWS = {
    "plain": lambda data: data,
    "shuffled": lambda data: data.shuffle(seed=1),
    "selected": lambda data: data.select([7, 3, 3, 19]),
    "range": lambda data: data.select(range(4, 9)),
    "filtered": lambda data: data.shuffle(seed=2).filter(lambda row: row["label"]),
    "renamed": lambda data: data.rename_column("label", "y").remove_columns("score"),
    "joined": lambda data: datasets.concatenate_datasets([data.select(range(5)), data]),
    "cast": lambda data: data.cast_column("score", datasets.Value("float64")),
    "added": lambda data: data.add_column("n", list(range(len(data)))),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("home", ["memory", "disk", "ours"])
def test_map_equals_that_of_datasets(reviews, view, home):
    if home == "disk":
        reviews.save_to_disk("saved", num_shards=3)
        reviews = datasets.load_from_disk("saved")
    elif home == "ours":
        reviews = om.map(reviews, lambda row: {"extra": row["text"][::-1]})
    data = VIEWS[view](reviews)
    for function, options in [
        (size, {}),
        (in_place, {"remove_columns": ["tags"]}),
        (words, {"batched": True, "batch_size": 3, "remove_columns": data.column_names}),
        (lambda text, at: {"text": f"{at} {text}"}, {"input_columns": "text", "with_indices": True}),
    ]:
        ours = om.map(data, function, **options)
        assert_same(ours, data.map(function, **options))
        assert_same(pickle.loads(pickle.dumps(ours)), ours)
        assert computes_nothing(data, function, **options)._fingerprint == ours._fingerprint


def test_info_split_and_every_split_are_kept(reviews):
    splits = reviews.train_test_split(0.25, seed=0)
    ours, theirs = om.map(splits, size), splits.map(size)
    assert type(ours) is datasets.DatasetDict and list(ours) == ["train", "test"]
    for name in ours:
        assert_same(ours[name], theirs[name])
    whole = computes_nothing(reviews, size)
    assert (whole.info.description, whole.split) == ("Reviews", "train")
    assert "size" not in reviews.features


def test_no_rows_and_no_columns(reviews):
    assert_same(om.map(reviews.select([]), size), reviews.select([]).map(size))
    assert om.map(reviews, lambda row: {}, remove_columns=reviews.column_names).column_names == []


def test_the_result_lies_in_the_cache_and_not_in_memory(cache_dir):
    data = datasets.Dataset.from_dict({"text": [f"{n:01000}" for n in range(2000)]})
    om.map(data, lambda row: {"twice": row["text"] * 2})
    gc.collect()
    stored, allocated = objects(cache_dir), pa.total_allocated_bytes()
    result = om.map(data, lambda row: {"twice": row["text"] * 2})
    assert pa.total_allocated_bytes() - allocated < 100_000
    shards = {name for name, size in stored.items() if size > 10_000}
    assert objects(cache_dir) == stored and len(shards) == 2
    assert {os.path.basename(os.path.realpath(file["filename"])) for file in result.cache_files} == shards
    assert len(pickle.dumps(result)) < 20_000


def test_its_own_methods_write_nothing_in_the_cache(reviews, cache_dir):
    result = om.map(reviews, size)
    stored = set(cache_dir.rglob("*.arrow"))
    theirs = reviews.map(size)
    for step in (
        lambda data: data.map(in_place),
        lambda data: data.select(range(3, 9)).map(size, num_proc=2),
        lambda data: data.shuffle(seed=0).flatten_indices(),
        lambda data: data.sort("size", reverse=True).filter(lambda row: row["label"]),
    ):
        assert_same(step(result), step(theirs))
    result.save_to_disk("saved")
    assert_same(datasets.load_from_disk("saved"), theirs)
    assert result.cleanup_cache_files() > 0
    assert set(cache_dir.rglob("*.arrow")) == stored and result[0]["size"] == 7


def test_a_derived_dataset_keeps_its_files_from_clean_up(reviews, cache_dir):
    from oncemap.cache.store.holds import held

    derived = om.map(reviews, size).remove_columns("text").select(range(2, 5))
    gc.collect()
    digests = {name.removesuffix(".arrow") for name in objects(cache_dir)}
    assert digests <= held(str(cache_dir / "v1"))
    del derived
    gc.collect()
    assert not digests & held(str(cache_dir / "v1"))


def test_the_fingerprint_is_the_same_in_every_process_and_follows_the_rows(script):
    there = script("""
        import datasets, oncemap as om
        print(om.map(datasets.Dataset.from_dict({"n": [1, 2]}), lambda row: {"m": row["n"] + 1})._fingerprint)
    """)
    data = datasets.Dataset.from_dict({"n": [1, 2]})
    same = om.map(data, lambda row: {"m": row["n"] + 1})._fingerprint
    assert there.stdout.strip() == same != om.map(data, lambda row: {"m": row["n"] + 2})._fingerprint


@pytest.mark.parametrize("view", ["plain", "shuffled", "selected", "range", "renamed", "joined"])
def test_a_result_is_not_copied_when_it_is_mapped_in_turn(reviews, cache_dir, view):
    data = VIEWS[view](om.map(reviews, size))
    stored = objects(cache_dir)
    assert om.dataset(data)[:] == data[:]
    assert objects(cache_dir) == stored


def test_a_result_moves_to_another_cache(reviews, cache_dir, tmp_path):
    moved = om.dataset(om.map(reviews, size), cache=tmp_path / "other")
    shutil.rmtree(cache_dir)
    assert moved[:] == reviews.map(size)[:]


def test_unchanged_files_are_not_read_again(reviews, monkeypatch):
    reviews.save_to_disk("saved", num_shards=2)
    om.map(datasets.load_from_disk("saved"), size)
    monkeypatch.delattr("oncemap.engine.conversion.ingest")
    assert (
        computes_nothing(datasets.load_from_disk("saved").shuffle(seed=0), size)[:]
        == (reviews.shuffle(seed=0).map(size)[:])
    )


def test_a_file_that_was_replaced_is_not_taken_for_the_one_still_open():
    def saved(text):
        shutil.rmtree("saved", ignore_errors=True)
        datasets.Dataset.from_dict({"text": [text]}).save_to_disk("saved")
        return datasets.load_from_disk("saved")

    old = saved("a")
    assert om.dataset(old)["text"] == ["a"]
    new = saved("b")
    assert [om.dataset(data)["text"] for data in (old, new, old, new)] == [["a"], ["b"], ["a"], ["b"]]


def test_only_selected_rows_are_copied(cache_dir):
    data = datasets.Dataset.from_dict({"text": [f"{n:01000}" for n in range(1000)]})
    assert om.dataset(data.select([900, 5, 900]))["text"] == [f"{n:01000}" for n in (900, 5, 900)]
    assert sum(objects(cache_dir).values()) < 5000


def test_scattered_rows_are_shown_through_indices_or_copied_once(cache_dir):
    data = om.dataset({"n": list(range(1000))}).map(lambda row: {"m": -row["n"]}).shuffle(0)
    stored = objects(cache_dir)
    assert data.to_hf()[:] == data[:] and objects(cache_dir) == stored
    assert len(datasets.concatenate_datasets([data.to_hf(), data.to_hf().shuffle()])) == 2000
    mixed = data.map(lambda row: {"k": row["n"] + 0.5})
    assert mixed.to_hf()[:] == mixed[:]
    stored = objects(cache_dir)
    assert mixed.to_hf()[:] == mixed[:] and objects(cache_dir) == stored


def test_columns_that_are_narrower_or_missing_in_some_objects():
    first = om.dataset({"n": [1, 2], "kind": pa.array(["a", "b"]).dictionary_encode()})
    late = lambda row: {"m": 0.5, "late": "x"} if row["n"] > 2 else {"m": 1}  # noqa: E731
    first.map(late)
    data = om.dataset({"n": [1, 2, 3], "kind": pa.array(["a", "b", "a"]).dictionary_encode()}).map(late)
    result = data.to_hf()
    assert result[:] == {"n": [1, 2, 3], "kind": list("aba"), "m": [1, 1, 0.5], "late": [None, None, "x"]}
    assert result.features["kind"] == datasets.Value("string")
    assert pickle.loads(pickle.dumps(result))[:] == result[:]


def test_a_feature_follows_its_column_until_that_is_replaced(reviews):
    data = om.dataset(reviews).rename_column("label", "y").filter(lambda row: row["y"]).shuffle(0)
    assert om.load(data.digest).to_hf().features["y"] == reviews.features["label"]
    assert om.map(reviews, lambda row: {"label": row["label"] + 2}).features["label"] == datasets.Value("int64")


def test_features_give_the_types_and_order_and_encode_the_cells(reviews):
    features = datasets.Features(
        {
            "grid": datasets.Array2D((2, 2), "float32"),
            "mood": datasets.ClassLabel(names=["sad", "glad"]),
            "meta": datasets.Json(),
            "pair": datasets.Translation(["de", "en"]),
            "label": datasets.ClassLabel(names=["no", "yes"]),
        }
    )

    def build(row):
        mood, pair = "glad" if row["label"] else "sad", {"en": row["text"], "de": "x"}
        return {"mood": mood, "grid": np.eye(2) * row["score"], "meta": {"n": [row["label"]]}, "pair": pair}

    options = {"features": features, "remove_columns": ["text", "score", "tags"]}
    ours, theirs = om.map(reviews, build, **options), reviews.map(build, **options)
    assert_same(ours, theirs)
    look = lambda row: {"seen": f"{row['grid']} {row['meta']['n']}"}  # noqa: E731
    assert_same(om.map(ours.shuffle(seed=0), look), theirs.shuffle(seed=0).map(look))
    with pytest.raises(om.TransformError, match=r"(?s)row 0.*'mood'.*angry"):
        om.map(reviews, lambda row: {"mood": "angry"}, features={"mood": features["mood"]})


def test_equal_rows_reuse_calls_whatever_held_them(reviews):
    both = lambda row: {"both": f"{row['text']} {row['label']}"}  # noqa: E731
    expected = om.map(reviews, both)[:]["both"]
    reviews.to_parquet("reviews.parquet")
    for data in ("reviews.parquet", reviews.to_pandas(), reviews.to_polars(), reviews.to_dict()):
        assert list(computes_nothing(data, both)["both"]) == expected


def seen(value):
    return f"{type(value).__name__} {getattr(value, 'dtype', '')} {value!r}"


@pytest.mark.parametrize("form", ["numpy", "torch"])
@pytest.mark.parametrize("columns", [None, ["score"]])
def test_the_function_is_given_the_set_format_and_the_result_has_it(reviews, form, columns):
    data = reviews.with_format(form, columns=columns).shuffle(seed=0)

    def by_row(row):
        row["seen"] = " ".join(seen(row[name]) for name in ("text", "label", "score", "tags"))
        row["score"] = row["score"] * 2
        return row

    def by_batch(batch, indices, by):
        return {"seen": [seen(batch["label"]) + seen(batch["tags"])] * len(indices), "more": batch["score"] + by}

    for function, options in [
        (by_row, {}),
        (by_batch, {"batched": True, "batch_size": 8, "with_indices": True, "fn_kwargs": {"by": 1}}),
        (lambda score: {"seen": seen(score)}, {"input_columns": "score", "remove_columns": "text"}),
    ]:
        assert_same(om.map(data, function, **options), data.map(function, **options))
        computes_nothing(data, function, **options)


def test_the_format_and_the_function_are_in_the_key_and_unread_columns_are_not(reviews, capsys):
    suffix = ["!"]

    def look(row):
        return {"seen": seen(row["score"]) + suffix[0]}

    for form, settings in [(None, {}), ("numpy", {}), ("torch", {}), ("torch", {"dtype": torch.float64})]:
        data = reviews.select_columns("score").with_format(form, **settings)
        assert om.map(data, look).with_format(None)[:] == data.map(look).with_format(None)[:]
    assert "look: 20 rows, 20 computed" in capsys.readouterr().err
    computes_nothing(reviews.with_format("torch"), look)
    suffix[0] = "?"
    assert om.map(reviews.with_format("torch"), look)[0]["seen"].endswith("?")
    om.map(reviews.with_format("torch"), look, ignore="suffix")
    suffix[0] = "."
    computes_nothing(reviews.with_format("torch"), look, ignore="suffix")


def test_a_set_format_in_a_worker_and_with_a_coroutine(reviews):
    data = reviews.with_format("numpy")

    async def later(row):
        return {"seen": seen(row["tags"])}

    expected = data.map(lambda row: {"seen": seen(row["tags"])})
    assert_same(om.map(data, lambda row: {"seen": seen(row["tags"])}, workers=om.Workers(1)), expected)
    assert_same(om.map(data, later), expected)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("form", "function"),
    [
        ("arrow", lambda table: table.append_column("n", pa.array([7] * len(table))).drop_columns("text")),
        ("pandas", lambda frame: frame[["score"]].assign(twice=frame["score"] * 2)),
        ("polars", lambda frame: frame.select("score", twice=pl.col("score") * 2)),
    ],
)
def test_in_a_table_format_the_returned_table_is_the_result(reviews, form, function, batched):
    data = reviews.with_format(form)
    ours, theirs = om.map(data, function, batched=batched), data.map(function, batched=batched)
    assert ours.format == theirs.format
    assert ours.with_format(None)[:] == theirs.with_format(None)[:]
    assert ours.features["score"] == datasets.Value("float32")


def test_a_null_that_became_a_nan_is_a_change():
    data = datasets.Dataset.from_dict({"x": [1.0, None]}).with_format("polars")
    assert np.isnan(om.map(data, lambda frame: frame.fill_null(np.nan), batched=True).with_format(None)[1]["x"])


def test_a_set_transform_is_applied_and_is_in_the_key(reviews):
    for end in "!?":
        data = reviews.with_transform(lambda batch, end=end: batch | {"text": [text + end for text in batch["text"]]})
        last = lambda row: {"last": row["text"][-1], "label": row["label"]}  # noqa: E731
        assert_same(om.map(data, last), data.map(last))


def test_batch_format_overrides_the_set_format(reviews):
    result = om.map(reviews.with_format("torch"), lambda row: {"seen": seen(row["label"])}, batch_format="python")
    assert result[1]["seen"] == "int  1" and result[1]["label"] == torch.tensor(1)


@pytest.mark.parametrize("form", [None, "numpy"])
def test_an_object_with_an_async_call(form):
    class Client:
        async def __call__(self, row):
            return {"y": int(row["x"]) + 1}

    data = datasets.Dataset.from_dict({"x": [1, 2]}).with_format(form)
    assert list(om.map(data, Client()).with_format(None)["y"]) == [2, 3]


def test_what_cannot_be_converted_says_why(reviews):
    with pytest.raises(om.InputError, match=r"splits: \['train', 'test'\]"):
        om.dataset(reviews.train_test_split(0.5))
    assert len(om.dataset(datasets.DatasetDict(train=reviews))) == 20
    with pytest.raises(om.InputError, match=r"IterableDataset.*to_dataset"):
        om.dataset(reviews.to_iterable_dataset())
    with pytest.raises(om.InputError, match=r"'m' is of type map"):
        om.dataset({"m": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))}).to_hf()
