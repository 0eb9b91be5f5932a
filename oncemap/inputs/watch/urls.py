"""What a step reads and writes through fsspec. Backends override its methods, so it is their lookup that is watched."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from oncemap.inputs.input import Aspect, Input
from oncemap.inputs.names import is_http, public
from oncemap.inputs.watch import replacing, uses
from oncemap.inputs.watch.listeners import Listener, of_a_read, reporting_to
from oncemap.inputs.watch.origins import Origin

_READS: dict[str, Aspect] = {
    **dict.fromkeys(("open", "cat", "cat_file", "cat_ranges", "read_bytes", "read_text", "read_block"), "url"),
    **dict.fromkeys(("head", "tail", "get", "get_file", "download", "size", "sizes", "checksum", "ukey"), "url"),
    **dict.fromkeys(("exists", "lexists", "isfile", "isdir", "info", "stat"), "url kind"),
    **dict.fromkeys(("ls", "listdir", "glob", "find", "walk"), "names"),
}
# Each with the place of its target among the arguments.
_WRITES = {"pipe": 0, "pipe_file": 0, "write_bytes": 0, "write_text": 0, "put": 1, "put_file": 1, "upload": 1}
_COPIES = ("get", "get_file", "download", "put", "put_file", "upload")  # their local side is seen as any file is
_SEEN_AS_FILES = {"file", "local"}


def install() -> None:
    """It is asked again at each import, since a call may be the first to use fsspec."""
    base = getattr(sys.modules.get("fsspec.spec"), "AbstractFileSystem", None)
    if base and not replacing.is_replaced(base):
        replacing.replace(base, "__getattribute__", _get)


def _get(system: Any, name: str) -> Any:
    found = object.__getattribute__(system, name)
    if (name in _READS or name in _WRITES) and callable(found) and of_a_read() and _is_remote(system):
        return partial(_call, system, name, found)
    return found


def _is_remote(system: Any) -> bool:
    """One that wraps another, such as an archive or a cache, uses that one's methods, which are seen."""
    protocols = {system.protocol} if isinstance(system.protocol, str) else set(system.protocol)
    return protocols.isdisjoint(_SEEN_AS_FILES) and "fo" not in vars(system) and "fs" not in vars(system)


def _call(system: Any, name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    uses.report(of_a_read(), sys._getframe(1), _tell, system, name, args, kwargs)
    if name in _COPIES:
        return method(*args, **kwargs)
    with reporting_to(()):  # one method is made of others
        return method(*args, **kwargs)


def _tell(listener: Listener, origin: Origin, system: Any, name: str, args: Any, kwargs: Any) -> None:
    if origin.is_by_us:  # oncemap's readers say what they read
        return
    place = _WRITES.get(name, 0)
    target = args[place] if len(args) > place else kwargs.get("path", kwargs.get("rpath", ()))
    mode = (args[1] if len(args) > 1 else kwargs.get("mode", "rb")) if name == "open" else "w" * (name in _WRITES)
    for path in target if isinstance(target, list | tuple | dict) else [target]:
        url = system.unstrip_protocol(system._strip_protocol(path))
        if public(url) != url or _has_options(system, url):
            if not set(mode) & set("wxa"):
                why = f"it read {public(url)} with credentials or options, which are not stored to check it with"
                listener.watch.add(Input("url", public(url), "").in_doubt(why))
        elif set(mode) & set("wx"):
            uses.written(listener, origin, url)
        elif "a" not in mode:
            aspect = "tree" if _READS[name] == "url" and kwargs.get("recursive") else _READS[name]
            listener.trail().saw(aspect, url, origin.keepers, certain=aspect != "url kind")


def _has_options(system: Any, url: str) -> bool:
    """Whether it is set up by more than the URL, and the configuration that a later check would have too."""
    from fsspec.config import apply_config

    implied = apply_config(type(system), type(system)._get_kwargs_from_urls(url))
    given = {name: value for name, value in system.storage_options.items() if value and implied.get(name) != value}
    tuning = ("block_size", "cache_type", "default_block_size", "default_cache_type", "use_listings_cache")
    return bool(given.keys() - set(tuning) or (system.storage_args and not is_http(url)))
