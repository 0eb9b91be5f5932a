"""Accepting the calls of one key for another, and the ways to name a key."""

import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from oncemap._api import inspecting
from oncemap._api.cache import Cache
from oncemap._api.dataset import Dataset
from oncemap._errors import InputError, TransformError
from oncemap._targets import is_target
from oncemap.cache import acceptances
from oncemap.cache.upkeep.counting import held_under
from oncemap.engine.report import Run
from oncemap.fingerprint import Change, Key

KeyLike = str | Key | Run | Dataset | Callable[..., Any]


class Acceptance(NamedTuple):
    old: str
    new: str
    calls: int  # that are stored under the old key
    changes: list[Change]  # from the one key to the other, if the cache has both


def accept(cache: Cache, old: KeyLike, new: KeyLike, *, undo: bool, dry_run: bool) -> Acceptance:
    (before, old_key), (after, new_key) = _named(cache, old), _named(cache, new)
    if callable(new) and old_key and new_key and not undo:
        _require_options(old_key, new_key)
    if before == after:
        raise InputError(f"both keys are {before}, so there is nothing to accept. `oncemap why` shows the last two.")
    survey = cache._survey(changing=not dry_run)
    holding = held_under(survey, before)
    if undo and before not in acceptances.accepted_for(survey.store, after):
        raise InputError(f"key {before} is not accepted for key {after}. `oncemap why` shows what is.")
    if not undo and not holding.calls:
        raise InputError(f"the cache at {cache.url} has no calls under key {before}. Give the earlier key first.")
    if undo and not dry_run:
        acceptances.withdraw(survey.store, before, after)
    elif not dry_run:
        acceptances.accept(survey.store, before, after, holding.readings)
    return Acceptance(before, after, holding.calls, old_key.diff(new_key) if old_key and new_key else [])


def _require_options(old: Key, new: Key) -> None:
    """A function alone does not say which options its map is given, and so may name a key that no map will have."""
    given = (label for label in old._outline() if label.startswith(("option ", "fn_kwargs.")))
    lost = [label.removeprefix("option ") for label in given if label not in new._outline()]
    if lost:
        raise InputError(
            f"the earlier calls were made with {', '.join(lost)}, which the function alone does not have."
            " Name the new key by the map itself, which makes no call with limit=0:"
            " cache.accept(old, data.map(function, ..., limit=0))"
        )


def _named(cache: Cache, ref: KeyLike) -> tuple[str, Key | None]:
    """A key's digest, with its tree if that is known."""
    if isinstance(ref, Dataset) and ref.run:
        ref = ref.run
    if isinstance(ref, Run):
        ref = ref.key
    if isinstance(ref, str) and len(ref) == 32 and not ref.strip("0123456789abcdef") and not _is_entry(cache, ref):
        return ref, inspecting.stored_key(cache, ref)
    if isinstance(ref, str):
        ref = key_of_target(ref, may_call=False) if is_target(ref) else inspecting.find_key(cache, ref)
    elif callable(ref):
        ref = inspecting.map_key(ref, {})
    if not isinstance(ref, Key):
        raise InputError(
            f"a key is named by a string, a Key, a Run, a mapped Dataset or a function, not by a {type(ref).__name__}."
        )
    return str(ref), ref


def _is_entry(cache: Cache, digits: str) -> bool:
    return any(digits in (entry.id, entry.digest) for entry in cache.entries())


def key_named(cache: Cache, name: str) -> Key:
    """That of FILE.py:FUNCTION, module:function, a name's last run or an entry, or that starts with some digits."""
    return key_of_target(name) if is_target(name) else inspecting.find_key(cache, name)


def key_of_target(name: str, call_labels: list[str] | None = None, may_call: bool = True) -> Key:
    """The key of a map with that function, or of a memoized call whose arguments have ``call_labels``."""
    # It is loaded in a process of its own: two versions of a file import neighbours that have the same names.
    arguments = [sys.executable, "-m", "oncemap", "key", "--json", "--for-diff", json.dumps(call_labels)]
    if not may_call:
        arguments.append("--for-accept")
    done = subprocess.run([*arguments, "--", name], stdout=subprocess.PIPE)
    if done.returncode or not done.stdout:
        advice = "Run it alone." if may_call else "Mend that, or name the key by its digits."
        raise TransformError(f"loading {name} ended its process with code {done.returncode}. {advice}")
    return Key.from_json(json.loads(done.stdout))
