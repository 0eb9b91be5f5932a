"""A file that appears whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from oncemap._errors import InputError
from oncemap.inputs.names import is_url


def staged(path: str, storage_options: Mapping[str, Any] | None) -> AbstractContextManager[str]:
    """A local path to write to. It becomes `path` if the block ends without an error."""
    return _remote(path, storage_options) if is_url(path) else _local(path)


def _temporary_name() -> str:
    return f".{uuid.uuid4().hex}.tmp"  # Hidden, so that one left by a kill is never read as data.


@contextmanager
def _local(path: str) -> Iterator[str]:
    target = os.path.realpath(path)  # Write through a link, as open() would.
    if not os.path.basename(path) or (os.path.exists(target) and not os.path.isfile(target)):
        raise InputError(f"{path}: is a folder or a device. Give the name of a file.")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = os.path.join(os.path.dirname(target), _temporary_name())
    try:
        with open(temporary, "xb"), suppress(OSError):
            shutil.copymode(target, temporary)  # A private file stays private.
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with suppress(OSError):
            os.remove(temporary)


@contextmanager
def _remote(url: str, storage_options: Mapping[str, Any] | None) -> Iterator[str]:
    """fsspec publishes a file even when its writer raised, so nothing is sent until all is written."""
    from oncemap.inputs.remote import Remote

    with tempfile.TemporaryDirectory() as folder:
        yield (local := os.path.join(folder, "data"))
        with Remote(url, storage_options).request() as (system, key):
            _upload(system, local, key)


def _upload(system: Any, local: str, key: str) -> None:
    from fsspec import AbstractFileSystem

    renames = type(system).mv is not AbstractFileSystem.mv
    copies = type(system).cp_file is not AbstractFileSystem.cp_file
    if system.async_impl or not (renames or copies):  # An object store shows an upload only once it is complete.
        system.put_file(local, key)
        return
    folder, slash, _ = key.rpartition("/")
    if folder:
        system.makedirs(folder, exist_ok=True)
    temporary = folder + slash + _temporary_name()
    try:
        system.put_file(local, temporary)
        (system.mv if renames else system.cp_file)(temporary, key)
    finally:
        with suppress(OSError):
            system.rm_file(temporary)
