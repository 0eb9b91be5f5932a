"""Tell local paths from URLs, and keep a URL's credentials out of messages."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from oncemap._errors import InputError
from oncemap.cache.store import places
from oncemap.cache.store.places import is_url as is_url

if TYPE_CHECKING:
    from collections.abc import Mapping


def as_text(path: object) -> str:
    """A path or URL as a string; local ones, `file://` URLs included, as a plain path with `~` expanded."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"expected a path or URL, not {type(path).__name__}. For data in memory use om.dataset.")
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    if text.startswith("file://"):
        from urllib.request import url2pathname

        text = text.removeprefix("file://").removeprefix("localhost")
        return text if os.path.exists(text) else url2pathname(text)
    return text if is_url(text) else os.path.expanduser(text)


def is_http(url: str) -> bool:
    return url.rpartition("::")[2].startswith(("http://", "https://"))


def public(path: str) -> str:
    """`path` without the user, password and query of any URL in it."""
    if not is_url(path):
        return path
    return re.sub(rf"{places.LOGIN}|\?[^/]*=.*" + (r"|[?#].*" if is_http(path) else ""), "", path)


def inner_name(path: str) -> str:
    """The part of a path or chained URL (`zip://a.csv::b.zip`) whose extension gives the format."""
    return next(part for part in public(path).split("::") if "://" in part) if is_url(path) else path


def reason(error: BaseException, path: str, storage_options: object = None) -> str:
    """What an error says, without any credentials that it repeats."""
    if is_url(path):
        return places.reason(error, path, storage_options)
    return (getattr(error, "strerror", None) or str(error)).strip().rstrip(".") or type(error).__name__


def filesystem(url: str, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    from fsspec.core import url_to_fs

    try:
        system, key = url_to_fs(url, **(storage_options or {}))
    except Exception as error:  # Each backend has errors of its own.
        raise InputError(f"{public(url)}: cannot be reached: {reason(error, url, storage_options)}.") from None
    system.invalidate_cache()
    return system, key
