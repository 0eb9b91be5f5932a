"""Each example runs as a user would run it, and prints what it promises."""

from pathlib import Path

import pytest

pytest.importorskip("pandas")
pytest.importorskip("sentence_transformers")

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_tokenizing_for_training(script):
    done = script((EXAMPLES / "tokenize_for_training.py").read_text())
    assert "tokenize: 2,000 rows, 2,000 computed" in done.stderr
    assert float(done.stdout.split()[-1]) > 0.9


def test_embedding_a_growing_corpus(script):
    assert script((EXAMPLES / "embed_growing_corpus.py").read_text()).stdout.splitlines() == [
        "first day: 3 embedded, 0 reused",
        "a new file: 2 embedded, 3 reused",
        "one edit: 1 embedded, 4 reused",
        "When does the boat depart? The ferry leaves at ten.",
    ]


def test_pandas_etl(script):
    done = script((EXAMPLES / "pandas_etl.py").read_text())
    assert done.stdout.splitlines() == [
        "after 2024-05-01.csv",
        "  parsing 2024-05-01.csv",
        "  summing 2 orders",
        "after 2024-05-02.csv",
        "  parsing 2024-05-02.csv",
        "  summing 4 orders",
        "with nothing new",
        "{'Lisbon': 17.0, 'London': 25.0, 'Lyon': 5.0}",
    ]
    assert "match_city: 4 rows, 2 computed, 2 reused" in done.stderr


def test_labelling_with_an_api(script):
    pytest.importorskip("openai")
    assert script((EXAMPLES / "label_with_an_api.py").read_text()).stdout.splitlines() == [
        "a trial: 20 billed",
        "a capped run: 50 billed",
        "a look: 90 of 100 rows are done",
        "the rest: 60 billed, ['negative.', 'positive.']",
        "a mended parser: 60 billed, ['negative', 'positive']",
        "a new product: 61 billed",
    ]
