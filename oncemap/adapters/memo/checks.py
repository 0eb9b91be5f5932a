"""After a run: whether its key still describes it."""

import contextlib
import inspect
import os
import warnings

from oncemap._errors import OncemapError
from oncemap.adapters.memo import spies
from oncemap.adapters.memo.inputs import ABSENT
from oncemap.adapters.memo.watching import Watch
from oncemap.fingerprint import Key, Recipe, recipe_key

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def keys_after(name: str, recipe: Recipe, key: Key, watch: Watch) -> list[Key]:
    """The keys that a finished run may be stored under. If there are none, the user has been told why."""
    try:
        after = recipe_key(recipe, warn=False)
    except OncemapError as error:
        warn(f"{name} is not cached, since it has no key once it has run: {error}")
        return []
    if after == key:
        return [key]
    changes = key.diff(after)
    if all(change.path.rpartition(" -> ")[2].startswith("file ") for change in changes):
        if _changed_only_its_own_files(recipe, watch):
            return [key, after]
        watch.problem = watch.problem or f"{changes[0]} while it ran"
    elif not watch.problem:
        variable = [*changes[0].path.rpartition(" -> ")[2].split()[:2]][-1].partition("[")[0]
        variable = variable.partition(".")[0] if "argument" in changes[0].path else variable
        warn(
            f"{name} is not cached, since it changed its arguments or its own state, which a hit would not do:"
            f' {changes[0]}.\n  Work on a copy, or, if that cannot change the result:  ignore=["{variable}"]'
        )
    return []


def _changed_only_its_own_files(recipe: Recipe, watch: Watch) -> bool:
    """A key counts a file that the code may read, even one that it always writes first."""
    probe = Watch(watch.cache_folder)
    with spies.opened(probe), spies.reporting_to((probe,)):
        recipe_key(recipe, warn=False)
    counted = [seen for seen in probe.finish() if seen.aspect == "content" and seen.state not in (ABSENT, "folder")]
    return all(watch.knows(seen.path) for seen in counted)


def warn(message: str) -> None:
    """Warn at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
