"""Telling the right watches of a use. Nothing here may raise, since the step's own operation must go ahead."""

import os
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from oncemap.inputs import variables
from oncemap.inputs.input import FILE_ASPECTS, Aspect, Input, look
from oncemap.inputs.names import is_url, public
from oncemap.inputs.watch.folders import can_be_input
from oncemap.inputs.watch.listeners import Listener, Listeners, enclosing, of_a_read, thread
from oncemap.inputs.watch.loaders import Keepers
from oncemap.inputs.watch.origins import Origin

_ENVIRONMENTS_OWN = ("os", "collections.abc", "_collections_abc")
Tell = Callable[..., Any]  # takes a listener, the origin, and what else there is to say


def report(listeners: Listeners, frame: FrameType | None, tell: Tell, *args: Any, chores_too: bool = False) -> bool:
    """Say whether the use was any step's. What the watch itself does meanwhile is not watched."""
    was_quiet, thread.is_quiet, was_told = thread.is_quiet, True, False
    try:
        for listener in listeners:
            try:
                origin = Origin(listener, frame, chores_too)
                if chores_too or not origin.is_chore:
                    was_told = True
                    tell(listener, origin, *args)
            except Exception as error:
                listener.watch.cannot_follow(f"what it did could not be followed ({type(error).__name__})")
    finally:
        thread.is_quiet = was_quiet
    return was_told


def report_path(listeners: Listeners, path: object, tell: Tell, *args: Any) -> None:
    if listeners and isinstance(path, str | bytes | os.PathLike):
        name = path if type(path) is str else os.fsdecode(path)
        if can_be_input(name):
            report(listeners, sys._getframe(1), tell, name, *args)


def _is_given(listener: Listener, origin: Origin, path: str) -> bool:
    """Whether the call that is using this file was given its name, or that of a folder above it, by the user's code."""
    if not origin.is_by_library or origin.is_by_us:
        return True
    full = listener.watch.folders.full
    for given in origin.paths_given():
        if given == path or (is_url(given) and path.startswith(given.partition("*")[0])):
            return True
        if given.strip("./") and (full(path) + os.sep).startswith(full(os.path.expanduser(given)) + os.sep):
            return True
    return False


def keepers_of(listener: Listener, origin: Origin, path: str, is_opened: bool = False) -> Keepers:
    """What may keep a file's content. A library that keeps it by name does no harm, while each naming is seen."""
    if not origin.frames:
        return origin.keepers
    trail = listener.trail()
    by_library = origin.library_keepers(is_named=trail.has_read(path) or _is_given(listener, origin, path))
    was_named = trail.named and trail.follow_naming(path, is_needed=bool(by_library), is_opened=is_opened)
    return origin.keepers if was_named and not origin.assigns_a_global() else origin.keepers + by_library


def read(listener: Listener, origin: Origin, path: str, aspect: Aspect = "content", known: Input | None = None) -> None:
    listener.trail().saw(aspect, path, keepers_of(listener, origin, path, is_opened=True), known=known)


def written(listener: Listener, origin: Origin, path: str, whole_folder: bool = False) -> None:
    trail, is_given = listener.trail(), _is_given(listener, origin, path)
    was_named = trail.follow_naming(path, is_needed=not is_given, is_opened=True)
    trail.replaced(path, is_asked_for=is_given or was_named, whole_folder=whole_folder)


def tested(listener: Listener, origin: Origin, path: str, aspect: Aspect, is_asked_for: bool) -> None:
    """A library tests for a file before its native code reads it, or to see whether its own copy is still good."""
    if origin.is_by_library and not origin.is_by_us:
        aspect, is_asked_for = "content" if os.path.isfile(path) else "kind", False
        if aspect == "kind" and os.path.isdir(path):  # on the way to a file, which answers for it
            return
    listener.trail().saw(aspect, path, keepers_of(listener, origin, path), certain=is_asked_for)


def resolved(listener: Listener, origin: Origin, path: str) -> None:
    if not origin.is_by_library and not origin.is_by_us:  # a library goes on to use the file, which answers for it
        read(listener, origin, path, "link")


def imported(listener: Listener, origin: Origin, module: str) -> None:
    if not origin.is_by_us and not module.startswith("."):
        listener.watch.used_module(module, origin.keepers)


def settled(listener: Listener, origin: Origin) -> None:
    """Native code or a subprocess has ended."""
    listener.trail().settle()


def working_folder(listener: Listener, origin: Origin) -> None:
    """Where a library makes a path absolute, the file that it then uses says all."""
    is_for_a_name = any(frame.f_globals["__name__"] == "tempfile" for frame in origin.frames)
    if not is_for_a_name and not origin.is_by_us:
        listener.watch.add(look("cwd", "."), origin.keepers)


def variable(listener: Listener, origin: Origin, name: str) -> None:
    is_direct = all(frame.f_globals["__name__"] in _ENVIRONMENTS_OWN for frame in origin.frames)
    is_asked_for = is_direct and not listener.watch.has_listed_variables  # or else it is one of them all
    if not origin.is_by_us and variables.counts(name, for_library=not is_asked_for):
        listener.watch.read_variable(name, origin.keepers + origin.library_keepers())


def network(listener: Listener, origin: Origin) -> None:
    """A loader that downloads what it keeps does not make its callers clients."""
    listener.watch.uses_network |= not origin.keepers and not origin.is_by_us


def url_read(url: str, has_options: bool) -> None:
    """A step has read a URL through oncemap's own readers."""

    def tell(listener: Listener, origin: Origin) -> None:
        if has_options or public(url) != url:
            why = f"it read {public(url)} with credentials or options, which are not stored to check it with"
            listener.watch.cannot_follow(why)
        else:
            listener.trail().saw("url", url, origin.keepers)

    report(of_a_read(), sys._getframe(1), tell, chores_too=True)


def pass_on(inputs: Iterable[Input], listeners: Listeners | None = None) -> None:
    """Count what was learnt for the enclosing steps' sake as theirs: the inputs of an inner step, or of a key."""
    if listeners := of_a_read() if listeners is None else listeners:
        report(listeners, sys._getframe(1), _add_known, list(inputs), chores_too=True)


def _add_known(listener: Listener, origin: Origin, inputs: list[Input]) -> None:
    for known in inputs:
        if known.aspect not in FILE_ASPECTS or not known.path:
            listener.watch.add(known, origin.keepers)
        elif public(known.path) != known.path:
            if not listener.watch.knowledge.answers_for(known):
                listener.watch.cannot_follow(f"it read {public(known.path)} with credentials, which are not stored")
        elif known.aspect == "left":
            listener.trail().replaced(known.path, whole_folder=os.path.isdir(known.path))
        elif can_be_input(known.path):
            listener.trail().saw(known.aspect, known.path, origin.keepers, known=known)


def inherited_by_task() -> Listeners:
    """The listeners for work that a call gives to another thread. It is that call's for as long as the call lasts."""
    inherited: list[Listener] = []

    def inherit(listener: Listener, origin: Origin) -> None:
        watch, trail = listener.watch, listener.trail()
        keepers = origin.keepers + origin.library_keepers()
        inherited.append(Listener(watch, lambda: watch.trail if trail.is_finished else trail, None, keepers))

    report(enclosing(), sys._getframe(1), inherit, chores_too=True)
    return tuple(inherited)
