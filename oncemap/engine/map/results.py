"""The entry for a whole result, by which a repeated map reads no data."""

from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from oncemap._digests import digest_of
from oncemap.cache import entries
from oncemap.cache.manifest import Manifest
from oncemap.cache.store.store import Record, Store
from oncemap.engine.call.job import Job
from oncemap.engine.map.columns import NewColumns, merge
from oncemap.engine.map.files import Digests
from oncemap.engine.run import Failure

_KEY_DIGITS = 8


class Result(NamedTuple):
    manifest: Manifest
    seconds_saved: float  # what the calls that it reuses took to make
    rows_computed: int = 0
    invocations: int = 0
    errors: Sequence[Failure] = ()


def entry_name(job: Job, files: Digests | None) -> str:
    """It ends with the start of the key, so that all results of one function are found without reading any."""
    named = "" if files is None else xxh3_128_hexdigest(files.tobytes())
    return digest_of(job.kind, str(job.key), job.input.digest, named)[:-_KEY_DIGITS] + str(job.key)[:_KEY_DIGITS]


def recall(job: Job, original: Manifest, name: str) -> Result | None:
    """The stored result, or its new columns beside an input that differs only in columns that were not read."""
    entry = entries.recall(job.store, name)
    if entry is None:
        return None
    same_input = entry["identity"] == _identity(job, original)
    if same_input and (manifest := entries.stored_manifest(job.store, entry["dataset"])):
        return Result(manifest, entry["seconds"])
    columns = NewColumns.from_record(job.store, entry["made"])
    job.store.hold(columns.stored, columns.refs)
    if entry["basis"] == _basis(job, original, columns) and job.store.has(columns.refs):
        return Result(merge(job, original, columns), entry["seconds"])
    return None


def describe(job: Job, original: Manifest, columns: NewColumns, seconds: float) -> Record:
    """The fields that a map's entry has."""
    return {
        "key": str(job.key),
        "input": original.digest,
        "reads": list(job.input.columns),
        "calls": job.calls,
        "seconds": seconds,
        "identity": _identity(job, original),
        "basis": _basis(job, original, columns),
        "made": columns.to_record(),
    }


def _identity(job: Job, original: Manifest) -> str:
    return digest_of(original.digest, job.options["remove_columns"])


def _basis(job: Job, original: Manifest, columns: NewColumns) -> str:
    """The digest of the input columns that show through where a call left them out."""
    staying = original.columns.keys() - job.removed
    return original.only(name for name in columns.partial if name in staying).digest


def forget(store: Store, key: str) -> list[str]:
    """Drop a function's whole results, on any input. It gives the segments of their calls, which remain."""
    segments = []
    for name in store.entries.digests():
        if name.endswith(key[:_KEY_DIGITS]) and (entry := store.entries.read(name) or {}).get("key") == key:
            store.entries.delete(name)
            segments += entry["segments"]
    return list(dict.fromkeys(segments))
