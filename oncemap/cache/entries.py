"""Entries: the records of finished work, which are what users list, pin and remove."""

import time
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from oncemap._digests import digest_of
from oncemap._errors import CacheError, InputError
from oncemap.cache.manifest import Manifest
from oncemap.cache.store.store import Record, Ref, Store

KEY_DIGITS = 8
PACKING_VERSION = 1  # raise it when the stored bytes of a value would be read differently


def publish(store: Store, manifest: Manifest) -> None:
    """Make a manifest loadable by its digest."""
    store.hold_names(manifest, [manifest.digest])
    if store.manifests.read(manifest.digest) is None:
        store.manifests.write(manifest.digest, manifest.record)
    else:
        store.manifests.touch(manifest.digest)


def stored_manifest(store: Store, digest: str) -> Manifest | None:
    """The manifest with this digest, if it and all its objects are there. Clean-up spares them while it lives."""
    record = store.manifests.read(digest)
    if record is None:
        return None
    manifest = Manifest.from_record(store, record)
    refs = manifest.refs
    store.hold_names(manifest, [digest, *(ref.digest for ref in refs)])
    return manifest if store.has(refs) else None


def require_manifest(store: Store, digest: str) -> Manifest:
    """The same, or else a CacheError."""
    if (manifest := stored_manifest(store, digest)) is None:
        raise CacheError(f"dataset {digest} in {store.files.url} has lost some of its data. Run what made it again.")
    return manifest


def find_digest(store: Store, prefix: str) -> str:
    """The one manifest whose digest starts with a prefix."""
    matches = [prefix] if len(prefix) == 32 else [one for one in store.manifests.digests() if one.startswith(prefix)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} datasets start with {prefix!r}: {sorted(matches)[:5]}. Give more digits.")
    if not matches or matches[0].strip("0123456789abcdef") or store.manifests.read(matches[0]) is None:
        raise InputError(f"no dataset {prefix!r} in the cache at {store.files.url}. `oncemap ls` lists what is there.")
    return matches[0]


def remember(
    store: Store, entry: str, kind: str, name: str, manifest: Manifest | None, refs: Iterable[Ref] = (), **detail: Any
) -> None:
    """Record finished work. Clean-up keeps the manifest and ``refs`` for as long as it keeps the entry."""
    if manifest:
        publish(store, manifest)
    record = {
        "kind": kind,
        "name": name,
        "created": time.time(),
        "dataset": manifest and manifest.digest,
        "rows": manifest and manifest.length,
        "objects": list(dict.fromkeys([*(manifest.refs if manifest else ()), *refs])),
    }
    store.entries.write(entry, record | detail)


def of_key(kind: str, key: str) -> str:
    """The name of the entry of a step that runs as a whole."""
    return digest_of(kind, PACKING_VERSION, key)


def variant(entry: str, state: object) -> str:
    """The name of an entry for one state of its inputs. It ends as the entry's does, which may say whose it is."""
    return digest_of(entry, state)[:-KEY_DIGITS] + entry[-KEY_DIGITS:]


@lru_cache(16)  # a miss asks for one name several times
def watched(entry: str) -> str:
    """The name of an entry that has inputs. Release 0.1.0 could not check them all, and does not look there."""
    return variant(entry, "watched")


def is_unwatched(record: Record) -> bool:
    """Whether release 0.1.0 wrote this entry of a map, and so did not note what the calls used."""
    return "state" not in record


def newest(store: Store, entry: str) -> tuple[str, Record | None]:
    """An entry under either of its names, with that name. An unwatched one gives way to the other."""
    plain = store.entries.read(entry)
    if plain and not is_unwatched(plain):
        return entry, plain
    name = watched(entry)
    record = store.entries.read(name)
    return (entry, plain) if plain and not record else (name, record)


def recall(store: Store, entry: str) -> Record | None:
    """An entry, marked as used. Whoever reads it checks that the objects they need are there."""
    record = store.entries.read(entry)
    if record is not None:
        store.entries.touch(entry)
    return record
