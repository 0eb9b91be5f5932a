"""After a run: whether its key and its inputs still describe it."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Callable

from oncemap._errors import CacheError, OncemapError
from oncemap.fingerprint import Change, Key, Recipe, key, recipe_key
from oncemap.inputs.input import ABSENT
from oncemap.inputs.origins import PACKAGE
from oncemap.inputs.watch import Watch


def keys_after(name: str, before: Key, recipe: Callable[[], Recipe], watch: Watch) -> list[Key]:
    """The keys that a finished run may be stored under. With none, there was a warning or the watch has a problem."""
    try:
        after = recipe_key(now := recipe(), warn=False)
    except OncemapError as error:
        warn(f"{name} is not cached, since it has no key once it has run: {error}")
        return []
    if watch.problem or after == before:
        return [] if watch.problem else [before]
    changes = before.diff(after)
    if state := [change for change in changes if not _is_of_files(change, now)]:
        if not any(map(watch.wrote, _files_in_key(now, watch))):
            warn(
                f"{name} is not cached, since it changed its arguments or its own state, which a hit would not do:"
                f" {state[0]}.\n  Work on a copy, or, if that cannot change the result:  "
                f'ignore=["{_variable(state[0])}"]'
            )
            return []
    # A key counts a file that the code may read, even one that it always writes first.
    elif "depends_on " not in str(changes) and all(map(watch.knows, _files_in_key(now, watch))):
        return [before, after]
    watch.problem = f"{(state or changes)[0]} while it ran"
    return []


def _is_of_files(change: Change, recipe: Recipe) -> bool:
    """An argument that is a path cannot be changed by the step: only what it names can."""
    paths = [
        name for name, value in recipe.options.get("arguments", {}).items() if isinstance(value, str | os.PathLike)
    ]
    last = change.path.rpartition(" -> ")[2]
    return last.startswith(("file ", "depends_on ")) or last in [f"argument {name}" for name in paths]


def _files_in_key(recipe: Recipe, watch: Watch) -> list[str]:
    inputs = recipe_key(recipe, warn=False)._inputs
    return [seen.path for seen in inputs if seen.aspect == "content" and seen.state not in (ABSENT, "folder")]


def _variable(change: Change) -> str:
    last = change.path.rpartition(" -> ")[2].partition("[")[0]
    return last.split()[1].partition(".")[0] if " " in last else ".".join(last.split(".")[:2])


def verify(what: str, stored: object, fresh: object) -> None:
    if changes := key(stored).diff(key(fresh)):
        raise differs(what, str(changes[0]))


def differs(what: str, how: str) -> CacheError:
    return CacheError(
        f"{what} no longer gives its stored result: {how}.\n"
        "  It is random, or depends on something that its key does not see. Declare that with depends_on= or"
        " version=, or replace the stored result with ONCEMAP_MODE=refresh."
    )


def warn(message: str) -> None:
    """Warn at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith((PACKAGE, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
