"""What changed during a run, so that its key no longer describes it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from oncemap._errors import UnhashableError
from oncemap.engine.outside.slots import Slots
from oncemap.fingerprint import Change, Key, Recipe, recipe_key
from oncemap.inputs.input import Input


class Drift(NamedTuple):
    key: Key  # as it is now
    files: Sequence[tuple[Input, Input]] = ()  # each as it was, and as it is
    state: Sequence[Change] = ()  # all else: the function's own variables, or its arguments

    def __str__(self) -> str:
        return str(self.files[0][0].change(self.files[0][1]) if self.files else self.state[0])


def drift_since(before: Key, recipe: Recipe, generators: Mapping[int, Any], slots: Slots) -> Drift | None:
    """Files and state are told apart by taking the key once more, as if the files had stayed as they were.

    Draws from the ``generators`` are no drift, and nor is the filling of ``slots``, a move between devices, or what
    the calls set in a library.
    """
    reach, files_before = before._reach, before._reach.inputs

    def key_now(files: Iterable[Input] = ()) -> Key:
        as_before = partial(recipe_key, settings=reach.settings, project=reach.project, generators=generators)
        return as_before(recipe, warn=False, files=files, fills=slots.fills, ranks=reach.ranks, unmoved=reach.graph)

    slots.drop_changed()
    try:
        after = key_now()
    except UnhashableError:
        if not slots.find_fills():
            raise
        after = key_now()
    if after != before and slots.find_fills():
        after = key_now()
    if after == before:
        return None
    now = {(seen.aspect, seen.path): seen for seen in after._reach.inputs}
    pairs = ((then, now.get((then.aspect, then.path), then)) for then in files_before)
    files = [(then, seen) for then, seen in pairs if seen.state != then.state]
    without_files = key_now(files=files_before) if files else after
    return Drift(after, [] if without_files == after else files, before.diff(without_files))


def advice_to_ignore(changes: Iterable[Change]) -> str:
    """The option that leaves out these changes and nothing more, if there is one."""
    names = list(dict.fromkeys(change.ignorable for change in changes))
    return f"ignore={json.dumps(names)}" if names and all(names) else ""
