"""Shuffled epochs of padded token ids: `to_tf` beside `to_tf_dataset` of `datasets`, with workers and without.

python benchmarks/adapters_tf.py [--rows N] [--batch-size N] [--epochs N]

The first epoch includes building the dataset and starting the workers.
"""

import argparse
import tempfile
import time

import numpy as np
import pyarrow as pa


def pad(rows):
    ids = np.zeros((len(rows), max(len(row["input_ids"]) for row in rows)), np.int64)
    for line, row in zip(ids, rows, strict=True):
        line[: len(row["input_ids"])] = row["input_ids"]
    return {"input_ids": ids, "label": np.array([row["label"] for row in rows])}


def epochs(make, count, **options):
    seconds, started = [], time.perf_counter()
    batches = make(columns="input_ids", label_cols="label", shuffle=True, collate_fn=pad, **options)
    for _ in range(count):
        total = sum(int(ids.sum()) for ids, _ in batches.as_numpy_iterator())
        seconds.append(time.perf_counter() - started)
        started = time.perf_counter()
    return seconds, total


def main():
    import datasets
    import tensorflow as tf

    import oncemap as om

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    datasets.disable_progress_bars()
    list(tf.data.Dataset.range(1))  # so that neither pays for starting TensorFlow
    generator = np.random.default_rng(0)
    offsets = np.concatenate([[0], generator.integers(8, 248, options.rows).cumsum()]).astype(np.int32)
    ids = pa.ListArray.from_arrays(offsets, generator.integers(0, 30_000, offsets[-1], np.int32))
    table = pa.table({"input_ids": ids, "label": generator.integers(0, 2, options.rows)})
    print(f"{options.rows:,} rows of about 128 tokens in batches of {options.batch_size}")
    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset(table).save_to_disk(f"{folder}/hf")
        both = om.dataset(table, cache=f"{folder}/cache").to_tf, datasets.load_from_disk(f"{folder}/hf").to_tf_dataset
        for workers in (2, 0):
            runs = [epochs(make, options.epochs, batch_size=options.batch_size, num_workers=workers) for make in both]
            (ours, our_total), (theirs, their_total) = runs
            assert our_total == their_total
            for name, a, b in (("first epoch", ours[0], theirs[0]), ("best epoch", min(ours), min(theirs))):
                figures = f"to_tf {a:6.2f} s   to_tf_dataset {b:6.2f} s   {b / a:.1f}x"
                print(f"{workers} workers, {name:<12} {figures}{' (target 1x)' if workers else ''}")


if __name__ == "__main__":
    main()
