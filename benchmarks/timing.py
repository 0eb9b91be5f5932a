"""Timing rivals side by side, and printing how they compare."""

import gc
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def race(rivals, rounds=5):
    """Each rival's median time. A rival is given an empty folder, and returns the work to time. They take turns."""
    times = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, prepare in rivals.items():
            with tempfile.TemporaryDirectory() as folder:
                work = prepare(Path(folder))
                gc.collect()
                # A virtual machine hands idle memory back to its host, and getting it again is slow. Without this,
                # a rival's time depends on how much memory the one before it has just freed.
                np.ones(2**30, np.uint8)
                started = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - started)
                del work
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}  # the first round warms up


def show(title, times):
    ours = times["oncemap"]
    print(f"{title}\n  oncemap {ours:.4g} s")
    for name, seconds in times.items():
        if name != "oncemap":
            ratio = ours / seconds
            print(f"  {name} {seconds:.4g} s: oncemap takes {ratio:.2f}x that, or is {1 / ratio:.2f}x as fast")


def main(cases):
    """Run the cases named on the command line, or all."""
    named = {case.__name__: case for case in cases}
    for name in sys.argv[1:] or named:
        named[name]()
