"""The per-row word count on engines that keep no cache. Each is given the texts in memory, and leaves its result there.

Polars and Daft call a function on each text, which is their usual and quickest form. Ray Data calls it on each row.
"""

import logging
import os
from contextlib import contextmanager
from importlib.util import find_spec

import psutil

os.environ |= {
    "DO_NOT_TRACK": "1",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_PROGRESS_BAR": "0",
    "SCARF_NO_ANALYTICS": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes Ray keep to the loopback address
}


def words_in(text):
    return text.count(" ") + 1


def polars(table):
    import polars as pl

    frame = pl.from_arrow(table)
    return lambda: frame.select(words=pl.col("text").map_elements(words_in, return_dtype=pl.Int64))


def daft(table):
    import daft

    frame, count = daft.from_arrow(table), daft.func(words_in, return_dtype=daft.DataType.int64())
    return lambda: frame.select(count(frame["text"]).alias("words")).collect()


def is_installed(name, module):
    if not (found := find_spec(module)):
        print(f"{name} is left out: {module} is not installed")
    return bool(found)


def in_this_process(table):
    """Rivals for ``race``, by name."""
    known = [("Polars", "polars", lambda _: polars(table)), ("Daft", "daft", lambda _: daft(table))]
    return {name: rival for name, module, rival in known if is_installed(name, module)}


def is_cut_off():
    """Ray looks for an outside address, whatever it is told."""
    if others := [name for name, card in psutil.net_if_stats().items() if card.isup and name != "lo"]:
        print(f"Ray Data is left out: {others[0]} is up. Run under `unshare -n`, with only loopback up")
    return not others


@contextmanager
def ray_cluster():
    """A cluster of this machine alone."""
    import ray

    ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", logging_level="ERROR")
    try:
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield ray
    finally:
        ray.shutdown()


@contextmanager
def on_ray(table):
    """A rival for ``race`` on a cluster whose start is not timed. None if there can be none."""
    if not is_installed("Ray Data", "ray") or not is_cut_off():
        yield None
        return

    def rival(_):
        blocks = [table.select(["text"]).slice(start, 50_000) for start in range(0, len(table), 50_000)]
        data = ray.data.from_arrow(blocks).materialize()
        return lambda: data.map(lambda row: {"words": row["text"].count(" ") + 1}).materialize()

    with ray_cluster() as ray:
        yield rival
