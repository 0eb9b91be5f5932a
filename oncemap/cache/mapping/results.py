"""The entry for a whole result, by which a repeated map reads no data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oncemap._digests import digest_of
from oncemap.cache import entries
from oncemap.cache.frame import Frame
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.made import Made, basis, identity, merge
from oncemap.cache.run import Failure
from oncemap.cache.store.store import Record, Store

_KEY_DIGITS = 8


class Result(NamedTuple):
    frame: Frame
    seconds: float  # what the calls that it reuses took to make
    computed: int = 0
    invocations: int = 0
    errors: Sequence[Failure] = ()
    reason: str | None = None


def entry_name(job: Job, files: str) -> str:
    """It ends with the start of the key, so that all results of one function are found without reading any."""
    return digest_of(job.kind, str(job.key), job.input.digest, files)[:-_KEY_DIGITS] + str(job.key)[:_KEY_DIGITS]


def recall(job: Job, whole: Frame, name: str) -> Result | None:
    entry = entries.recall(job.store, name)
    if entry is None:
        return None
    if entry["identity"] == identity(job, whole) and (frame := entries.stored_frame(job.store, entry["dataset"])):
        return Result(frame, entry["seconds"])
    made = Made.from_json(job.store, entry["made"])
    job.store.hold(made.frame, made.refs)
    if entry["basis"] == basis(job, whole, made.partial) and job.store.has(made.refs):
        return Result(merge(job, whole, made), entry["seconds"])
    return None


def remember(job: Job, whole: Frame, name: str, made: Made, result: Result, scope: str, segments: list[str]) -> None:
    entries.remember(
        job.store,
        name,
        job.kind,
        job.name,
        result.frame,
        made.refs,
        key=str(job.key),
        scope=scope,
        segments=segments,
        input=whole.digest,
        reads=list(job.input.columns),
        calls=job.calls,
        seconds=result.seconds,
        identity=identity(job, whole),
        basis=basis(job, whole, made.partial),
        made=made.to_json(),
    )


def of_key(store: Store, key: str) -> Iterator[tuple[str, Record]]:
    """A function's whole results, on any input, with their names."""
    for name in store.entries.digests():
        if name.endswith(key[:_KEY_DIGITS]) and (entry := store.entries.read(name) or {}).get("key") == key:
            yield name, entry


def forget(job: Job) -> None:
    """Drop the function's whole results: they would go on serving calls that are being refreshed."""
    for name, _ in of_key(job.store, str(job.key)):
        job.store.entries.delete(name)
