"""The paths among the arguments of native code and of subprocesses, which use files unseen."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from oncemap.inputs import variables
from oncemap.inputs.input import look
from oncemap.inputs.names import is_http, is_url, public
from oncemap.inputs.watch import commands, uses
from oncemap.inputs.watch.folders import can_be_input
from oncemap.inputs.watch.listeners import Listener
from oncemap.inputs.watch.origins import Origin

_LONGEST = 4096
_FILE_NAME = re.compile(r"[^\s\"'<>|{}]*[^\s\"'<>|{}./]\.[A-Za-z]\w{0,11}")
_IN_QUERY = re.compile(r"(?i)(?:\b(?:from|join|attach|database|to|read_\w+|\w+_scan)[\s(\[]+|',\s*)'([^'\n]+)(?=')")


def texts_in(arguments: Sequence[Any], lists_too: bool = False) -> Iterator[str]:
    """The arguments that could be paths, and those that a query quotes. A list counts if it starts with a file."""
    for argument in arguments:
        if type(argument) in (list, tuple):
            if lists_too and any(map(os.path.isfile, texts_in(argument[:1]))):
                yield from texts_in(argument)
        elif issubclass(type(argument), str | bytes | os.PathLike):
            text = os.fspath(argument)
            if type(text) is str and "'" in text and len(text) < 16 * _LONGEST:
                yield from _IN_QUERY.findall(text)
            if 0 < len(text) < _LONGEST and (name := os.fsdecode(text)).isprintable():
                yield name


def _could_be_file(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text)) and "://" not in text


def _is_spelt_as_path(text: str) -> bool:
    """A plain word is not taken for a folder, since a column may well be called as one is."""
    return ("/" in text or os.sep in text) and bool(text.strip("./\\~* "))


def to_native(listener: Listener, origin: Origin, texts: list[str]) -> bool:
    """It gives whether any of the texts is clearly a path."""
    are_paths = [_hand(listener, origin, os.path.expanduser(text), _is_spelt_as_path(text)) for text in texts]
    return any(are_paths)


def _hand(listener: Listener, origin: Origin, path: str, may_be_folder: bool) -> bool:
    if not can_be_input(path):
        return False
    if is_url(path):
        return _hand_url(listener, origin, path)
    if "*" in path and not os.path.lexists(path):
        is_glob = _could_be_file(path) and (_is_spelt_as_path(path) or any(glob.iglob(path)))
        if is_glob:
            uses.read(listener, origin, path, "tree")
        return is_glob
    is_there = os.path.isfile(path) or (may_be_folder and os.path.isdir(path))
    if is_there or (_could_be_file(path) and not os.path.lexists(path)):
        listener.trail().handed(path, uses.keepers_of(listener, origin, path))
    return is_there or (_could_be_file(path) and _is_spelt_as_path(path))


def _hand_url(listener: Listener, origin: Origin, url: str) -> bool:
    """Only a file in a store that fsspec reaches as it is. Text that merely looks like a URL is never fetched."""
    is_for_tables = any(frame.f_globals["__name__"].startswith(("polars", "pyarrow")) for frame in origin.frames)
    is_read = is_for_tables and not any(re.search("write|sink", name) for name in origin.functions())
    has_options = is_read and any(frame.f_locals.get("storage_options") for frame in origin.frames)
    if not is_read or is_http(url) or public(url) != url or has_options:
        return False
    uses.read(listener, origin, url, "url")
    return True


def to_library(listener: Listener, origin: Origin, texts: list[str]) -> list[str]:
    """This gives the texts that are files, or could be."""
    files = [text for text in texts if can_be_input(text) and (_could_be_file(text) or os.path.isfile(text))]
    for path in files:
        listener.trail().name(path, origin.keepers)
    return files


def to_subprocess(listener: Listener, origin: Origin, arguments: Any, folder: Any) -> None:
    given = [arguments] if isinstance(arguments, str | bytes | os.PathLike) else list(arguments)
    command = commands.parse([os.fsdecode(word) for word in given])
    for name in command.variables:
        if variables.counts(name, for_library=True):
            listener.watch.read_variable(name, origin.keepers)
    program, *rest = command.words
    if not os.path.dirname(program):
        listener.watch.add(look("program", program), origin.keepers)
    elif program != sys.executable:
        rest += [program, f"{program}.exe"] if os.name == "nt" and not os.path.splitext(program)[1] else [program]
    # A path may be an option's value, as in --rules=a.txt, @list.txt or movie=a.mp4.
    texts = [part for word in texts_in(rest) for part in dict.fromkeys([word, word.rpartition("=")[2].lstrip("@")])]
    for text in filter(None, texts):
        path = os.path.join(os.fsdecode(folder), text) if folder and not is_url(text) else text
        is_handed = _hand(listener, origin, path, may_be_folder=bool(text.strip("./\\~* ")))
        if not is_handed and _is_new_in_a_folder(path):  # an output need have no extension
            listener.trail().handed(path, uses.keepers_of(listener, origin, path))


def _is_new_in_a_folder(path: str) -> bool:
    return can_be_input(path) and not os.path.lexists(path) and os.path.isdir(os.path.dirname(path))
