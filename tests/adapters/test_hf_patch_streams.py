"""Under the patch, an IterableDataset gives the rows, errors and states that it gives without it."""

import collections
import io
import itertools
import pickle
import random
import re
import threading
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest

import oncemap as om

datasets = pytest.importorskip("datasets")
torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")

ROWS = 23


def rows(shards):
    for n in itertools.chain(*shards):
        yield {"n": n, "text": f"word {n}", "tags": ["t"] * (1 + n % 2)}


def generated(count=ROWS):
    shards = [range(count // 2), range(count // 2, count)]
    return datasets.IterableDataset.from_generator(rows, gen_kwargs={"shards": shards})


def typed():
    return datasets.Dataset.from_list(list(generated())).to_iterable_dataset(num_shards=2)


def note_call(row):
    with open("calls.log", "a") as log:
        log.write(f"{row['n']}\n")


def calls():
    log = Path("calls.log")
    noted = list(map(int, log.read_text().split())) if log.exists() else []
    log.unlink(missing_ok=True)
    return noted


def doubles(row):
    note_call(row)
    return {"twice": 2 * row["n"]}


def assigns(row):
    row["n"] = -1
    row["tags"].append("new")
    return {"pair": (1, np.float32(2))}


def returns_row(row):
    row["new"] = row.pop("text")
    return row


def sizes(batch, indices):
    return {"size": [len(batch["n"])] * len(indices), "index": indices}


async def awaits(row):
    return {"twice": 2 * row["n"]}


CASES = {
    "by position": lambda ds: ds.map(
        lambda n, at: {"x": [a + b for a, b in zip(n, at, strict=True)]}, True, "n", True, 4
    ),
    "assignment": lambda ds: ds.map(assigns),
    "row returned": lambda ds: ds.map(returns_row, remove_columns="n"),
    "batches": lambda ds: ds.map(sizes, with_indices=True, batched=True, batch_size=5),
    "drop_last_batch": lambda ds: ds.map(sizes, with_indices=True, batched=True, batch_size=5, drop_last_batch=True),
    "NumPy's batch size": lambda ds: ds.map(sizes, with_indices=True, batched=True, batch_size=np.int64(5)),
    "more rows": lambda ds: ds.select_columns("text").map(
        lambda b: {"text": b["text"] * 2}, batched=True, batch_size=4
    ),
    "async": lambda ds: ds.map(awaits),
    "torch": lambda ds: ds.with_format("torch").map(lambda row: {"x": row["n"] / 2}),
    "numpy batches": lambda ds: ds.with_format("numpy").map(lambda b: {"x": b["n"] / 2}, batched=True, batch_size=4),
    "arrow": lambda ds: ds.with_format("arrow").map(lambda table: table.select(["n"]), batched=True, batch_size=4),
    "pandas": lambda ds: ds.with_format("pandas").map(lambda frame: frame.assign(x=frame["n"] + 1)),
    "chain": lambda ds: ds.map(doubles).filter(lambda row: row["twice"] % 3).shuffle(0, buffer_size=1).map(assigns),
    "filter": lambda ds: ds.filter(lambda row, at: re.search("[12]", row["text"]) and at > 1, with_indices=True),
    "filter batches": lambda ds: ds.filter(lambda n: [one % 3 for one in n], False, "n", True, 4),
    "filter arrow": lambda ds: ds.with_format("arrow").filter(lambda t: pc.greater(t["n"], 4), batched=True),
}


def each_row_and_state(data):
    return [(repr(row), data.state_dict()) for row in data]


@pytest.mark.parametrize("source", [generated, typed])
@pytest.mark.parametrize("case", CASES)
def test_rows_and_states_are_those_of_datasets(case, source):
    theirs = CASES[case](source())
    with om.patch_datasets():
        ours = CASES[case](source())
    assert ours.features == theirs.features
    expected = list(map(repr, theirs)) if case == "async" else each_row_and_state(theirs)
    for _ in range(2):
        assert (list(map(repr, ours)) if case == "async" else each_row_and_state(ours)) == expected
    assert om.last_run().rows_reused == om.last_run().rows > 0


@pytest.mark.parametrize("case", ["batches", "more rows", "arrow", "filter", "by position"])
def test_a_checkpoint_resumes_as_in_datasets(case):
    theirs = CASES[case](typed())
    state = each_row_and_state(theirs)[6][1]
    with om.patch_datasets():
        ours = CASES[case](typed())
    ours.load_state_dict(state)
    theirs.load_state_dict(state)
    assert list(map(repr, ours)) == list(map(repr, theirs))


def test_it_stays_lazy_and_computes_only_new_rows():
    with om.patch_datasets():
        assert next(iter(generated(10**9).map(doubles)))["twice"] == 0
        assert calls() == [0]
        assert len(list(generated().map(doubles))) == ROWS
        assert calls() == list(range(1, ROWS))


def test_loader_workers_share_the_cache():
    with om.patch_datasets():
        data = pickle.loads(pickle.dumps(typed().map(dict))).map(doubles)
    for expected_calls in (ROWS, 0):
        loader = torch.utils.data.DataLoader(data, batch_size=None, num_workers=2, multiprocessing_context="fork")
        assert sorted(row["twice"] for row in loader) == list(range(0, 2 * ROWS, 2))
        assert len(calls()) == expected_calls


def fails_at_nine(row):
    return {"x": 1 / (row["n"] - 9)}


@pytest.mark.parametrize("is_upstream", [False, True])
def test_an_error_comes_as_it_is_after_the_rows_before_it(is_upstream):
    data = generated().map(fails_at_nine) if is_upstream else generated()
    with om.patch_datasets():
        data = data.map(doubles if is_upstream else fails_at_nine)
    given = []
    with pytest.raises(ZeroDivisionError):
        given.extend(row["n"] for row in data)
    assert given == list(range(9))


def test_random_augmentation_is_new_in_each_epoch(capsys):
    with om.patch_datasets():
        data = generated().map(lambda row: note_call(row) or {"noise": random.random()})
    assert len({row["noise"] for _ in range(3) for row in data}) == 3 * ROWS
    assert calls() == 3 * list(range(ROWS))
    assert "left to datasets, since it draws random numbers" in capsys.readouterr().err


def numbering():
    seen = {}
    return lambda row: note_call(row) or {"id": seen.setdefault(row["text"], len(seen))}


def locks_later(row):
    note_call(row)
    return {"lock": threading.Lock() if row["n"] > 5 else None}


def holding_a_generator():
    numbers = (number for number in range(100))
    return lambda row: note_call(row) or {"number": next(numbers)}


def with_locks(data):
    return datasets.IterableDataset.from_generator(
        lambda: (row | {"lock": threading.Lock() if row["n"] > 5 else None} for row in data)
    )


LEFT = {
    "cannot store": lambda ds: ds.map(locks_later),
    "cannot make a key": lambda ds: ds.map(holding_a_generator()),
    "keeps state": lambda ds: ds.map(numbering()),
    "more than data": lambda ds: with_locks(ds).map(lambda row: doubles(dict(row))),
}


@pytest.mark.filterwarnings("ignore:.*changed its own state")
@pytest.mark.parametrize("reason", LEFT)
def test_what_is_left_to_datasets_says_why_and_calls_once_for_each_row(reason, capsys):
    expected = [row | {"lock": None} for row in LEFT[reason](generated())]
    calls()
    with om.patch_datasets():
        assert [row | {"lock": None} for row in LEFT[reason](generated())] == expected
    assert calls() == list(range(ROWS))
    assert re.search(f"left to datasets, since .*{reason}", capsys.readouterr().err)


def stream_of(make):
    return datasets.IterableDataset.from_generator(lambda: ({"cell": make()} for _ in range(3)))


def test_a_sound_reaches_the_function_as_a_working_decoder():
    pytest.importorskip("torchcodec")
    sounds = [{"array": np.zeros(800), "sampling_rate": 8000}] * 2
    features = datasets.Features({"sound": datasets.Audio(sampling_rate=4000)})
    data = datasets.Dataset.from_dict({"sound": sounds}, features).to_iterable_dataset()
    with om.patch_datasets():
        assert [row["size"] for row in data.map(lambda row: {"size": len(row["sound"]["array"])})] == [400, 400]


class Document:
    def title(self):
        return "old"


def test_an_edit_to_the_class_of_a_cell_is_seen(monkeypatch):
    with om.patch_datasets():
        titles = stream_of(Document).map(lambda row: {"title": row["cell"].title()})
    assert {row["title"] for row in titles} == {"old"}
    monkeypatch.setattr(Document, "title", lambda self: "new")
    assert {row["title"] for row in titles} == {"new"}


def opened(file_format, frames=1):
    first, *others = (Image.new("RGB", (4, 4), (80 * frame, 0, 0)) for frame in range(frames))
    first.save(file := io.BytesIO(), file_format, save_all=bool(others), append_images=others)
    return Image.open(file)


@pytest.mark.parametrize(("file_format", "frames"), [("PNG", 1), ("JPEG", 1), ("GIF", 1), ("GIF", 3)])
def test_an_image_keeps_what_its_file_said(file_format, frames):
    def describe(row):
        names = ("format", "n_frames", "is_animated", "text", "quantization")
        return {"cell": repr([getattr(row["cell"], name, "none") for name in names])}

    images = stream_of(lambda: opened(file_format, frames))
    expected = list(images.map(describe))
    with om.patch_datasets():
        assert list(images.map(describe)) == list(images.map(describe)) == expected
    assert frames > 1 or om.last_run().rows_reused == 3


EDITS_IN_PLACE = {
    "image": (lambda: opened("JPEG"), lambda image: image.thumbnail((2, 2)), lambda image: image.size),
    "set": (lambda: {1}, lambda cell: cell.add(2), repr),
    "bytearray": (bytearray, lambda cell: cell.append(2), repr),
    "array": (lambda: np.array([2, 1]), lambda cell: cell.sort(), repr),
    "tensor": (lambda: torch.ones(2), lambda cell: cell.unsqueeze_(0), repr),
}


@pytest.mark.parametrize("case", EDITS_IN_PLACE)
def test_a_cell_that_is_edited_in_place_is_edited_in_every_row(case):
    make, edit, describe = EDITS_IN_PLACE[case]

    def edits(cell):
        edit(cell)
        return {}

    def described():
        return [describe(row["cell"]) for row in stream_of(make).map(edits, input_columns="cell")]

    expected = described()
    with om.patch_datasets():
        assert described() == described() == expected


@pytest.mark.parametrize(
    "make",
    [collections.Counter, collections.UserDict, lambda: torch.ones(1, requires_grad=True)],
    ids=["Counter", "UserDict, as from a tokenizer", "tensor with gradients"],
)
def test_a_new_cell_keeps_its_type(make):
    with om.patch_datasets():
        data = generated(2).map(lambda row: {"cell": [make()]})
    for row in [*data, *data]:
        assert (type(row["cell"][0]), repr(row["cell"][0])) == (type(make()), repr(make()))
