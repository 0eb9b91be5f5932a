"""Memoized calls beside joblib.Memory's: tiny ones, and a hit on a frame with text columns.

python benchmarks/memoize.py [--only tiny|frame] [--calls N] [--rows N] [--repeats N]

Tiny calls are timed by CPU time, in rounds in which the two libraries take turns: first all misses, then all hits.

A frame's hit is timed twice: as the first in a new process, where oncemap also checks its objects' digests and loads
its own modules, and as a later one. pandas is imported before the clock starts.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from importlib.metadata import version
from typing import Any

import joblib

TEXT_TYPES = ("str", "object")
ROUNDS = 20
WIDTH = 12


def square(number: int) -> int:
    return number * number


def padded(text: str) -> str:
    return text.strip().zfill(WIDTH)


def label(number: int, prefix: str = "item") -> dict[str, object]:
    return {"name": f"{prefix}-{padded(str(number))}", "is_even": number % 2 == 0}


def seconds_a_call(function: Callable[[int], object], numbers: range) -> float:
    started = time.process_time()
    for number in numbers:
        function(number)
    return (time.process_time() - started) / len(numbers)


def compare_tiny_calls(calls: int) -> None:
    import oncemap

    size = max(1, calls // ROUNDS)
    rounds = [range(start, start + size) for start in range(0, ROUNDS * size, size)]
    print(f"{ROUNDS * size:,} tiny calls, median of {ROUNDS} rounds")
    print(f"{'function':<34}{'joblib':>10}{'oncemap':>10}{'ratio':>10}")
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        for function, name in ((square, "a square"), (label, "a helper and a global")):
            theirs = joblib.Memory(f"{folder}/joblib", verbose=0).cache(function)
            ours = oncemap.memoize(function, cache=f"{folder}/oncemap")
            for outcome in ("miss", "hit"):
                times = [[seconds_a_call(step, numbers) for step in (theirs, ours)] for numbers in rounds]
                cells = "".join(f"{statistics.median(side) * 1e6:>7.0f} us" for side in zip(*times, strict=True))
                ratio = statistics.median(our_time / their_time for their_time, our_time in times)
                print(f"{f'{name}, {outcome}':<34}{cells}{ratio:>9.2f}x")
            assert all(ours(number) == function(number) for number in rounds[0])


def reviews(rows: int, text: str) -> Any:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    words = np.array(["good", "poor", "fast", "late", "cheap", "sturdy", "returned", "excellent", "as described"])
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "price": rng.random(rows),
            "day": np.datetime64("2024-01-01", "s") + rng.integers(0, 10**7, rows),
            "user": pd.Series([f"user-{number}" for number in rng.integers(0, rows, rows).tolist()], dtype=text),
            "label": pd.Series(rng.choice(words, rows).tolist(), dtype=text),
            "review": pd.Series(list(map(" ".join, rng.choice(words, (rows, 8)).tolist())), dtype=text),
        }
    )


def measure(library: str, folder: str, rows: int, text: str) -> list[float]:
    """The seconds of two calls in this process."""
    import pandas as pd

    if library == "joblib":
        step = joblib.Memory(folder, verbose=0).cache(reviews)
    else:
        import oncemap

        step = oncemap.memoize(reviews, cache=folder)
    seconds, frames = [], []
    for _ in range(2):
        started = time.perf_counter()
        frames.append(step(rows, text))
        seconds.append(time.perf_counter() - started)
    pd.testing.assert_frame_equal(frames[0].tail(1000), frames[1].tail(1000))
    return seconds


def in_new_process(*task: object) -> list[float]:
    command = [sys.executable, __file__, "--measure", json.dumps(task)]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def compare_frames(rows: int, repeats: int) -> None:
    print(f"{rows:,} rows, median of {repeats}, pandas {version('pandas')}")
    print(f"{'text dtype':<12}{'hit':<22}{'joblib':>10}{'oncemap':>10}{'speed-up':>10}")
    for text in TEXT_TYPES:
        with tempfile.TemporaryDirectory() as folder:
            tasks = [(library, f"{folder}/{library}", rows, text) for library in ("joblib", "oncemap")]
            _, *hits = ([in_new_process(*task) for task in tasks] for _ in range(repeats + 1))
        for call, name in enumerate(("first in a process", "later")):
            theirs, ours = (statistics.median(run[side][call] for run in hits) for side in range(2))
            print(f"{text:<12}{name:<22}{theirs * 1e3:>7.0f} ms{ours * 1e3:>7.0f} ms{theirs / ours:>9.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=("tiny", "frame"))
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*json.loads(options.measure))))
        return
    if options.only != "frame":
        compare_tiny_calls(options.calls)
    if options.only != "tiny":
        compare_frames(options.rows, options.repeats)


if __name__ == "__main__":
    main()
