"""The options that `datasets` has mean the same here."""

import numpy as np
import pyarrow.compute as pc
import pytest

import oncemap as om

datasets = pytest.importorskip("datasets")
COLUMNS = {"id": list(range(23)), "text": [" ".join(["w"] * (i % 4)) for i in range(23)], "label": [0, 1] * 11 + [0]}
BATCHES = {"batched": True, "batch_size": 5}
ALL = {"remove_columns": list(COLUMNS)}


def in_place(row):
    row["text"] = row["text"] + "!"
    row["n"] = 1
    return row


def chunks_in_place(batch):
    batch["word"] = [word for text in batch["text"] for word in text.split()]
    return batch


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda row: {"n": len(row["text"])}, {}),
        (lambda row: {"text": row["text"].upper()}, {}),
        (lambda row: {"text": row["text"].upper()}, ALL),
        (lambda row: {"n": 1, "label": row["label"]}, ALL),
        (lambda row: {**row, "n": 1}, {"remove_columns": "text"}),
        (in_place, {}),
        (in_place, {"remove_columns": ["text", "id"]}),
        (lambda row, i: {"i": i}, {"with_indices": True}),
        (lambda text, label: {"y": text * label}, {"input_columns": ["text", "label"]}),
        (
            lambda text, i, k: {"y": len(text) + i + k},
            {"input_columns": "text", "with_indices": True, "fn_kwargs": {"k": 2}},
        ),
        (lambda b: {"first": b["id"][:1] * len(b["id"])}, BATCHES),
        (lambda b, i: {"i": i}, BATCHES | {"with_indices": True}),
        (lambda b: {"size": [len(b["id"])]}, {"batched": True, "batch_size": None} | ALL),
        (lambda b: {"size": [len(b["id"])]}, {"batched": True, "batch_size": -1} | ALL),
        (lambda b: {"word": [word for text in b["text"] for word in text.split()]}, BATCHES | ALL),
        (lambda b: {name: cells[:2] for name, cells in b.items()}, BATCHES),
        (lambda b: {name: cells * 2 for name, cells in b.items()}, BATCHES),
        (lambda b: {"id": [i for i in b["id"] if not 5 <= i < 15]}, BATCHES | ALL),
        (chunks_in_place, BATCHES | ALL),
        (lambda b: {"v": np.outer(b["id"], [0.5, 2])}, BATCHES),
        (lambda row: {"y": row["id"]}, {"features": datasets.Features({"y": datasets.Value("float32")})} | ALL),
        (lambda row: {"y": row["id"]}, {"num_proc": 2, "load_from_cache_file": False, "desc": "d"}),
    ],
)
def test_map(function, options):
    theirs = datasets.Dataset.from_dict(COLUMNS).map(function, **options)
    ours = om.dataset(COLUMNS).map(function, **options)
    assert ours[:] == theirs[:]
    assert ours.column_names == theirs.column_names


@pytest.mark.parametrize(
    ("form", "function"),
    [
        ("numpy", lambda b: {"y": b["id"] * 2}),
        ("arrow", lambda t: t.filter(pc.field("label") == 1)),
        ("pandas", lambda df: df.assign(y=df["id"] + df["label"])),
    ],
)
def test_formats(form, function):
    theirs = datasets.Dataset.from_dict(COLUMNS).with_format(form).map(function, **BATCHES).with_format(None)
    assert om.dataset(COLUMNS).map(function, batch_format=form, **BATCHES)[:] == theirs[:]


@pytest.mark.parametrize(
    "step",
    [
        lambda d: d.filter(lambda row: row["label"] == 1),
        lambda d: d.filter(lambda b: [i % 3 == 0 for i in b["id"]], **BATCHES),
        lambda d: d.filter(lambda text, i: len(text) > 0 and i < 9, input_columns="text", with_indices=True),
        lambda d: d.shuffle(seed=7),
        lambda d: d.shuffle(seed=7).select([3, 3, 1]),
        lambda d: d.shard(4, 2),
        lambda d: d.shard(num_shards=4, index=1, contiguous=False),
        lambda d: d.select_columns(["label", "id"]).rename_column("id", "key"),
        lambda d: d.remove_columns("text"),
    ],
)
def test_row_and_column_methods(step):
    ours, theirs = step(om.dataset(COLUMNS)), step(datasets.Dataset.from_dict(COLUMNS))
    assert (ours[:], ours.column_names, ours[-1], ours[[2, 0]]) == (
        theirs[:],
        theirs.column_names,
        theirs[-1],
        theirs[[2, 0]],
    )
