"""A second map with worker processes, against `datasets`: python benchmarks/warm.py [case ...]

It needs datasets and transformers, and downloads BERT's tokenizer. The target is 1.0x or less.
"""

import itertools
import random

import datasets
from timing import main, race, show
from transformers import AutoTokenizer

import oncemap as om

datasets.disable_progress_bars()


def _second_map(rows):
    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
    words, choose = sorted(word for word in tokenizer.vocab if word.isalpha()), random.Random(0).choices
    data = datasets.Dataset.from_dict({"text": [" ".join(choose(words, k=40)) for _ in range(rows)]})
    lengths = itertools.count(64)  # each map has a function of its own

    def tokenize(batch, length):
        return tokenizer(batch["text"], truncation=True, max_length=length)

    def options():
        return {"batched": True, "num_proc": 2, "fn_kwargs": {"length": next(lengths)}}

    def ours(folder):
        om.map(data, tokenize, cache=folder, progress=False, **options())
        return lambda: om.map(data, tokenize, cache=folder, progress=False, **options())

    def theirs(folder):
        data.map(tokenize, cache_file_name=str(folder / "first.arrow"), **options())
        return lambda: data.map(tokenize, cache_file_name=str(folder / "second.arrow"), **options())

    show(f"a second map that tokenizes {rows:,} texts, with num_proc=2", race({"oncemap": ours, "datasets": theirs}))


def small():
    _second_map(2_000)


def large():
    _second_map(50_000)


if __name__ == "__main__":
    main([small, large])
