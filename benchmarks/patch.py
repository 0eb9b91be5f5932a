"""`Dataset.map` under `patch_datasets`, beside the same map without it.

python benchmarks/patch.py [miss hit]
"""

import os

import datasets
from timing import main, race, show

import oncemap as om

ROWS = int(os.environ.get("ROWS", 100_000))
datasets.disable_progress_bars()


def encode(row):
    return {"input_ids": [len(word) * 1000 for word in row["text"].split()]}


def encode_batch(batch):
    return {"input_ids": [[len(word) * 1000 for word in text.split()] for text in batch["text"]]}


def texts():
    return datasets.Dataset.from_dict({"text": [f"text number {n} " * 20 for n in range(ROWS)]})


def compare(title, is_warm):
    data = texts()
    for function, batched in ((encode, False), (encode_batch, True)):

        def theirs(function=function, batched=batched):
            data.map(function, batched=batched)

        def ours(folder, theirs=theirs):
            def work():
                with om.patch_datasets(folder):
                    theirs()

            if is_warm:
                work()
            return work

        times = race({"oncemap": ours, "datasets": lambda folder, theirs=theirs: theirs}, rounds=3)
        show(f"{title}, {ROWS:,} rows in memory, batched={batched}", times)


def miss():
    compare("A miss", is_warm=False)


def hit():
    compare("A hit", is_warm=True)


if __name__ == "__main__":
    main([miss, hit])
