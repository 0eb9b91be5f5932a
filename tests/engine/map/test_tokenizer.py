"""The main job, with a real tokenizer and real files."""

import pytest

import oncemap as om

pytest.importorskip("transformers")

PROGRAM = """
    import sys, oncemap as om
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    calls = []

    @om.transform(batched=True, batch_size=16)
    def tokenize(batch):
        calls.append(1)
        return tokenizer(batch["text"], truncation=True)

    before = om.key(tokenize)
    for _ in range(2):
        results = [om.read(name).map(tokenize) for name in sys.argv[1:]]
        print(len(calls))
        calls.clear()
    assert om.key(tokenize) == before
    for result in results:
        assert result["input_ids"] == tokenizer(result["text"], truncation=True)["input_ids"]
    if sys.argv[1] == "test.csv":
        spread = om.read("test.csv").map(tokenize, workers=2, refresh=True)
        assert spread[:] == results[0][:] and spread.run.calls == 3
"""


def test_three_splits_are_tokenized_once(script):
    splits = ["train.parquet", "validation.jsonl", "test.csv"]
    for split in splits:
        om.dataset({"text": [f"Review {i} of {split}. " * (1 + i * 4) for i in range(40)]}).write(split)
    assert script(PROGRAM, *splits).stdout.split() == ["9", "0"]
    assert script(PROGRAM, *reversed(splits)).stdout.split() == ["0", "0"]
