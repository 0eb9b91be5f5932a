"""Where a cache is: its path or URL, the same fit to print, and the platform's folder for caches."""

import os
import re
import sys
from collections.abc import Iterator, Mapping

from oncemap._errors import InputError

# The user and password of a URL. Secret keys often hold slashes, so after "user:" all but a port runs on to the "@".
LOGIN = r"(?<=://)(?:[^/\n]*@|[^/:@\[\s]*:(?!:|\d*/)(?:(?!://)[^@\s])*@)"


def user_folder() -> str:
    if sys.platform == "linux":  # platformdirs gives the same, but importing it would take a third of a hit's time
        home = os.environ.get("XDG_CACHE_HOME", "").strip()
        return os.path.join(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "oncemap")
    import platformdirs

    return platformdirs.user_cache_dir("oncemap")


def is_url(place: str) -> bool:
    return "://" in place and re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", place) is not None


def located(place: object, argument: str) -> str:
    """An absolute path, or a URL that is not a local folder."""
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"{argument} must be a path or URL, not {type(place).__name__}.")
    text = os.fsdecode(place)
    if not text.strip() or "\0" in text:
        raise InputError(f"{argument} is {text!r}, which is not a path or URL.")
    if text.startswith(("file://", "local://")):
        from urllib.request import url2pathname

        text = url2pathname(text.partition("://")[2].removeprefix("localhost"))
    if not is_url(text):
        return os.path.abspath(os.path.expanduser(text))
    if not text.partition("://")[2].strip("/"):
        raise InputError(f"{argument} is {text!r}, which names no bucket or folder. Add one: {text}NAME.")
    return text.rstrip("/")


def public(text: str) -> str:
    """Text without the user, password and query of any URL in it."""
    return re.sub(rf"{LOGIN}|\?[^\s'\"]*=[^\s'\"]*", "", text)


def reason(error: BaseException, url: str, options: object = None) -> str:
    """What a backend's error says, without the password or storage options that it may quote."""
    text = public(f"{type(error).__name__}: {error}").strip().rstrip(".")
    passwords = [login[:-1].partition(":")[2] for login in re.findall(LOGIN, url)]
    # A parser ends the host at a slash, and may quote the start of the password as a bad port.
    for secret in sorted(_texts([options, passwords, [one.split("/") for one in passwords]]), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str) and len(value) > 3:
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)
