"""Taking a key."""

from collections.abc import Iterable, Iterator

from oncemap import _errors
from oncemap.fingerprint import reducers
from oncemap.fingerprint.graph import Node, seal
from oncemap.fingerprint.recipe import Names, Paths, Recipe
from oncemap.fingerprint.rules import functions
from oncemap.fingerprint.tree import Key, key_of
from oncemap.fingerprint.walk import Walk
from oncemap.inputs import listeners
from oncemap.inputs.input import Input


def key(obj: object, *, ignore: Names = (), depends_on: Paths = (), version: object = None) -> Key:
    return recipe_key(Recipe(obj, None, ignore, depends_on, version))


def recipe_key(recipe: Recipe, *, warn: bool = True, assumed: Iterable[Input] = ()) -> Key:
    """The key of a recipe, if the `assumed` files are as they say. With `warn`, a needless `ignore` is pointed out."""
    walk = Walk(assumed=assumed)
    walk.root.label = functions.title(recipe.function)
    seal(walk.run(functions.recipe, recipe, "root"))
    if warn:
        _warn_of_unmatched(walk)
    listeners.pass_on(seen for seen in walk.inputs.values() if seen.aspect != "kind")
    return key_of(walk.root, walk.root.label, list(walk.inputs.values()))


def module_values(recipe: Recipe) -> list[tuple[object, str]]:
    """The attributes of the user's modules and classes that a function reaches, whether or not they count in its key.

    With these set, another process takes the same key. So the table of registered reducers is among them, if any are.
    """
    walk = Walk(survey=True)
    walk.run(functions.recipe, recipe, "root")
    found = [(owner, name) for owner, name in walk.module_values.values() if name in vars(owner)]
    return [*found, (reducers, "REGISTERED")] if reducers.REGISTERED else found


def _warn_of_unmatched(walk: Walk) -> None:
    for entry, given in walk.entries.items():
        if entry not in walk.matched:
            from difflib import get_close_matches

            names = sorted(set(_names(walk.root)))
            inside = [name for name in names if name.endswith(f".{given}")]
            close = (inside or get_close_matches(given, names, cutoff=0.5) or get_close_matches(given, names, 3, 0))[:3]
            hint = f" The closest names are: {', '.join(close)}." if close else ""
            _errors.warn(f'ignore="{given}" matches nothing in the key of {walk.root.label}.{hint}')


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
