"""How long a key takes, beside `datasets`' Hasher and raw XXH3, and how that grows with the object graph.

    python benchmarks/keys.py

Needs `datasets` and `transformers`, and downloads two tokenizers. Each time is the best of several runs.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from datasets.fingerprint import Hasher
from transformers import AutoTokenizer
from xxhash import xxh3_128_digest

import oncemap

FIRST_KEY = """
import time, oncemap
LIMIT = 5
def f(row):
    return {"text": row["text"].lower()[:LIMIT]}
start = time.perf_counter()
oncemap.key(f)
print(time.perf_counter() - start)
"""


def best(function: Callable[[Any], object], value: object, runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        function(value)
        times.append(time.perf_counter() - start)
    return min(times)


def compare(work: str, value: object, peer_name: str, peer: Callable[[Any], object], target: str) -> None:
    ours, theirs = best(oncemap.key, value), best(peer, value, 3)
    ratio = f"{theirs / ours:.1f}x faster" if theirs > 1.2 * ours else f"{ours / theirs:.2f}x its time"
    print(f"{work:34} {ours * 1e3:8.1f} ms   {peer_name:7} {theirs * 1e3:8.1f} ms   {ratio:16} {target}")


def tokenizing(name: str) -> Callable[[Any], Any]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    return lambda batch: tokenizer(batch["text"], truncation=True)


def ring(size: int) -> object:
    """Lists that each refer to two others, so that the graph is one cycle and every node is shared."""
    nodes: list[list[object]] = [[number] for number in range(size)]
    for number, node in enumerate(nodes):
        node += [nodes[number - 1], nodes[number * 7 % size]]
    return nodes[0]


def main() -> None:
    xlm, bert = tokenizing("FacebookAI/xlm-roberta-base"), tokenizing("google-bert/bert-base-uncased")
    compare("function with xlm-roberta-base", xlm, "Hasher", Hasher.hash, "target: 10x faster")
    compare("function with bert-base-uncased", bert, "Hasher", Hasher.hash, "")
    array = np.random.default_rng(0).random(50_000_000)
    compare("array of 400 MB", array, "XXH3", xxh3_128_digest, "target: 1.5x its time")
    del array
    words = {f"word {number}": f"meaning {number}" for number in range(1_000_000)}
    compare("dict of a million strings", words, "Hasher", Hasher.hash, "target: no slower")
    del words
    records = [{"id": number, "tags": ["a", str(number)]} for number in range(100_000)]
    compare("list of 100,000 records", records, "Hasher", Hasher.hash, "")
    del records
    for size in (2_000, 20_000, 200_000):
        seconds = best(oncemap.key, ring(size), 3)
        print(f"{f'cyclic graph of {size:,} nodes':34} {seconds * 1e3:8.1f} ms   {seconds / size * 1e6:.1f} us a node")
    with tempfile.TemporaryDirectory() as compiled:  # as after an install, the package's bytecode is on disk
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": compiled}
        first = min(float(subprocess.check_output([sys.executable, "-c", FIRST_KEY], env=env)) for _ in range(7))
    print(f"{'import and first key':34} {first * 1e3:8.1f} ms")


if __name__ == "__main__":
    main()
