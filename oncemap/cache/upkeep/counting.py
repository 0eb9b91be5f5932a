"""The calls that a cache has under a key."""

from typing import NamedTuple

import numpy as np

from oncemap.cache import acceptances, segments
from oncemap.cache.acceptances import Reading
from oncemap.cache.upkeep.survey import Survey, scope_of


class Holding(NamedTuple):
    calls: int
    readings: list[Reading]


def held_under(survey: Survey, key: str) -> Holding:
    """With those of the keys that were accepted for it. Finished and unfinished runs count alike."""
    keys = {key, *(earlier.key for earlier in acceptances.earlier_keys(survey.store, key))}
    histories = survey.records("runs").values()
    runs = [(of, run) for history in histories for of, run in history.get("recent", {}).items() if of in keys]
    entries = [(entry["key"], entry) for entry in survey.records("entries").values() if entry.get("key") in keys]
    scopes = {run.get(name) for _, run in (*runs, *entries) for name in ("scope", "whole")}
    scopes |= {scope_of(name) for _, entry in entries for name in entry.get("segments", ())}
    listed = (segment for scope in sorted(filter(None, scopes)) for segment in segments.listed(survey.store, scope))
    tables = (survey.store.open(segment.name, segment.digest) for segment in listed)
    digests = [table["high"].to_numpy() for table in tables if table is not None]
    steps = any(entry["kind"] in ("memo", "snapshot") for _, entry in entries)
    readings = [Reading.of(run) for of, run in (*runs, *entries) if of == key and "scope" in run]
    calls = len(np.unique(np.concatenate(digests))) if digests else int(steps)
    return Holding(calls, [reading for place, reading in enumerate(readings) if reading not in readings[:place]])
