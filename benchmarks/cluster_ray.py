"""A CPU-bound map on one Ray cluster: oncemap's actors against Ray Data's tasks and its actors.

It needs `ray[data]`. Ray looks for an outside address, so run it as:  .ci/offline python benchmarks/cluster_ray.py
The cluster's start is not timed, and nor is loading the input. Starting and releasing actors is.
"""

import argparse
import os
import sys

import peers
import pyarrow as pa
from timing import race, show

import oncemap as om

BLOCKS_PER_CPU = 8


def work(row):
    total = 0
    for step in range(10_000):
        total += step * row["x"] % 7
    return {"y": total}


class Work:
    def __call__(self, row):
        return work(row)


def compare(ray, rows, rounds):
    table, cpus = pa.table({"x": range(rows)}), int(ray.cluster_resources()["CPU"])
    results = {}

    def ours(folder):
        data, workers = om.dataset(table, cache=folder), om.Workers(cpus, kind="ray")
        return lambda: results.update(ours=sum(data.map(work, workers=workers, progress=False)["y"]))

    def theirs(function, **options):
        def rival(_):
            size = -(-rows // (BLOCKS_PER_CPU * cpus))
            blocks = [table.take(list(range(start, min(rows, start + size)))) for start in range(0, rows, size)]
            data = ray.data.from_arrow(blocks).materialize()
            return lambda: results.update({function: data.map(function, **options).materialize()})

        return rival

    pool = ray.data.ActorPoolStrategy(size=cpus)
    rivals = {"oncemap": ours, "Ray Data, tasks": theirs(work), "Ray Data, actors": theirs(Work, compute=pool)}
    times = race(rivals, rounds)
    assert results["ours"] == results[work].sum("y") == results[Work].sum("y")
    show(f"{rows:,} rows of arithmetic on {cpus} CPUs", times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000 * os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not peers.is_installed("Ray Data", "ray") or not peers.is_cut_off():
        sys.exit(1)
    with peers.ray_cluster() as ray:
        compare(ray, arguments.rows, arguments.rounds)
