"""Four processes that start one map together, against one process: python benchmarks/sharing.py [folder] [s3].

The S3 part needs s3fs and `minio` on PATH. It starts a server on 127.0.0.1, and gives each process its own local tier.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid

from store import minio
from timing import main

CALLS, ROUNDS = 4000, 3
RANK = """
import json, sys, time
import oncemap as om

def slow(row):
    time.sleep(0.01)
    return {"y": row["x"] * 2}

data = om.dataset({"x": range(int(sys.argv[1]))}, cache=om.Cache(sys.argv[2], **json.loads(sys.argv[3])))
print("ready", flush=True)
input()
result = data.map(slow, progress=False)
assert result["y"] == [2 * x for x in data["x"]]
print(result.run.calls, flush=True)
"""


def together(processes, root, options):
    """The time from the start of the map until every process has read the whole result, and the calls of each."""
    cache, ranks = f"{root}/{uuid.uuid4().hex}", []
    for _ in range(processes):
        own = options and options | {"local": uuid.uuid4().hex}
        command = [sys.executable, "-c", RANK, str(CALLS), cache, json.dumps(own)]
        ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    for rank in ranks:
        rank.stdout.readline()
    started = time.perf_counter()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    calls = [int(rank.stdout.readline()) for rank in ranks]
    seconds = time.perf_counter() - started
    for rank in ranks:
        rank.communicate()
    return seconds, calls


def compare(title, root, options):
    alone, _ = together(1, root, options)
    rounds = [together(4, root, options) for _ in range(ROUNDS)]
    shared = statistics.median(seconds for seconds, _ in rounds)
    print(f"{CALLS:,} calls of 10 ms, {title}\n  one process {alone:.1f} s")
    print(f"  four {shared:.1f} s: {shared / alone:.3f}x that")
    for _, calls in rounds:
        print(f"  calls made: {sum(calls):,} = {' + '.join(map(str, calls))}")


def folder():
    compare("in a folder", ".", {})


def s3():
    with minio() as options:
        compare("on S3", "s3://benchmark", {"storage_options": options})


if __name__ == "__main__":
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        main([folder, s3])
