"""Two common preprocessing recipes, with only `ds.map(...)` changed to `om.map(ds, ...)`."""

import random
from itertools import chain

import pytest

import oncemap as om

datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")

WORDS = ["the", "river", "Zürich", "flows", "past", "old", "mills", "and", "unbelievably", "quiet", "1999", "towns,"]


def sentence(generator, least, most):
    return " ".join(generator.choices(WORDS, k=generator.randint(least, most)))


def assert_same(ours, theirs):
    assert list(ours.features.items()) == list(theirs.features.items())
    assert ours[:] == theirs[:]


def hit(data, function, **options):
    return om.map(data, function, max_calls=0, **options)


def test_language_model_packing():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    generator, block = random.Random(0), 32
    raw = datasets.DatasetDict(
        {
            split: datasets.Dataset.from_dict({"text": [sentence(generator, 0, 40) for _ in range(rows)]})
            for split, rows in (("train", 2300), ("validation", 70))
        }
    )

    def tokenize(batch):
        return tokenizer(batch["text"])

    def group(batch):
        joined = {name: list(chain(*batch[name])) for name in batch}
        total = len(joined["input_ids"]) // block * block
        blocks = {name: [ids[at : at + block] for at in range(0, total, block)] for name, ids in joined.items()}
        blocks["labels"] = blocks["input_ids"].copy()
        return blocks

    def pack(mapper):
        return mapper(mapper(raw, tokenize, batched=True, remove_columns=["text"]), group, batched=True)

    theirs = pack(datasets.DatasetDict.map)
    for ours in (pack(om.map), pack(hit)):
        for split in raw:
            assert_same(ours[split], theirs[split])
    assert len(theirs["train"]) > 1000


def test_question_answering_windows():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    generator, rows = random.Random(1), []
    for number in range(60):
        before, answer = sentence(generator, 1, 60) + " ", f"answer number {number}"
        answers = {"text": [answer], "answer_start": [len(before)]} if number % 7 else {"text": [], "answer_start": []}
        context = f"{before}{answer} {sentence(generator, 1, 60)}"
        rows.append({"id": str(number), "question": sentence(generator, 2, 5), "context": context, "answers": answers})
    raw = datasets.Dataset.from_list(rows).shuffle(seed=0)

    def windows(batch):
        found = tokenizer(
            batch["question"],
            batch["context"],
            truncation="only_second",
            max_length=48,
            stride=12,
            padding="max_length",
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        found["example_id"], found["start_positions"], found["end_positions"] = [], [], []
        for window, row in enumerate(found.pop("overflow_to_sample_mapping")):
            sides = found.sequence_ids(window)
            offsets = [span if sides[at] == 1 else None for at, span in enumerate(found["offset_mapping"][window])]
            first = last = 0
            for start, text in zip(batch["answers"][row]["answer_start"], batch["answers"][row]["text"], strict=True):
                starts = [at for at, span in enumerate(offsets) if span and span[0] == start]
                ends = [at for at, span in enumerate(offsets) if span and span[1] == start + len(text)]
                first, last = (starts[0], ends[0]) if starts and ends else (0, 0)
            found["offset_mapping"][window] = offsets
            found["example_id"].append(batch["id"][row])
            found["start_positions"].append(first)
            found["end_positions"].append(last)
        return found

    options = {"batched": True, "batch_size": 16, "remove_columns": raw.column_names}
    ours, theirs = om.map(raw, windows, **options), raw.map(windows, **options)
    assert_same(ours, theirs)
    assert_same(hit(raw, windows, **options), theirs)
    answered = [row for row in ours if row["start_positions"]]
    assert len(ours) > 2 * len(raw) and len(answered) > 40
    for row in answered:
        span = row["input_ids"][row["start_positions"] : row["end_positions"] + 1]
        assert tokenizer.decode(span) == f"answer number {row['example_id']}"
