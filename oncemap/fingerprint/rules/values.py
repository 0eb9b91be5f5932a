"""A value in whole: scalars, containers, and objects by their reducer or by the parts that they would pickle."""

import functools
import marshal
import os
import random
import sys
import threading
from collections.abc import Callable, Iterable
from itertools import chain, islice, zip_longest
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from xxhash import xxh3_128_digest

from oncemap._errors import OncemapError
from oncemap._wording import type_name
from oncemap.fingerprint import generators
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import LAZY_IMPORT, is_path, own_attributes, resolved
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers import find
from oncemap.fingerprint.reducers.parts import Content, FileContent, Live, Parts, hide
from oncemap.fingerprint.rules import classes, environment, functions, modules, pickled
from oncemap.fingerprint.rules.paths import SEARCHED, link_file, link_if_opened, link_member
from oncemap.fingerprint.tree import scalar_text
from oncemap.fingerprint.walk import Walk
from oncemap.inputs.names import is_readers_name
from oncemap.inputs.packages import ONCEMAP, class_package, named_package
from oncemap.inputs.windows import PORTABLE_TESTS

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_TEXTS = frozenset({str, bytes})
_PLAIN = SCALARS | {list, tuple, dict}
_LONG = 4096  # longer text gets a node of its own, so that it is hashed once however often it is shared
_SHOWN = 20
_REDUCTIONS = 10_000


def link(
    walk: Walk, node: Node, label: str, obj: object, name: str | None = None, asked: str | None = None, **how: Any
) -> bool:
    """Count all of a value. `asked` names the one attribute that code reads from it, if it does not escape."""
    if asked is None:
        walk.escaped.add(id(obj))
    else:
        walk.asked.setdefault(id(obj), set()).add(asked)
    return walk.link(node, label, whole, obj, name=name, same=id(obj), **how)


def link_members(walk: Walk, node: Node, members: dict[str, Any], variables: bool = False) -> None:
    for name, value in members.items():
        label = f".{name}"
        if is_path(value) and not find(type(value))[0]:
            if walk.link(node, label, _held_path, value, name, name=name, variable=variables):
                node.facts.append(name)
        elif not _is_short(value):
            walk.parts.add(id(value))
            if link(walk, node, label, value, name, variable=variables):
                node.facts.append(name)
        elif walk.enter(node, label, name, variables):
            node.facts.append((name, _as_surveyed(value) if walk.survey else value))
            node.notes.append((label, value))
            if type(value) is str:
                link_member(walk, node, name, value)


def link_if_mentioned(walk: Walk, node: Node, name: str, value: object, *readers: str) -> None:
    """Count a member only if the user's code reads an attribute of its name, or names one of its readers."""

    def attempt() -> bool:
        if wanted := not walk.mentions.isdisjoint((name, *readers)):
            link_members(walk, node, {name: value})
        return wanted

    if value is not None:
        walk.later(attempt)


def _held_path(walk: Walk, node: Node, path: Any, name: str) -> None:
    node.say("path", os.fspath(path))
    link_member(walk, node, name, path)


def whole(walk: Walk, node: Node, obj: Any) -> None:
    cls = type(obj)
    if cls in SCALARS:
        node.say("scalar", _as_surveyed(obj) if walk.survey else obj, text=scalar_text(obj))
        return
    walk.readers.setdefault(id(obj), node)
    if rule := _RULES.get(cls):
        rule(walk, node, obj)
    elif issubclass(cls, type):
        classes.whole(walk, node, obj)
    elif issubclass(cls, ModuleType):
        modules.whole(walk, node, obj)
    elif cls is LAZY_IMPORT:
        whole(walk, node, resolved(obj))
    elif obj is os.environ:
        environment.everything(walk, node)
    else:
        _object(walk, node, obj)


def _as_surveyed(value: object) -> object:
    """A survey shows whether something has been put away for later, which a counter that moves on has not."""
    return 0 if type(value) in (int, float) else value


def _is_short(value: Any) -> bool:
    return type(value) in SCALARS and (type(value) not in _TEXTS or len(value) <= _LONG)


def _all_short(items: Any) -> bool:
    kinds = set(map(type, items))
    if not kinds <= SCALARS:
        return False
    if kinds.isdisjoint(_TEXTS):
        return True
    return max(map(len, items if kinds <= _TEXTS else (item for item in items if type(item) in _TEXTS))) <= _LONG


def _elements(walk: Walk, node: Node, items: list[Any], label: str, names: Iterable[object] = ()) -> None:
    """Count some values in order: the scalars in one piece, the rest as children. A label takes the position."""
    if not _all_short(items) and (node.scope.begun or not _is_table(items)):
        for place, (item, name) in enumerate(zip_longest(items, names)):
            if not _is_short(item):
                shown = label.format(place)
                scope = walk.enter(node, shown, name) if type(name) is str else node.scope
                items[place] = ...
                walk.parts.add(id(item))
                link(walk, node, shown, item, scope=scope)
    if len(items) > _SHOWN:
        node.facts.append(xxh3_128_digest(marshal.dumps(items, 2)))
    else:
        node.facts.append(items)
        node.notes += [(label.format(place), item) for place, item in enumerate(items) if item is not ...]


def _is_table(items: list[Any]) -> bool:
    """Whether these are many small containers of scalars, as in a vocabulary, which need no node each.

    Shared parts are written out each time, so their total size is bounded by the number of items.
    """
    room = 200 * len(items)
    for _ in range(4 if len(items) >= 200 else 0):
        kinds = set(map(type, items))
        if not kinds <= _PLAIN:
            return False
        inner = items if kinds.isdisjoint(SCALARS) else [item for item in items if type(item) not in SCALARS]
        room -= sum(map(len, inner))
        if room < 0 or (inner is not items and not _all_short([item for item in items if type(item) in SCALARS])):
            return False
        mappings = [item.values() for item in inner if type(item) is dict] if dict in kinds else []
        items = list(chain.from_iterable(chain(inner, mappings)))
        if _all_short(items):
            return True
    return False


def _sequence(walk: Walk, node: Node, items: list[Any] | tuple[Any, ...]) -> None:
    node.say(type(items).__name__, text=f"{type(items).__name__} of {len(items)}")
    _elements(walk, node, list(items), "[{}]")
    link_if_opened(walk, node, items)


def _dict(walk: Walk, node: Node, mapping: dict[Any, Any]) -> None:
    # Entries are shown by position, since a key may be a secret. `ignore` can still name one.
    node.say("dict", text=f"dict of {len(mapping)}")
    mapping = dict(walk.unfilled.entries(mapping))
    if node.scope.begun:
        ignored = {key for key in mapping if type(key) is str and not walk.enter(node, "[entry]", key)}
        mapping = {key: item for key, item in mapping.items() if key not in ignored}
    _elements(walk, node, list(mapping), "[key {}]")
    _elements(walk, node, list(mapping.values()), "[value {}]", mapping if node.scope.begun else ())
    link_if_opened(walk, node, mapping.values())
    for key, item in islice(mapping.items(), SEARCHED):
        if type(key) is str and (type(item) is str or is_path(item)):
            link_member(walk, node, key, item)


def _set(walk: Walk, node: Node, items: Any) -> None:
    node.say("set", type(items) is frozenset, text=f"set of {len(items)}")
    items = list(items)
    if set(map(type, items)) == {str} and _all_short(items):
        node.facts.append(xxh3_128_digest(marshal.dumps(sorted(items), 2)))
        return
    node.facts.append(xxh3_128_digest(b"".join(sorted(marshal.dumps(item, 2) for item in items if _is_short(item)))))
    if others := [item for item in items if not _is_short(item)]:
        node.facts.append(len(others))
        for item in others:
            link(walk, node, "[member]", item)


def _sentinel(walk: Walk, node: Node, obj: object) -> None:
    walk.sentinels += 1
    node.say("sentinel", walk.sentinels)


def _builtin(walk: Walk, node: Node, function: Any) -> None:
    owner = function.__self__
    if function in PORTABLE_TESTS:  # the watch puts the one in place of the other
        whole(walk, node, PORTABLE_TESTS[function])
    elif owner is None or isinstance(owner, ModuleType) or type(owner).__name__ in ("PyCapsule", "pybind11_detail"):
        is_pythons = str(function.__module__).partition(".")[0] in sys.stdlib_module_names
        walk.reach.names_native_reader |= not is_pythons and is_readers_name(function.__name__)
        modules.installed(walk, node, function, function.__module__, function.__name__)
    else:
        _object(walk, node, function)


def _content(walk: Walk, node: Node, content: Content) -> None:
    node.say("content", None if walk.survey else xxh3_128_digest(content.read()))


def _file_content(walk: Walk, node: Node, file: FileContent) -> None:
    node.say("content", xxh3_128_digest(walk.state_of(file.aspect, file.path).encode()))


def _parts(walk: Walk, node: Node, parts: Parts) -> None:
    node.say("parts")
    link_members(walk, node, parts.members)


def _object(walk: Walk, node: Node, obj: Any) -> None:
    if "_oncemap_unpatched_class" in vars(type(obj)):  # what the patch of `datasets` adds is in no key
        obj = obj._plain()
    cls = type(obj)
    if cls not in walk.facts_of_types:
        walk.facts_of_types[cls] = *find(cls), generators.is_generator_class(cls)
    reducer, custom, is_generator = walk.facts_of_types[cls]
    if is_generator and obj is not random._inst:
        walk.reach.generators.append(obj)
        obj = generators.as_it_was(obj, walk.generator_states[id(obj)]) if id(obj) in walk.generator_states else obj
    elif cls in (BuiltinFunctionType, MethodType) and obj.__self__ is random._inst:
        walk.reach.modules.add("random")
    elif cls is functools._lru_cache_wrapper:
        functions.note_cache(walk, obj)
    elif issubclass(cls, threading.local):  # other threads have their own contents
        walk.reach.caches[obj] = None
    if is_path(obj) and not reducer:
        node.say("path", os.fspath(obj))
        link_file(walk, node, os.fspath(obj))
        return
    node.reductions += custom
    if node.reductions > _REDUCTIONS:
        walk.refuse(node, obj, f"is a {type_name(cls)}, whose reducer makes new objects to reduce with no end")
        return
    try:
        found = reducer(obj) if reducer else NotImplemented
        if found is NotImplemented or type(found) is cls:  # a reducer may return a copy without what does not count
            found, custom = pickled.parts_of(obj if found is NotImplemented else found), False
    except Live as live:
        walk.reach.met_live_value = True
        walk.refuse(node, obj, f"is {live}" if str(live) else f"is a live {type_name(cls).removeprefix('builtins.')}")
        return
    except OncemapError:
        raise
    except Exception as error:
        why = "whose reducer failed" if custom else "which cannot be taken apart"
        walk.refuse(node, obj, f"is a {type_name(cls)}, {why} ({type(error).__name__})", error)
        return
    if type(found) is str and not custom:  # pickle's way to say that the object is known by this name
        modules.installed(walk, node, obj, getattr(obj, "__module__", cls.__module__), found)
        if class_package(cls) is None:
            classes.link(walk, node, "class", cls)
            link_members(walk, node, own_attributes(obj))
    elif type(found) is Recipe and class_package(cls):
        functions.recipe(walk, node, found, "keywords")
    elif custom:  # the reducer answers for what the object's own methods read, but not for other code
        hidden = {} if class_package(cls) is ONCEMAP else hide(obj, own_attributes(obj))
        walk.reach.hides_state |= bool(hidden)
        shown = {name: read() for name, read in hidden.items()} if walk.survey else {}
        _reduced(walk, node, obj, Parts({"(reduced)": found} | shown, hidden), walk.foreign_mentions)
    else:
        _reduced(walk, node, obj, found if type(found) is Parts else Parts({"(reduced)": found}), walk.mentions)


def _reduced(walk: Walk, node: Node, obj: object, parts: Parts, mentions: set[str]) -> None:
    node.say("object", text=type(obj).__name__ if parts.typed or parts.members else "nothing that counts")
    if parts.placement:
        walk.reach.placements[node] = parts.placement
    extended = named_package(str(type(obj).__module__)) is None  # a reducer for its base cannot know what it adds
    if parts.typed or extended:
        classes.link(walk, node, "class", type(obj))
    link_members(walk, node, dict(walk.unfilled.attributes(obj, parts.members)))
    hidden = hide(obj, own_attributes(obj).keys() - parts.members.keys() if extended else ()) | parts.hidden
    if hidden and class_package(type(obj)) is None:
        walk.escaped.add(id(obj))  # to its own methods

    def reveal() -> bool:
        """What a reducer leaves out counts after all, if the user's code may read it."""
        read = walk.asked.get(id(obj), set())
        for name in sorted(name for name in hidden if name in read or (id(obj) in walk.escaped and name in mentions)):
            lenient = node.scope._replace(lenient=True)
            if walk.enter(node, f".{name}", name):
                node.facts.append(name)
                walk.link(node, f".{name}", _revealed, hidden[name], scope=lenient)
            del hidden[name]
        return not hidden

    if hidden:
        walk.later(reveal)


def _revealed(walk: Walk, node: Node, read: Callable[[], object]) -> None:
    try:
        value = read()
    except Exception as error:
        value = type(error).__name__
    link(walk, node, "", value)


_RULES: dict[type, Callable[[Walk, Node, Any], None]] = {
    list: _sequence,
    tuple: _sequence,
    dict: _dict,
    set: _set,
    frozenset: _set,
    object: _sentinel,
    FunctionType: lambda walk, node, function: functions.whole(walk, node, function),
    BuiltinFunctionType: _builtin,
    Recipe: lambda walk, node, recipe: functions.recipe(walk, node, recipe, "keywords"),
    Content: _content,
    FileContent: _file_content,
    Parts: _parts,
}
