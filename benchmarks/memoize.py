"""A memoize hit on a frame with text columns, beside joblib.Memory's.

python benchmarks/memoize.py [--rows N] [--repeats N]

Each hit is timed twice: as the first in a new process, where oncemap also checks its objects' digests and loads its own
modules, and as a later one. pandas is imported before the clock starts.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

TEXT_TYPES = ("str", "object")


def reviews(rows: int, text: str) -> pd.DataFrame:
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
    if library == "joblib":
        import joblib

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*json.loads(options.measure))))
        return
    print(f"{options.rows:,} rows, median of {options.repeats}, pandas {pd.__version__}")
    print(f"{'text dtype':<12}{'hit':<22}{'joblib':>10}{'oncemap':>10}{'speed-up':>10}")
    for text in TEXT_TYPES:
        with tempfile.TemporaryDirectory() as folder:
            tasks = [(library, f"{folder}/{library}", options.rows, text) for library in ("joblib", "oncemap")]
            _, *hits = ([in_new_process(*task) for task in tasks] for _ in range(options.repeats + 1))
        for call, name in enumerate(("first in a process", "later")):
            theirs, ours = (statistics.median(run[side][call] for run in hits) for side in range(2))
            print(f"{text:<12}{name:<22}{theirs * 1e3:>7.0f} ms{ours * 1e3:>7.0f} ms{theirs / ours:>9.2f}x")


if __name__ == "__main__":
    main()
