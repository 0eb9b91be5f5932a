"""Paths and URLs as text, and the same fit to print and to store."""

import os
import re
from collections.abc import Iterator, Mapping

from oncemap._errors import InputError

# In these, as in abfs://container@account, a name without a password is part of the place.
_NOT_A_USER = r"(?!(?:(?<=abfs://)|(?<=abfss://)|(?<=az://)|(?<=wasb://)|(?<=wasbs://))[^/:@]*@)"
# The user and password of a URL. Secret keys often hold slashes, so after "user:" all but a port runs on to the "@".
_LOGIN = rf"(?<=://){_NOT_A_USER}(?:[^/\n]*@|[^/:@\[\s]*:(?!:|\d*/)(?:(?!://)[^@\s])*@)"


def is_url(name: str) -> bool:
    return "://" in name and re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", name) is not None


def is_http(url: str) -> bool:
    return url.rpartition("::")[2].startswith(("http://", "https://"))


def has_wildcard(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def as_name(given: object, argument: str = "a file's name") -> str:
    """A path or URL as a string. A local one, ``file://`` URLs included, is a plain path with ``~`` expanded."""
    if not isinstance(given, str | bytes | os.PathLike):
        raise InputError(f"{argument} must be a path or URL, not {type(given).__name__}.")
    name = os.fsdecode(given)
    if not name.strip() or "\0" in name:
        raise InputError(f"{argument} is {name!r}, which is not a path or URL.")
    return os.path.expanduser(without_file_scheme(name))


def without_file_scheme(name: str) -> str:
    if not name.startswith(("file://", "local://")):
        return name
    from urllib.request import url2pathname

    path = name.partition("://")[2].removeprefix("localhost")
    return path if os.path.exists(path) else url2pathname(path)


def public(name: str) -> str:
    """A path, or a URL without its user, password and query."""
    return _redacted(name) if is_url(name) else name


def _redacted(url: str) -> str:
    query = r"[?#].*" if is_http(url) else r"\?[^/]*=.*"  # elsewhere a question mark may be a wildcard
    return re.sub(f"{_LOGIN}|{query}", "", url)


def reason(error: BaseException, name: str = "", storage_options: object = None) -> str:
    """What an error about a place says, without the password or storage options that a backend may quote."""
    if not is_url(name):
        return (getattr(error, "strerror", None) or str(error)).strip().rstrip(".") or type(error).__name__
    text = re.sub(r"[^\s'\"]+", lambda word: _redacted(word[0]), f"{type(error).__name__}: {error}")
    passwords = [login[:-1].partition(":")[2] for login in re.findall(_LOGIN, name)]
    # A parser ends the host at a slash, and may quote the start of the password as a bad port.
    secrets = _texts([storage_options, passwords, [password.split("/") for password in passwords]])
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text.strip().rstrip(".")


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str) and len(value) > 3:
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)


def is_readers_name(function: str) -> bool:
    """Whether native code is called as if it read files. That is only ever a reason to watch it more closely."""
    return bool(re.search(r"(?<!th)read(?!y)|load(?!s)|open|(?<!pro)file|capture", function, re.I))
