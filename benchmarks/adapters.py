"""One shuffled epoch of token ids through a DataLoader: `to_torch` beside `datasets` in its torch format.

python benchmarks/adapters.py [--rows N] [--tokens N] [--batch-size N]
"""

import argparse
import tempfile
import time

import datasets
import numpy as np
import pyarrow as pa
import torch

import oncemap as om


def token_table(rows, tokens, ragged):
    generator = np.random.default_rng(0)
    lengths = generator.integers(8, 2 * tokens - 8, rows) if ragged else np.full(rows, tokens)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    ids = generator.integers(0, 30_000, offsets[-1], np.int32)
    return pa.table(
        {
            "input_ids": pa.ListArray.from_arrays(offsets, ids),
            "attention_mask": pa.ListArray.from_arrays(offsets, np.ones(len(ids), np.int8)),
            "label": generator.integers(0, 2, rows),
        }
    )


def pad(rows):
    names = ("input_ids", "attention_mask")
    batch = {name: torch.nn.utils.rnn.pad_sequence([row[name] for row in rows], batch_first=True) for name in names}
    return batch | {"label": torch.stack([row["label"] for row in rows])}


def epoch(data, batch_size, collate):
    started = time.perf_counter()
    loader = torch.utils.data.DataLoader(data, batch_size, shuffle=True, collate_fn=collate)
    total = sum(int(batch["input_ids"].sum()) for batch in loader)
    return time.perf_counter() - started, total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    datasets.disable_progress_bars()
    torch.set_num_threads(1)
    print(f"{options.rows:,} rows of {options.tokens} tokens in batches of {options.batch_size}")
    for name, collate in (("equal lengths", None), ("padded by collate_fn", pad)):
        with tempfile.TemporaryDirectory() as folder:
            table = token_table(options.rows, options.tokens, ragged=collate is not None)
            datasets.Dataset(table).save_to_disk(f"{folder}/hf")
            both = (
                om.dataset(table, cache=f"{folder}/cache").to_torch(),
                datasets.load_from_disk(f"{folder}/hf").with_format("torch"),
            )
            runs = [[epoch(data, options.batch_size, collate) for data in both] for _ in range(options.repeats)]
            (ours, our_total), (theirs, their_total) = map(min, zip(*runs, strict=True))
            assert our_total == their_total
            print(f"{name:<22} to_torch {ours:6.2f} s   datasets {theirs:6.2f} s   {theirs / ours:.1f}x (target 2x)")


if __name__ == "__main__":
    main()
