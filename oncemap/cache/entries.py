"""Entries: the records of finished work, which are what users list, pin and remove."""

import time
from collections.abc import Iterable
from typing import Any

from oncemap._errors import InputError
from oncemap.cache.frame import Frame
from oncemap.cache.store.store import Record, Ref, Store


def publish(store: Store, frame: Frame) -> None:
    """Make a frame loadable by its digest."""
    store.hold_names(frame, [frame.digest])
    if store.manifests.read(frame.digest) is None:
        store.manifests.write(frame.digest, frame.manifest)
    else:
        store.manifests.touch(frame.digest)


def stored_frame(store: Store, digest: str) -> Frame | None:
    """The frame with this digest, if it and all its objects are there. Clean-up spares them while it lives."""
    manifest = store.manifests.read(digest)
    if manifest is None:
        return None
    frame = Frame.from_manifest(store, manifest)
    refs = frame.refs
    store.hold_names(frame, [digest, *(ref.digest for ref in refs)])
    return frame if store.has(refs) else None


def find_digest(store: Store, prefix: str) -> str:
    """The one manifest whose digest starts with a prefix."""
    matches = [prefix] if len(prefix) == 32 else [one for one in store.manifests.digests() if one.startswith(prefix)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} datasets start with {prefix!r}: {sorted(matches)[:5]}. Give more digits.")
    if not matches or matches[0].strip("0123456789abcdef") or store.manifests.read(matches[0]) is None:
        raise InputError(f"no dataset {prefix!r} in the cache at {store.files.url}. `oncemap ls` lists what is there.")
    return matches[0]


def remember(
    store: Store, entry: str, kind: str, name: str, frame: Frame | None, refs: Iterable[Ref] = (), **detail: Any
) -> None:
    """Record finished work. Clean-up keeps the frame and ``refs`` for as long as it keeps the entry."""
    if frame:
        publish(store, frame)
    record = {
        "kind": kind,
        "name": name,
        "created": time.time(),
        "dataset": frame and frame.digest,
        "rows": frame and frame.length,
        "objects": list(dict.fromkeys([*(frame.refs if frame else ()), *refs])),
    }
    store.entries.write(entry, record | detail)


def recall(store: Store, entry: str) -> Record | None:
    """An entry, marked as used. Whoever reads it checks that the objects they need are there."""
    record = store.entries.read(entry)
    if record is not None:
        store.entries.touch(entry)
    return record
