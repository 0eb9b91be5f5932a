"""What a change costs beside the whole: python benchmarks/growth.py [CASE...]"""

import gc
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from maps import size, texts
from timing import main, race, show

import oncemap as om

FILES, FILE_ROWS, NIGHTS = 100, 20_000, 5
WRITERS = {
    "parquet": pq.write_table,
    "csv": pa.csv.write_csv,
    "jsonl": lambda table, path: table.to_pandas().to_json(path, orient="records", lines=True),
}


def is_long(row):
    return len(row["text"]) > 120


def count_words(row):
    return {"words": row["text"].count(" ") + 1}


def nightly():
    """Each later night runs in the same process, as the first did, so neither pays for imports."""
    every = texts((FILES + NIGHTS) * FILE_ROWS)
    for format, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as home:
            folder, cache = Path(home, "in"), Path(home, "cache")
            folder.mkdir()
            paths = [folder / f"{day:03}.{format}" for day in range(FILES + NIGHTS)]
            costs = []
            for day, path in enumerate(paths):
                write(every.slice(day * FILE_ROWS, FILE_ROWS), str(path))
                if day == 0:
                    night(path, Path(home, "imports"))
                if day >= FILES:
                    paths[day - FILES].unlink()
                if day >= FILES - 1:
                    time.sleep(3)  # a file that was written just now is not known by its stat
                    costs.append(night(folder, cache))
        (cpu, disk), later = costs[0], np.array(costs[1:])
        shares = np.median(later, axis=0) / costs[0]
        print(f"read, filter and map {FILES} {format} files of {FILE_ROWS:,} rows")
        print(f"  the first night: {cpu:.2f} s of CPU, {disk / 1e6:.0f} MB")
        print(f"  one arrives and the oldest goes: {shares[0]:.1%} of that CPU, {shares[1]:.1%} of that disk")


def night(path, cache):
    gc.collect()
    before, started = size(cache), time.process_time()
    om.read(path, cache=cache).filter(is_long, progress=False).map(count_words, progress=False)
    return time.process_time() - started, size(cache) - before


def past():
    def miss(cache, number):
        data = om.dataset({"text": [f"{number} {row}" for row in range(10)]}, cache=cache)
        started = time.perf_counter()
        data.map(count_words, progress=False)
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        for cache, inputs in ((few, 20), (many, 1000)):
            for number in range(inputs):
                miss(cache, number)
        times = [[miss(cache, -number) for cache in (few, many)] for number in range(1, 27)]
    after_few, after_many = map(statistics.mean, zip(*times, strict=True))
    print(f"a 10-row miss, the mean of 26: {after_few * 1000:.1f} ms after 20 earlier inputs")
    print(f"  {after_many * 1000:.1f} ms after 1,000: {after_many / after_few:.2f}x")


STREAM = """
import sys, time
import oncemap as om

def count_words(row):
    return {"words": row["text"].count(" ") + 1}

started = time.perf_counter()
counted = om.stream(sys.argv[1], cache=sys.argv[2]).map(count_words, progress=False)
rows = sum(map(len, counted.iter_batches(65_536, batch_format="arrow")))
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(rows, time.perf_counter() - started, int(peak) * 1024)
"""


def long_stream():
    """Each pass is a new process. Its peak is all that is resident, mapped files included."""
    base, seconds = texts(1_000_000), {}
    with tempfile.TemporaryDirectory() as home:
        for million in range(50):
            Path(home, str(million // 5)).mkdir(exist_ok=True)
            ids = pa.array(np.arange(len(base)) + million * len(base)).cast(pa.string())
            text = pa.compute.binary_join_element_wise(
                ids, base["text"].take(np.random.default_rng(million).permutation(len(base))), " "
            )
            pq.write_table(pa.table({"text": text}), f"{home}/{million // 5}/{million}.parquet", row_group_size=100_000)
        for source in (f"{home}/0", home):
            with tempfile.TemporaryDirectory() as cache:
                for turn in ("first", "second"):
                    done = subprocess.run(
                        [sys.executable, "-c", STREAM, source, cache], check=True, capture_output=True
                    )
                    rows, taken, peak = map(float, done.stdout.split())
                    growth = f", {taken / seconds[turn]:.1f}x" if turn in seconds else ""
                    seconds[turn] = taken
                    print(f"a stream of {rows:,.0f} rows, {turn} pass: {taken:.1f} s{growth}")
                    print(f"  a peak of {peak / 1e6:.0f} MB, against a bound of {400 + 16 * rows / 1e6:.0f} MB")
                    print(f"  {size(cache) / rows:.1f} bytes a row in the cache")


def costly(row):
    total = 0
    for letter in row["text"]:
        total = (total * 31 + ord(letter)) % 1_000_003
    return {"total": total}


def second_pass():
    with tempfile.TemporaryDirectory() as home:
        pq.write_table(texts(1_000_000), f"{home}/in.parquet", row_group_size=100_000)
        source = om.stream(f"{home}/in.parquet", cache=f"{home}/cache")
        mapped = source.map(costly, progress=False)
        ways = {
            "row by row": lambda stream: sum(1 for _ in stream),
            "in Arrow batches": lambda stream: sum(1 for _ in stream.iter_batches(10_000, batch_format="arrow")),
        }
        for way, read in ways.items():
            contest = {"oncemap": mapped, "reading the source": source}
            times = race({name: lambda _, it=stream, read=read: lambda: read(it) for name, stream in contest.items()})
            show(f"a second pass over 1,000,000 texts, {way}", times)


if __name__ == "__main__":
    main([nightly, past, long_stream, second_pass])
