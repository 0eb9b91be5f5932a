"""Under the patch, a Dataset's map and filter give what they give without it: on a miss, and again on a hit."""

import asyncio
import copy
import datetime
import decimal
import os
import re
import threading
import wave
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oncemap as om

datasets = pytest.importorskip("datasets")
torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")

ROWS = 7


def sample(rows=ROWS):
    features = {
        "text": datasets.Value("string"),
        "n": datasets.Value("int32"),
        "score": datasets.Value("float32"),
        "label": datasets.ClassLabel(names=["no", "yes"]),
        "tags": datasets.List(datasets.Value("string")),
    }
    columns = {
        "text": [f" word {n} " * (1 + n % 3) for n in range(rows)],
        "n": list(range(rows)),
        "score": [n / 4 if n != 2 else None for n in range(rows)],
        "label": [n % 2 for n in range(rows)],
        "tags": [["t"] * (n % 3) for n in range(rows)],
    }
    info = datasets.DatasetInfo(description="mine", features=datasets.Features(features))
    return datasets.Dataset.from_dict(columns, info=info, split="train")


def on_disk(data, folder):
    data.save_to_disk(folder)
    return datasets.load_from_disk(folder)


def seen(data):
    table = data.with_format("arrow")[:]
    about = list(data.features.items()), data.format, str(data.split), data.info.description, len(data.cache_files)
    return repr(table.to_pylist()), table.schema.types, about


def note_call(value=""):
    with open("calls.log", "a") as log:
        log.write(f"{value}\n")


def calls():
    """Those since this was last asked, in any process."""
    log = Path("calls.log")
    noted = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return noted


def assigns_and_returns_another(row):
    row["text"] = row["text"].strip()
    row["extra"] = 1
    return {"length": len(row["text"])}


def edits_and_returns_row(row):
    row["tags"].append("new")
    row["n"] += 1
    del row["score"]
    return row


def edits_a_copy(row):
    new = copy.deepcopy(row)
    new["tags"].append("new")
    new["before"] = len(row["tags"])
    return new


def pops(row):
    return {"moved": row.pop("text")}


def reads_now_and_then(row):
    return {"some": row["text"] if row["n"] % 2 else "-"}


def edits_batch(batch):
    batch["text"][0] = "first"
    return {"size": [len(batch["text"])] * len(batch["text"])}


def edits_frame(frame):
    frame["twice"] = frame["n"] * 2
    return frame


def batch_size_of(batch):
    return {"size": [len(batch["n"])] * len(batch["n"])}


async def awaits(row, index):
    await asyncio.sleep(0)
    return {"index": index + row["n"]}


async def awaits_verdict(row):
    return row["n"] > 2


def odd_values(row):
    moment = datetime.datetime(2020, 1, 1 + row["n"], tzinfo=datetime.UTC)
    return {
        "moment": moment,
        "day": moment.date(),
        "span": datetime.timedelta(seconds=row["n"]),
        "price": decimal.Decimal("1.50"),
        "raw": b"\0",
        "pair": (1, 2),
        "vector": [row["n"] / 3] * 40,
        "odd keys": {"$kind": "tuple", "line\n": float("nan")},
        "half": np.float16(row["n"]),
        "grid": np.full((2, 2), row["n"], np.int16),
        "tensor": torch.ones(2) * row["n"],
        "stamp": pd.Timestamp("2020-01-01 01:02:03.000004", tz="Europe/Paris"),
    }


def other_series(batch):
    return {
        "lists": pd.Series(batch["tags"], dtype=pd.ArrowDtype(pa.list_(pa.string()))),
        "arrow text": pd.Series(batch["text"], dtype=pd.ArrowDtype(pa.string())),
        "with NA": pd.Series(batch["score"], dtype="Float32"),
        "category": pd.Series(batch["text"], dtype="category"),
    }


def tenfold(batch):
    return {"n": [10 * n for n in batch["n"]]}


ALL = ["text", "n", "score", "label", "tags"]
WIDER = datasets.Features({**sample().features, "new": datasets.Value("float16")})
CASES = {
    "by position": lambda ds: ds.map(
        lambda text, at, rank: {"at": at, "r": [rank] * len(at)}, True, True, "text", True, 3
    ),
    "assignment": lambda ds: ds.map(assigns_and_returns_another),
    "row returned": lambda ds: ds.map(edits_and_returns_row),
    "row returned, column removed": lambda ds: ds.map(edits_and_returns_row, remove_columns="n"),
    "removed column returned": lambda ds: ds.map(lambda row: {"n": row["n"]}, remove_columns=["n", "tags"]),
    "copy": lambda ds: ds.map(edits_a_copy, remove_columns="n"),
    "pop": lambda ds: ds.map(pops),
    "spread row": lambda ds: ds.map(lambda row: {**row, "new": 1}, remove_columns="tags"),
    "union": lambda ds: ds.map(lambda row: row | {"new": row["n"]}, remove_columns="n"),
    "row in a cell": lambda ds: ds.map(lambda row: {"all": row}),
    "nothing new": lambda ds: ds.map(lambda row: {}),
    "reads vary": lambda ds: ds.map(reads_now_and_then),
    "batch edited": lambda ds: ds.map(edits_batch, batched=True, batch_size=3),
    "more rows": lambda ds: ds.map(lambda b: {"w": " ".join(b["text"]).split()}, batched=True, remove_columns=ALL),
    "no rows": lambda ds: ds.map(lambda batch: {"n": []}, batched=True, remove_columns=ALL),
    "NumPy's batch size": lambda ds: ds.map(batch_size_of, batched=True, batch_size=np.int64(20)),
    "one batch": lambda ds: ds.map(batch_size_of, batched=True, batch_size=None),
    "drop_last_batch": lambda ds: ds.map(batch_size_of, batched=True, batch_size=3, drop_last_batch=True),
    "num_proc": lambda ds: ds.map(lambda row, at: {"at": at}, with_indices=True, num_proc=2),
    "num_proc batches": lambda ds: ds.map(batch_size_of, batched=True, batch_size=3, num_proc=2),
    "num_proc indices": lambda ds: ds.map(lambda b, at: {"at": at}, True, batched=True, batch_size=3, num_proc=2),
    "num_proc drops": lambda ds: ds.map(batch_size_of, batched=True, batch_size=2, num_proc=2, drop_last_batch=True),
    "table": lambda ds: ds.map(lambda batch: pa.table({"only": batch["n"]}), batched=True),
    "table for a row": lambda ds: ds.map(lambda row: pa.table({"only": [row["n"]]})),
    "frame": lambda ds: ds.map(lambda batch: pd.DataFrame({"only": batch["text"]}), batched=True),
    "polars frame": lambda ds: ds.map(lambda batch: pl.DataFrame({"only": batch["n"]}), batched=True),
    "series": lambda ds: ds.map(lambda batch: {"s": pd.Series(batch["text"]).str.len()}, batched=True),
    "series of other types": lambda ds: ds.map(other_series, batched=True),
    "pandas scalars": lambda ds: ds.map(lambda row: {"span": pd.Timedelta(days=row["n"])}),
    "old types": lambda ds: ds.map(lambda row: {"n": 2.0, "score": 0.1, "label": 1 - row["label"]}),
    "new types": lambda ds: ds.map(lambda b: {"n": b["n"]}, batched=True, try_original_type=False),
    "old types anyway": lambda ds: ds.map(lambda row: {"n": row["n"] + 1}, try_original_type=False),
    "token types": lambda ds: ds.map(lambda row: {"input_ids": [row["n"]], "attention_mask": [1]}),
    "mixed types": lambda ds: ds.map(lambda row: {"any": [row["n"], "text", {"a": 1}]}),
    "first types": lambda ds: ds.map(lambda row: {"x": row["n"] if row["n"] < 2 else 3.0}, writer_batch_size=2),
    "odd values": lambda ds: ds.map(odd_values),
    "image": lambda ds: ds.map(lambda row: {"image": Image.new("P", (3, 2), (row["n"], 0, 0))}),
    "features": lambda ds: ds.map(lambda row: {"new": row["n"]}, features=WIDER),
    "keep_in_memory": lambda ds: ds.map(pops, keep_in_memory=True),
    "fn_kwargs": lambda ds: ds.map(lambda n, by: {"x": n * by}, input_columns=["n"], fn_kwargs={"by": 3}),
    "async": lambda ds: ds.map(awaits, with_indices=True),
    "shuffled": lambda ds: ds.shuffle(0).select(range(5)).map(assigns_and_returns_another),
    "numpy": lambda ds: ds.with_format("numpy", ["n"]).map(lambda row: {"x": row["n"] * row["score"]}),
    "numpy row returned": lambda ds: ds.with_format("numpy").map(lambda batch: batch, batched=True),
    "torch": lambda ds: ds.with_format("torch").map(lambda batch: {"x": batch["n"] / 2}, batched=True),
    "pandas": lambda ds: ds.with_format("pandas").map(edits_frame, batched=True, batch_size=4),
    "arrow": lambda ds: ds.with_format("arrow").map(lambda table: {"only": table["n"]}),
    "transform": lambda ds: ds.with_transform(tenfold).map(lambda row: {"x": row["n"]}),
    "filter": lambda ds: ds.filter(lambda row: re.search("[135]", row["text"])),
    "filter by position": lambda ds: ds.filter(lambda n, at: [one > 2 for one in at], True, False, "n", True, 2),
    "filter of nothing": lambda ds: ds.filter(lambda row: False),
    "filter shuffled": lambda ds: ds.shuffle(0).filter(lambda row, at: row["n"] > at, with_indices=True),
    "filter num_proc": lambda ds: ds.filter(lambda b: [n == b["n"][0] for n in b["n"]], batched=True, num_proc=2),
    "filter numpy": lambda ds: ds.with_format("numpy", ["score", "n"]).filter(lambda row: row["n"].item() > 2),
    "filter pandas": lambda ds: ds.with_format("pandas").filter(lambda row: row["n"] > 2),
    "filter transform": lambda ds: ds.with_transform(tenfold).filter(lambda b: [n > 15 for n in b["n"]], batched=True),
    "filter async": lambda ds: ds.filter(awaits_verdict),
}


ON_DISK_TOO = [case for case in CASES if re.search("filter|num_proc|memory|shuffled|assignment|table|numpy", case)]


@pytest.mark.parametrize(("case", "place"), [*product(CASES, ["memory"]), *product(ON_DISK_TOO, ["disk"])])
def test_the_result_is_that_of_datasets(case, place):
    ours, theirs = (sample() if place == "memory" else on_disk(sample(), name) for name in ("ours", "theirs"))
    expected = seen(CASES[case](theirs))
    with om.patch_datasets():
        missed, miss = CASES[case](ours), om.last_run()
        hit = CASES[case](ours)
    assert seen(missed) == seen(hit) == expected
    assert miss.rows_computed == miss.rows == om.last_run().rows_reused <= ROWS
    assert missed._fingerprint == hit._fingerprint != ours._fingerprint


def test_stored_images_and_arrays_reach_the_function_decoded():
    Image.new("RGB", (4, 3), "red").save("a.jpg")
    features = datasets.Features({"image": datasets.Image(), "grid": datasets.Array2D((1, 2), "int8")})
    data = datasets.Dataset.from_dict({"image": [os.path.abspath("a.jpg")], "grid": [[[1, 2]]]}, features)

    def describe(row):
        return {"same": row["image"], "small": row["image"].resize((1, 1)), "sum": sum(row["grid"][0])}

    for color in ("red", "blue"):
        Image.new("RGB", (4, 3), color).save("a.jpg")
        with om.patch_datasets():
            ours = data.map(describe)
        assert seen(ours) == seen(data.map(describe))
        assert om.last_run().rows_computed == 1


def test_a_sound_in_a_struct_is_read_again_after_its_file_changes():
    pytest.importorskip("torchcodec")
    features = datasets.Features({"turn": {"sound": datasets.Audio()}})
    data = datasets.Dataset.from_dict({"turn": [{"sound": os.path.abspath("a.wav")}]}, features)
    for size in (800, 1600):
        with wave.open("a.wav", "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(2 * size))
        with om.patch_datasets():
            assert data.map(lambda row: {"size": len(row["turn"]["sound"]["array"])})["size"][0] == size


def test_each_split_of_a_dict_is_cached():
    splits = datasets.DatasetDict(train=sample(), test=sample(3))

    def both(data):
        named = data.map(lambda row, split: {"split": split}, with_split=True)
        return {name: seen(part) for name, part in named.filter(lambda row: row["n"]).items()}

    with om.patch_datasets():
        assert both(splits) == both(splits) == (ours := both(splits))
    assert om.last_run().rows_reused == 3
    assert ours == both(splits)


def counts_words(row):
    note_call(row["n"])
    return {"words": len(row["text"].split())}


@pytest.mark.parametrize("options", [{}, {"num_proc": 2}])
def test_only_new_rows_are_computed(options):
    with om.patch_datasets("elsewhere"):
        sample(5).map(counts_words, **options)
        calls()
        grown = sample().remove_columns("tags").shuffle(0).map(counts_words, **options)
    assert sorted(calls()) == ["5", "6"]
    assert grown["words"] == [len(text.split()) for text in grown["text"]]
    assert Path("elsewhere").exists() and not Path("cache").exists()


def test_a_file_that_the_function_reads_changes_the_result_on_disk():
    data = on_disk(sample(), "data")
    with om.patch_datasets():
        for word in ("old", "new"):
            Path("word.txt").write_text(word)
            assert data.map(lambda row: {"word": Path("word.txt").read_text()})[0]["word"] == word


class MyError(Exception):
    pass


def fails_at_four(row):
    note_call(row["n"])
    if row["n"] == 4:
        raise MyError("mine")
    return {"ok": True}


@pytest.mark.parametrize(("method", "options"), [("map", {}), ("filter", {}), ("map", {"num_proc": 2})])
def test_the_users_exception_is_raised_as_it_is_and_finished_calls_are_kept(method, options):
    with om.patch_datasets():
        for _ in range(2):
            calls()
            with pytest.raises(MyError, match=r"^mine$") as caught:
                getattr(sample(), method)(fails_at_four, **options)
    # Another worker may have been stopped before it had made its later calls.
    assert [call for call in calls() if int(call) <= 4 or not options] == ["4"]
    assert not isinstance(caught.value.__context__, om.OncemapError)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ds: ds.map(pops, remove_columns="nothing"),
        lambda ds: ds.filter(pops, input_columns="nothing"),
        lambda ds: ds.map(pops, num_proc=-1),
        lambda ds: ds.map(pops, keep_in_memory=True, cache_file_name="a.arrow"),
        lambda ds: ds.map(pops, no_such_option=1),
        lambda ds: ds.map(lambda row: 3),
        lambda ds: ds.map(lambda row: {"x": row["nothing"]}),
        lambda ds: ds.map(lambda batch: {"x": 1}, batched=True),
        lambda ds: ds.map(lambda batch: {"x": [1]}, batched=True),
        lambda ds: ds.map(lambda row: {"x": None if row["n"] < 2 else 1}, writer_batch_size=2),
    ],
)
def test_a_mistake_gives_the_error_of_datasets(mistake):
    with pytest.raises(Exception) as theirs:
        mistake(sample())
    with om.patch_datasets(), pytest.raises(theirs.type) as ours:
        mistake(sample())
    assert str(ours.value) == str(theirs.value)


def test_a_named_file_is_written_and_then_loaded_without_a_call(capsys):
    with om.patch_datasets():
        first = sample().map(counts_words, cache_file_name="out/words.arrow", new_fingerprint="mine")
        assert (first._fingerprint, first.cache_files) == ("mine", [{"filename": os.path.abspath("out/words.arrow")}])
        assert len(calls()) == ROWS
        second = sample().map(fails_at_four, cache_file_name="out/words.arrow")
        assert second[:] == first[:] and not calls()
        assert "left to datasets, since cache_file_name" in capsys.readouterr().err
        third = sample().map(counts_words, cache_file_name="out/words.arrow", load_from_cache_file=False)
    assert third[:] == first[:] and len(calls()) == ROWS


def test_a_new_fingerprint_names_the_result_on_disk():
    data = on_disk(sample(), "data")
    with om.patch_datasets():
        first = data.map(counts_words, new_fingerprint="mine", num_proc=2)
        assert data.map(fails_at_four, new_fingerprint="mine")[:] == first[:]
    assert len(calls()) == ROWS


def only_notes(row):
    note_call(row["n"])


def returns_what_notes_return(row):
    return note_call(row["n"])


class Name(str):
    pass


def gives_a_subclass_later(row):
    note_call(row["n"])
    row["n"] += 1
    return {"name": Name("x") if row["n"] > 3 else "y"}


def holds_a_generator():
    numbers = (number for number in range(100))
    return lambda row: note_call(row["n"]) or {"number": next(numbers)}


LEFT = {
    "returns None": lambda ds: ds.map(only_notes, num_proc=2),
    "is called for its effects": lambda ds: ds.map(returns_what_notes_return),
    "called for its effects": lambda ds: ds.map(returns_what_notes_return, num_proc=2),
    "cannot store the": lambda ds: ds.map(gives_a_subclass_later),
    "cannot make a key": lambda ds: ds.map(holds_a_generator()),
    "with_rank": lambda ds: ds.map(lambda row, rank: counts_words(row) | {"r": rank}, with_rank=True, num_proc=2),
    "with_transform": lambda ds: ds.with_transform(dict).filter(counts_words),
}


@pytest.mark.parametrize("reason", LEFT)
def test_what_is_left_to_datasets_says_why_and_calls_once_for_each_row(reason, capsys):
    expected = seen(LEFT[reason](sample()))
    calls()
    with om.patch_datasets():
        assert seen(LEFT[reason](sample())) == expected
        assert sorted(calls()) == list(map(str, range(ROWS)))
        lines = [line for line in capsys.readouterr().err.splitlines() if "left to datasets" in line]
        assert len(lines) == 1 and reason in lines[0] and om.last_run() is None
        assert seen(LEFT[reason](sample())) == expected


def test_a_value_that_cannot_be_keyed_can_be_ignored():
    numbers = (number for number in range(100))
    function = om.transform(lambda row: {"open": numbers is not None}, ignore="numbers")
    with om.patch_datasets():
        assert sample().map(function)[:] == sample().map(function)[:]
    assert om.last_run().rows_reused == ROWS


@pytest.mark.parametrize("keep_in_memory", [False, True])
def test_state_that_a_map_in_memory_builds_up_is_built_each_time(keep_in_memory):
    data = on_disk(sample(), "data") if keep_in_memory else sample()

    def vocabulary_of(data):
        vocabulary = {}
        data.map(lambda row: {"id": vocabulary.setdefault(row["text"], len(vocabulary))}, keep_in_memory=keep_in_memory)
        return vocabulary

    with om.patch_datasets(), pytest.warns(UserWarning, match="changed its own state"):
        assert len(vocabulary_of(data)) == len(vocabulary_of(data)) == ROWS


def test_disable_caching_and_mode_off_store_nothing(monkeypatch, cache_dir):
    with om.patch_datasets():
        with monkeypatch.context() as changed:
            changed.setattr(datasets.fingerprint, "_CACHING_ENABLED", True)  # so that it is put back
            datasets.disable_caching()
            sample().map(counts_words)
        monkeypatch.setenv("ONCEMAP_MODE", "off")
        sample().map(counts_words)
    assert len(calls()) == 2 * ROWS and not cache_dir.exists()


def test_verify_mode_finds_a_function_that_differs(monkeypatch):
    with om.patch_datasets():
        sample().map(function := lambda row: {"noise": os.urandom(8)})
        monkeypatch.setenv("ONCEMAP_MODE", "verify")
        with pytest.raises(om.CacheError, match="no longer gives"):
            sample().map(function)


def test_other_methods_of_datasets_are_not_cached(cache_dir):
    with om.patch_datasets():
        sample().shuffle(0).flatten_indices().class_encode_column("n").cast_column("score", datasets.Value("float64"))
        assert sample().map(remove_columns="n").filter().column_names == ["text", "score", "label", "tags"]
    assert not cache_dir.exists()


def test_patches_nest_and_are_taken_back():
    original = datasets.Dataset.map
    with om.patch_datasets("outer"):
        with om.patch_datasets("inner"):
            sample().map(pops)
        assert not Path("outer").exists()
        thread = threading.Thread(target=lambda: sample().map(pops))
        thread.start()
        thread.join()
    assert Path("inner").exists() and Path("outer").exists()
    assert datasets.Dataset.map is original


def test_the_patch_is_in_no_key():
    data = sample()

    def keys():
        stream = data.to_iterable_dataset().map(pops).filter(pops)
        functions = (lambda: data.map(pops), lambda: datasets.Dataset.map(data, pops), lambda: next(iter(stream)))
        return [str(om.key(function)) for function in (*functions, datasets.Dataset, datasets.Dataset.filter)]

    with om.patch_datasets():
        patched = keys()
    assert patched == keys()


@pytest.mark.parametrize("form", [None, "numpy", "torch", "pandas", "polars", "transform"])
@pytest.mark.parametrize("batched", [False, True])
def test_oncemap_filter_keeps_what_their_filter_keeps(form, batched):
    data = sample().shuffle(0)
    data = data.with_transform(tenfold) if form == "transform" else data.with_format(form)

    def is_large(row):
        return [n > 3 for n in row["n"]] if batched else row["n"] > 3

    reference = data.with_format("pandas") if form == "polars" else data  # their filter cannot cut rows from Polars
    ours, theirs = om.filter(data, is_large, batched=batched), reference.filter(is_large, batched=batched)
    assert seen(ours)[:2] == seen(theirs)[:2] and 0 < len(ours) < ROWS
    assert (ours.format, ours.features, ours.split, ours.info) == (data.format, data.features, data.split, data.info)


@pytest.mark.parametrize("form", [None, "numpy"])
def test_oncemap_filter_of_streams_stays_lazy_and_typed(form):
    streams = datasets.IterableDatasetDict(train=sample().to_iterable_dataset().with_format(form))
    kept = om.filter(streams, lambda row: note_call() or row["n"] > 3)["train"]
    assert not calls() and kept.features == sample().features
    assert [row["n"] for row in kept] == [4, 5, 6]


def test_oncemap_map_says_that_it_writes_no_named_file():
    with pytest.warns(UserWarning, match="no file is written"):
        om.map(sample(), lambda row: {}, cache_file_name="out.arrow")
