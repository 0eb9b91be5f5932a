"""What changed during a run, so that its key no longer describes it."""

from collections.abc import Sequence
from typing import NamedTuple

from oncemap.fingerprint import Change, Key, Recipe, recipe_key
from oncemap.inputs.input import Input


class Drift(NamedTuple):
    key: Key  # as it is now
    files: Sequence[tuple[Input, Input]] = ()  # each as it was, and as it is
    state: Sequence[Change] = ()  # all else: the function's own variables, or its arguments

    def __str__(self) -> str:
        return str(self.files[0][0].change(self.files[0][1]) if self.files else self.state[0])


def drift_since(before: Key, recipe: Recipe) -> Drift | None:
    """Files and state are told apart by taking the key once more, as if the files had stayed as they were."""
    after = recipe_key(recipe, warn=False)
    if after == before:
        return None
    now = {(seen.aspect, seen.path): seen for seen in after._inputs}
    pairs = ((then, now.get((then.aspect, then.path), then)) for then in before._inputs)
    files = [(then, seen) for then, seen in pairs if seen.state != then.state]
    without_files = recipe_key(recipe, warn=False, assumed=before._inputs) if files else after
    return Drift(after, [] if without_files == after else files, before.diff(without_files))
