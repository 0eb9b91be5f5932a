"""Maps beside `datasets` and a bare loop: python benchmarks/maps.py [CASE...]

Only the map is timed, on input that each has already loaded into an empty cache. The bare loop runs the same function
over batches of 1,000 from a memory-mapped Arrow file, and writes its output to one Arrow file.

The word count also runs on Polars, Daft and Ray Data where they are installed. Ray starts only if no network but
loopback is up: unshare -n sh -c 'ip link set lo up && python benchmarks/maps.py words'
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import datasets
import numpy as np
import peers
import pyarrow as pa
import pyarrow.parquet as pq
from timing import main, race, show

import oncemap as om

datasets.disable_progress_bars()
WORDS = np.array(
    """the of and to in is was for that with as on by at from this be are an which or had not but first one their
    its new after who they two been also has have were other when during there into school more time years
    city world between national university unbelievable tokenization reproducibility photosynthesis counterintuitive
    film music""".split()  # noqa: SIM905 - prose is shorter
)
TOKENS = {"input_ids": np.int32, "token_type_ids": np.int8, "attention_mask": np.int8}


def texts(rows):
    """Columns id, text (10 to 60 words) and label."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(10, 61, rows)
    words = pa.array(WORDS).take(rng.integers(0, len(WORDS), lengths.sum()))
    text = pa.compute.binary_join(pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), words), " ")
    return pa.table({"id": np.arange(rows), "text": text, "label": rng.integers(0, 5, rows)})


def save(tables, path):
    writer = None
    for table in tables:
        writer = writer or pa.ipc.new_stream(str(path), table.schema)
        writer.write(table)
    writer.close()
    return str(path)


def size(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def rivals(table, ours, theirs, bare):
    def oncemap(folder):
        data = om.dataset(table, cache=folder)
        return lambda: ours(data)

    def hugging_face(folder):
        data = datasets.Dataset.from_file(save(table.to_batches(10_000), folder / "in.arrow"))
        return lambda: theirs(data)

    return {"oncemap": oncemap, "datasets": hugging_face, "bare loop": bare_loop(table, bare)}


def bare_loop(table, function):
    def loop(folder):
        data = pa.ipc.open_stream(pa.memory_map(save([table], folder / "in.arrow"))).read_all()
        return lambda: save(map(function, data.to_batches(1000)), folder / "out.arrow")

    return loop


def normalise(batch):
    vectors = batch["vector"]
    return {"unit": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)}


def vectors():
    values = np.random.default_rng(0).standard_normal(200_000 * 384, np.float32)
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, 384)})

    def bare(batch):
        unit = normalise({"vector": batch["vector"].flatten().to_numpy().reshape(-1, 384)})["unit"]
        return pa.table({"unit": pa.FixedSizeListArray.from_arrays(unit.ravel(), 384)})

    contest = rivals(
        table,
        lambda data: data.map(normalise, batched=True, batch_format="numpy", progress=False),
        lambda data: data.with_format("numpy").map(normalise, batched=True),
        bare,
    )
    show("normalise 200,000 float32 vectors of 384", race(contest))


def tokens():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")

    def tokenize(batch):
        return tokenizer(batch["text"], truncation=True)

    def inferred(batch):
        return pa.table(dict(tokenize({"text": batch["text"].to_pylist()})))

    def typed(batch):
        columns = tokenize({"text": batch["text"].to_pylist()}).items()
        return pa.table({name: pa.array(lists, pa.list_(pa.from_numpy_dtype(TOKENS[name]))) for name, lists in columns})

    def flattened(batch):
        columns = tokenize({"text": batch["text"].to_numpy(zero_copy_only=False).tolist()})
        offsets = np.cumsum([0, *map(len, columns["input_ids"])], dtype=np.int32)
        flat = {name: np.fromiter(chain.from_iterable(columns[name]), TOKENS[name], offsets[-1]) for name in columns}
        return pa.table({name: pa.ListArray.from_arrays(offsets, values) for name, values in flat.items()})

    table = texts(50_000)
    contest = rivals(
        table,
        lambda data: data.map(tokenize, batched=True, progress=False),
        lambda data: data.map(tokenize, batched=True),
        inferred,
    )
    contest |= {"bare loop, typed": bare_loop(table, typed), "bare loop, flattened": bare_loop(table, flattened)}
    times = race(contest, 7)
    best = min(seconds for name, seconds in times.items() if name.startswith("bare loop"))
    show("bert-base-uncased over 50,000 texts", times | {"the best bare loop": best})


def count_words(row):
    return {"words": row["text"].count(" ") + 1}


def per_row(function):
    return lambda batch: pa.Table.from_pylist([function(row) for row in batch.to_pylist()])


def words():
    table = texts(500_000)
    contest = rivals(
        table,
        lambda data: data.map(count_words, progress=False),
        lambda data: data.map(count_words),
        per_row(count_words),
    )
    show("per-row word count over 500,000 texts", race(contest | peers.in_this_process(table), 5))
    added = {}
    for name in ("oncemap", "datasets"):
        with tempfile.TemporaryDirectory() as folder:
            work = contest[name](Path(folder))
            before = size(folder)
            work()
            added[name] = size(folder) - before
    ours, theirs = added.values()
    print(f"  disk added: oncemap {ours / 1e6:.1f} MB, datasets {theirs / 1e6:.1f} MB: {ours / theirs:.2f}x")
    with peers.on_ray(table) as ray_data:  # last and apart, since its processes use the cores even when idle
        if ray_data:
            show("the same, while Ray is up", race({"oncemap": contest["oncemap"], "Ray Data": ray_data}, 3))


def is_positive(row):
    return row["label"] > 2


def filters():
    contest = rivals(
        texts(1_000_000),
        lambda data: data.filter(is_positive, progress=False),
        lambda data: data.filter(is_positive),
        lambda batch: batch.filter(pa.array([is_positive(row) for row in batch.to_pylist()])),
    )
    show("per-row filter on label over 1,000,000 rows", race(contest, 3))


def start():
    function = "lambda row: {'words': len(row['text'].split())}"
    programs = {
        "oncemap": f"import oncemap as om; om.read('in.parquet').map({function})[0]",
        "datasets": f"import datasets; datasets.Dataset.from_parquet('in.parquet').map({function})[0]",
        "import pyarrow": "import pyarrow",
    }
    with tempfile.TemporaryDirectory() as home:
        pq.write_table(texts(500_000), f"{home}/in.parquet")
        time.sleep(3)  # a file that was written just now is not known by its stat
        env = os.environ | {
            "ONCEMAP_CACHE": f"{home}/ours",
            "HF_DATASETS_CACHE": f"{home}/theirs",
            "HF_HUB_OFFLINE": "1",
        }
        env.pop("PYTHONDONTWRITEBYTECODE", None)

        def process(program):
            command = [sys.executable, "-c", program]
            return lambda _: lambda: subprocess.run(command, cwd=home, env=env, check=True, capture_output=True)

        times = race({name: process(program) for name, program in programs.items()}, 11)
    show("a new process that imports, reads 500,000 texts, maps (a hit) and takes a row", times)


def spin(row):
    total = 0
    for number in range(6500):
        total += number * row["label"]
    return {"total": total}


def workers():
    contest = rivals(
        texts(40_000),
        lambda data: data.map(spin, workers=2, progress=False),
        lambda data: data.map(spin, num_proc=2),
        per_row(spin),
    )
    show("a pure-Python function over 40,000 rows, on two workers (the bare loop is serial)", race(contest, 3))


async def wait(row):
    await asyncio.sleep(0.1)
    return {"answer": row["id"]}


def overlap():
    def oncemap(folder):
        data = om.dataset(texts(2000), cache=folder)
        return lambda: data.map(wait, workers=100, progress=False)

    show("2,000 async calls of 100 ms, 100 at a time", race({"oncemap": oncemap}, 3) | {"ideal": 2.0})


if __name__ == "__main__":
    main([vectors, tokens, words, filters, start, workers, overlap])
