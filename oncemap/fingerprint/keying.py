"""Taking a key."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oncemap import _errors
from oncemap.fingerprint import moves, reducers
from oncemap.fingerprint.graph import Node, seal
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.recipe import Names, Paths, Recipe
from oncemap.fingerprint.rules import functions, values
from oncemap.fingerprint.scope import parse
from oncemap.fingerprint.settings import assigned, known
from oncemap.fingerprint.slots import remembered
from oncemap.fingerprint.slots.tables import Fill, by_id
from oncemap.fingerprint.tree import Key, key_of
from oncemap.fingerprint.walk import Walk
from oncemap.inputs import clock
from oncemap.inputs.input import Input
from oncemap.inputs.watch import listeners


def key(obj: object, *, ignore: Names = (), depends_on: Paths = (), version: object = None) -> Key:
    return recipe_key(Recipe(obj, None, ignore, depends_on, version))


def recipe_key(
    recipe: Recipe,
    *,
    warn: bool = True,
    files: Iterable[Input] = (),
    settings: Mapping[str, object] | None = None,
    generators: Mapping[int, Any] | None = None,
    project: str = "",
    fills: Iterable[Fill] | None = None,
    ranks: Mapping[str, str | None] | None = None,
    unmoved: Node | None = None,
) -> Key:
    """The key of a recipe. With `warn`, a needless `ignore` is pointed out.

    The other arguments ask what it would be if some files, the settings, some generators, the project or the
    variables that number devices were as they say, if all were on the devices that it is on in the graph `unmoved`,
    and if the slots of `fills` were empty. By default, those are the ones that earlier steps filled just as this
    function would.
    """
    emptied = remembered.FILLS if fills is None else by_id(fills)
    with listeners.reporting_to(()):
        while True:
            walk = Walk(assumed=files, generator_states=generators, project_folder=project, fills=emptied, ranks=ranks)
            walk.root.label = functions.title(recipe.function)
            walk.run(functions.recipe, recipe, "root")
            standing = remembered.standing(walk.reach, recipe) if fills is None else walk.reach.fills
            if len(standing) == len(walk.reach.fills):
                break
            emptied = by_id(standing)
        walk.reach.settings = dict(_settings(walk, recipe) if settings is None else settings)
    for name, value in sorted(walk.reach.settings.items()):
        walk.root.facts.append((name, value))
        walk.root.notes.append((f"setting {name}", value))
    if unmoved:
        moves.undo(unmoved, walk.root, walk.reach.placements)
    seal(walk.root)
    walk.reach.graph = walk.root if walk.reach.placements else None
    if warn:
        _warn_of_unmatched(walk)
    if listeners.open_watches:
        from oncemap.inputs.watch.uses import pass_on

        pass_on(seen for seen in walk.reach.inputs if seen.aspect != "kind")
    return key_of(walk.root, walk.root.label, walk.reach)


def _settings(walk: Walk, recipe: Recipe) -> Iterator[tuple[str, object]]:
    """Those of the libraries that a function reaches. A mere value does nothing that they could change."""
    reach = walk.reach
    if not reach.codes and not callable(recipe.function):
        return
    named = {name for code in reach.codes for name in code.co_names}
    uses_local_time = not clock.LOCAL_TIME_NAMES.isdisjoint(named) or (
        "timestamp" in named and "datetime" in reach.modules
    )
    owners = {*reach.libraries, *reach.modules, *[clock.LOCAL_TIME] * uses_local_time}
    found = known.in_force(owners) if owners else {}
    for place in assigned.places(reach.codes, reach.libraries) if reach.libraries else ():
        if place.is_keyed and not place.is_credential:
            found[place.path] = assigned.value_at(place.path)
    for name, value in (found | reach.library_objects).items():
        if matching := [entry for entry in walk.entries if _names_setting(entry, name)]:
            walk.matched.update(matching)
        else:
            yield name, frozen(value)


def _names_setting(entry: tuple[str, ...], name: str) -> bool:
    return parse(name.removesuffix(".__self__"))[-len(entry) :] == entry


def frozen(value: object) -> object:
    """What stands for a setting's value, whatever becomes of that: a number or the like, or else a digest."""
    if value is None or type(value) in (bool, int, float):
        return value
    walk = Walk(lenient=True)
    seal(walk.run(values.whole, value))
    return walk.root.digest.hex()


def whole_digest(value: object) -> str | None:
    """The digest of a value, or None if any part of it has no key."""
    walk = Walk(lenient=True)
    seal(walk.run(values.whole, value))
    return None if walk.has_passed_over else walk.root.digest.hex()


def loose_key(recipe: Recipe, *, survey: bool = False) -> tuple[str, Reach]:
    """A digest that passes over whatever has no key, and what the walk met. A survey is not stopped by `ignore`."""
    walk = Walk(survey=survey, lenient=True)
    with listeners.reporting_to(()):
        seal(walk.run(functions.recipe, recipe, "root"))
    return walk.root.digest.hex(), walk.reach


def module_values(recipe: Recipe) -> list[tuple[object, str]]:
    """The attributes of the user's modules and classes that a function reaches, whether or not they count in its key.

    With these set, another process takes the same key. So the table of registered reducers is among them, if any are.
    """
    walk = Walk(survey=True, lenient=True)
    walk.run(functions.recipe, recipe, "root")
    found = [(owner, name) for owner, name in walk.module_values.values() if name in vars(owner)]
    return [*found, (reducers, "REGISTERED")] if reducers.REGISTERED else found


def _warn_of_unmatched(walk: Walk) -> None:
    for entry, given in walk.entries.items():
        if entry not in walk.matched and not _may_name_input(given):
            from difflib import get_close_matches

            names = sorted(set(_names(walk.root)))
            inside = [name for name in names if name.endswith(f".{given}")]
            close = (inside or get_close_matches(given, names, cutoff=0.5) or get_close_matches(given, names, 3, 0))[:3]
            hint = f" The closest names are: {', '.join(close)}." if close else ""
            _errors.warn(f'ignore="{given}" matches nothing in the key of {walk.root.label}.{hint}')


def _may_name_input(entry: str) -> bool:
    """Whether an `ignore` entry may be meant for something that only the watch will see."""
    if entry.startswith("package:"):
        from oncemap.inputs.packages import is_distribution

        return is_distribution(entry.removeprefix("package:").strip())
    return entry == "random" or "/" in entry.replace(os.sep, "/") or entry in os.environ or os.path.isfile(entry)


def _names(root: Node) -> Iterator[str]:
    """What `ignore` could name, for the part of a graph nearest its root."""
    pending = [(root, "")]
    for node, above in pending:
        yield from (above + label for label, _ in node.notes if above and label.startswith("."))
        for label, child in node.edges:
            if child.parent is node and len(pending) < 2000:
                name = above if child.name is None else f"{above}.{child.name}" if label[:1] in ".[" else child.name
                pending.append((child, name))
                yield from [name] if name else []
