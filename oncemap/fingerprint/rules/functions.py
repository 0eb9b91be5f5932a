"""Functions, and everything else that code calls."""

import functools
import os
import sys
from types import BuiltinMethodType, CodeType, FunctionType, ModuleType
from typing import Any, Literal

from oncemap._errors import InputError
from oncemap.fingerprint.calling import default_values, unwrap
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.code.uses import Analysis
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import Bindings, is_followed, is_path, is_users
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers import generated_parts, typechecks, wrapper_parts
from oncemap.fingerprint.rules import classes, environment, modules, narrowing, paths, spelling, values
from oncemap.fingerprint.scope import parse
from oncemap.fingerprint.walk import Rule, Walk
from oncemap.fingerprint.writes import writers
from oncemap.inputs.input import ABSENT, DENIED, UNKNOWN
from oncemap.inputs.names import public
from oncemap.inputs.packages import function_package, importable_package, is_exported

# How a function is called, which settles whether the names of its parameters count. The root is given a row by
# position and the rest by name, and is the one function whose defaults are known to be what it receives.
Style = Literal["positional", "keywords", "root"]
_Given = dict[str, tuple[str, Any]]  # arguments by name, each with the option that it came from
_ARGUMENTS = ("fn_kwargs", "arguments")
_FORMAT_LIBRARIES = {"numpy": "numpy", "pandas": "pandas", "arrow": "pyarrow"}
_REFLECTION = ("__", "getdoc", "get_type_hints", "signature")
_PARSERS = ("parse_args", "parse_known_args")
_SETTERS = {"setattr", "delattr", "vars", "__dict__", "__setattr__", "__globals__"}


def recipe(walk: Walk, node: Node, recipe: Recipe, style: Style, outer: _Given | None = None) -> None:
    if recipe.ignore and not walk.survey:
        entries = {parse(entry): entry for entry in recipe.ignore}
        walk.entries |= entries
        node.scope = node.scope._replace(entries=node.scope.entries.union(entries))
    if node.scope.entries:
        node.scope = node.scope.through(title(recipe.function))
    given = {
        name: (option, value) for option in _ARGUMENTS for name, value in (recipe.options.get(option) or {}).items()
    }
    link_call(walk, node, "", recipe.function, style, given | (outer or {}))
    for option in sorted(recipe.options.keys() - _ARGUMENTS):
        node.facts.append(option)
        if option == "batch_size" and recipe.options.get("reuse") == "row":
            walk.link(node, "option batch_size", _any_batch_size)
        else:
            values.link(walk, node, f"option {option}", recipe.options[option])
    if library := _FORMAT_LIBRARIES.get(recipe.options.get("batch_format", "")):
        walk.later(lambda: _link_library(walk, node, library))
    for number, entry in enumerate(recipe.depends_on):
        node.facts.append(number)
        walk.link(node, f"depends_on {public(entry).rstrip('/').rpartition('/')[2]}", _dependency, entry)
    if recipe.version is not None:
        node.facts.append(None)
        values.link(walk, node, "version", recipe.version)


def _any_batch_size(walk: Walk, node: Node) -> None:
    """Rows that are independent come out the same in any batch. The default size stands for them all."""
    node.say("scalar", 1000, text="any")


def _link_library(walk: Walk, node: Node, library: str) -> bool:
    """Count a library whose objects a function is handed, if it has not been met in another way."""
    if library not in walk.reach.libraries and (package := importable_package(library)):
        walk.package(node, package)
    return True


def _dependency(walk: Walk, node: Node, entry: str) -> None:
    if walk.survey:
        return
    seen = walk.look("tree", os.path.expanduser(entry))
    if seen.state == ABSENT:
        raise InputError(f"depends_on names {public(entry)}, but no file matches it")
    if seen.state in (DENIED, UNKNOWN):
        raise InputError(f"depends_on names {public(entry)}, which cannot be read: {seen.note}")
    node.say("file", seen.state)


def title(obj: Any) -> str:
    """What to call a function in an explanation."""
    inner = unwrap(obj)[0]
    if type(inner) is Recipe:
        return title(inner.function)
    if type(inner) is FunctionType and inner.__name__ != "__call__":
        return inner.__name__
    return obj.__name__ if issubclass(type(obj), type | BuiltinMethodType) else type(obj).__name__


def note_cache(walk: Walk, cache: Any) -> None:
    """Its contents are in no key, so the watch has to know what they may have come from."""
    inner = unwrap(cache.__wrapped__)[0]
    if is_users(inner):
        while function_package(inner):
            inner = inner.__wrapped__
        walk.reach.caches[cache] = inner.__code__
    elif not is_exported(cache, getattr(cache, "__module__", None), getattr(cache, "__qualname__", "")):
        walk.reach.caches[cache] = None


def link_call(walk: Walk, node: Node, label: str, obj: Any, style: Style, given: _Given | None = None) -> None:
    """Count something that is only called."""
    target, args, keywords, receiver = unwrap(obj, functools.partial(note_cache, walk))
    named = {name: ("", value) for name, value in keywords.items()} | (given or {})
    if type(target) is Recipe and not args:
        walk.link(node, label, recipe, target, style, named)
    elif is_followed(target):
        same = (id(target), style, *map(id, args), *((name, id(value)) for name, (_, value) in named.items()))
        walk.link(node, label, _function, target, style, args, named, receiver, same=same)
    else:
        walk.link(node, label, _other, target, style, args, named)


def _other(walk: Walk, node: Node, target: Any, style: Style, args: tuple[Any, ...], named: _Given) -> None:
    owner = target.__self__ if type(target) is BuiltinMethodType else None
    if type(target) is Recipe:
        walk.link(node, "", recipe, target, "keywords")
    elif owner is not None and target.__name__ in writers(owner):
        narrowing.written(walk, node, owner)
    elif issubclass(type(target), type):
        classes.link(walk, node, "", target)
    else:
        values.link(walk, node, "", target, asked="__call__")
    _link_loose(walk, node, dict(enumerate(args)), named)


def _link_loose(walk: Walk, node: Node, args: dict[int, Any], named: _Given) -> None:
    """Count arguments whose use is not known."""
    for number, value in args.items():
        node.facts.append(number)
        walk.link(node, f"argument {number}", _loose, value)
    for name, (option, value) in named.items():
        _link_argument(walk, node, name, option, _loose, value)


def _loose(walk: Walk, node: Node, value: object) -> None:
    values.link(walk, node, "", value)
    if type(value) is str:
        paths.link_file(walk, node, value)


def _link_argument(walk: Walk, node: Node, name: str, option: str, rule: Rule, value: Any, *args: Any) -> None:
    label = f"fn_kwargs.{name}" if option == "fn_kwargs" else f"argument {name}"
    outside, node.scope = node.scope, node.scope.through(option)
    if walk.link(node, label, rule, value, *args, name=name, variable=True):
        node.facts.append(name)
        if option and (type(value) is str or is_path(value)):  # a call that is given another path is another call
            spelling.add(walk, node, value, *args[:2])
    node.scope = outside


def _function(
    walk: Walk, node: Node, function: FunctionType, style: Style, args: tuple[Any, ...], named: _Given, receiver: bool
) -> None:
    code = function.__code__
    bound = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False))
    parameters = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
    direct = {name: given for name, given in named.items() if name in parameters and name not in bound}
    defaults = default_values(function)
    known = defaults | {name: value for name, (_, value) in direct.items()} if style == "root" else {}
    bindings = Bindings(function, known | bound, guessed=known.keys() - direct.keys() - bound.keys())
    home = str(function.__globals__.get("__name__"))
    node.say("function", len(args))
    if (parts := generated_parts(function)) is not NotImplemented:
        values.link(walk, node, "wraps", parts)
        _link_loose(walk, node, dict(enumerate(args)), named)
        return
    if node.scope.entries:
        node.scope = node.scope.through(home.rpartition(".")[2]).through(function.__name__)
    if package := function_package(function):
        node.facts += [home, code.co_qualname, code.co_firstlineno]
        walk.package(node, package)
        if (parts := wrapper_parts(function)) is not NotImplemented:
            values.link(walk, node, "wraps", parts)
            _link_loose(walk, node, dict(enumerate(args)), named)
            return
    else:
        walk.link(node, "code", _code, bindings.digest, _signature(code, style, len(args), named))
        walk.reach.add_code(code)
        walk.reach.functions.append(bindings)
        walk.reach.constants.note_function(bindings, code, defaults)
        _note(walk, bindings)
    if bound:
        _link_bound(walk, node, bindings, bound, receiver)
    for name, (option, value) in direct.items():
        _link_argument(walk, node, name, option, _parameter, value, bindings.analysis.parameters[name], bindings, False)
    if len(args) > code.co_argcount or len(named) > len(direct):
        extra = {number: value for number, value in enumerate(args) if number >= code.co_argcount}
        _link_loose(walk, node, extra, {name: given for name, given in named.items() if name not in direct})
    if defaults:
        _link_defaults(walk, node, bindings, defaults, overridden={*bound, *(direct if style == "root" else ())})
    _link_captured(walk, node, bindings, own=package is None)


def _signature(code: CodeType, style: Style, bound: int, named: _Given) -> tuple[str, ...]:
    """The names of the parameters that a caller may give by keyword."""
    first = bound if named or style != "positional" else code.co_argcount
    if style == "root" and named.keys().isdisjoint(code.co_varnames[first : first + 1]):
        first += 1
    first = min(max(first, code.co_posonlyargcount), code.co_argcount)
    return code.co_varnames[first : code.co_argcount + code.co_kwonlyargcount]


def _link_bound(walk: Walk, node: Node, bindings: Bindings, bound: dict[str, Any], receiver: bool) -> None:
    for number, (name, value) in enumerate(bound.items()):
        label, is_self = (name, True) if receiver and not number else (f"argument {name}", False)
        scope, symbol = walk.enter(node, label, name, variable=True), bindings.analysis.parameters[name]
        node.facts.append(scope is None)
        if scope and is_self:  # its attributes answer to their bare names, and to the path that led to the method
            bare = {(entry, 0) for entry in scope.entries if len(entry) == 1}
            scope = scope._replace(begun=scope.begun | node.scope.begun | bare)
        if scope and (symbol.loaded or not is_self):
            walk.link(node, label, _parameter, value, symbol, bindings, is_self, name=name, scope=scope)


def _link_defaults(walk: Walk, node: Node, bindings: Bindings, defaults: dict[str, Any], overridden: set[str]) -> None:
    for name, value in defaults.items():
        use = (_parameter, value, bindings.analysis.parameters[name], bindings, False)
        if name not in overridden and walk.link(node, f"default {name}", *use, name=name, variable=True):
            node.facts.append(bindings.function.__code__.co_varnames.index(name))


def _code(walk: Walk, node: Node, digest: bytes, signature: tuple[str, ...]) -> None:
    node.say("bytecode", digest, signature)


def _parameter(walk: Walk, node: Node, value: object, symbol: Symbol, bindings: Bindings, receiver: bool) -> None:
    if symbol.loaded:
        narrowing.used(walk, node, value, symbol, bindings, receiver)
    else:
        values.link(walk, node, "", value)


def _note(walk: Walk, bindings: Bindings) -> None:
    """Record what a function may do to values that it is handed, which the walk cannot tie to particular objects."""
    mentions, foreign_mentions, assigned = _names_in(bindings.analysis)
    walk.mentions |= mentions
    walk.foreign_mentions |= foreign_mentions
    walk.assigned |= assigned
    if "f_locals" in walk.mentions:  # code that looks into frames can reach any helper's arguments
        walk.assigned.add("f_locals")
    paths.note(walk, bindings)


@functools.lru_cache(maxsize=4096)
def _names_in(found: Analysis) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The attributes that code mentions, those of them not read from `self`, and the names that it may rebind."""
    mentions, foreign_mentions, assigned = set(), set(), set(found.assigned)
    for symbol in found.attributes:
        base = symbol.base or symbol
        if base.kind not in ("global", "closure") or symbol.name.startswith(_REFLECTION):
            mentions.add(symbol.name)
            if base.kind != "parameter" or base.name not in ("self", "cls"):
                foreign_mentions.add(symbol.name)
    searched = (symbol for symbol in (*found.attributes, *found.captured()) if "contains" in symbol.hows())
    mentions.update(f"in {symbol.name}" for symbol in searched)  # as in `word in nlp.vocab`
    mentions.update(f"{call.called()}()" for call in found.calls)  # as in `OmegaConf.select(config, "..up")`
    names = found.global_names()
    mentions.update(name for name in names if name.startswith(_REFLECTION))
    if names & {"getattr", "attrgetter", "methodcaller"}:
        mentions.update(found.literals)
        foreign_mentions.update(found.literals)
    if found.sees_globals or _SETTERS & {*names, *(symbol.name for symbol in found.attributes)}:
        assigned.add("*")
    return frozenset(mentions), frozenset(foreign_mentions), frozenset(assigned)


def _link_captured(walk: Walk, node: Node, bindings: Bindings, own: bool) -> None:
    names = bindings.function.__globals__
    if own and node.scope.lenient != walk.lenient:
        # Whatever stood for the value that led here does not stand for this code's own variables.
        node.scope = node.scope._replace(lenient=walk.lenient)
    module = sys.modules.get(names.get("__name__", ""))
    home = module if isinstance(module, ModuleType) and vars(module) is names else None
    for symbol in bindings.analysis.captured():
        name, value = symbol.name, bindings.variable(symbol)
        is_builtin = symbol.kind == "global" and modules.is_builtin(value, name)
        walk.reach.constants.note_variable(bindings, symbol, value, is_builtin)
        if symbol.base:
            _link_member(walk, node, symbol, bindings, home, own)
            continue
        if symbol.kind == "global" and own and home:
            walk.note_value(home, name)
        if is_builtin:
            node.facts.append(name if own else None)
        elif own or symbol.kind == "closure":
            label = f"{symbol.kind} {name}"
            value = walk.unfilled.variable(bindings.function, symbol, value) if own else value
            linked = walk.link(node, label, narrowing.used, value, symbol, bindings, name=name, variable=True)
            node.facts.append([name] if symbol.stored or not linked else True)  # other code may read it by its name
            if linked and symbol.kind == "closure":
                _note_cell(walk, node, bindings.function, symbol)
    if own:
        for symbol in bindings.analysis.imports:
            name = symbol.name[0]
            linked = walk.link(node, f"import {name}", modules.imported, symbol, bindings, name=name, variable=True)
            node.facts.append(linked)
        paths.link_roots(walk, node, bindings)
        if any(call.called() in _PARSERS and not call.args for call in bindings.analysis.calls):
            values.link(walk, node, "command line", sys.argv[1:], "argv", variable=True)
        walk.later(lambda: _link_frame(walk, node, bindings, home))


def _link_member(
    walk: Walk, node: Node, symbol: Symbol, bindings: Bindings, home: ModuleType | None, own: bool
) -> None:
    """Count `utils.clean` just as `clean` would count."""
    assert symbol.base
    first = symbol
    while first.base:
        walk.note_value(bindings.variable(first.base), first.name)
        first = first.base
    if first.kind == "global" and own and home:
        walk.note_value(home, first.name)
    if own or first.kind == "closure":
        name, use = symbol.dotted(), (bindings.variable(symbol.base), symbol.name, symbol, bindings)
        linked = walk.link(node, f"{first.kind} {name}", narrowing.member, *use, name=name, variable=True)
        node.facts.append(linked or [name])


def _note_cell(walk: Walk, node: Node, function: FunctionType, symbol: Symbol) -> None:
    """Two closures with equal variables differ if one can assign what the other reads."""
    cell = (function.__closure__ or ())[function.__code__.co_freevars.index(symbol.name)]
    users = walk.cells.setdefault(id(cell), [])
    users.append((node, function, symbol))

    def attempt() -> bool:
        writers = {each for _, each, use in users if use.stored}
        readers = {each for _, each, use in users if use.loaded and use.hows() != {"update"}}
        if is_shared := bool(writers and readers and len(writers | readers) > 1):
            for user, *_ in users:
                user.facts.append(("shared cell", number))
        return is_shared

    if len(users) == 2:
        walk.shared_cells += 1
        number = walk.shared_cells
        walk.later(attempt)


def _link_frame(walk: Walk, node: Node, bindings: Bindings, home: ModuleType | None) -> bool:
    """Count all of a function's globals if it can look them up by name, or if any code looks into callers' frames."""
    spied = not walk.mentions.isdisjoint(("f_globals", "f_locals"))
    if not spied and (not bindings.analysis.sees_globals or typechecks.only_checks_hints(bindings.analysis)):
        return False
    names = bindings.function.__globals__
    walk.link(node, "globals", modules.namespace, names, home, same=("globals", id(names)))
    if "f_locals" in walk.mentions:
        cells = {name: bindings.variable(symbol) for name, symbol in bindings.analysis.closure.items()}
        node.facts.append(bindings.function.__code__.co_varnames)
        values.link_members(walk, node, default_values(bindings.function) | bindings.bound | cells, variables=True)
    return True


def whole(walk: Walk, node: Node, function: FunctionType) -> None:
    """A function that is passed on, so that its name, docstring, hints and attributes may be read too."""
    if function is os.getenv or function is os.path.expandvars:
        node.facts.append(function.__name__)
        environment.everything(walk, node)
        return
    if not is_followed(function):
        modules.installed(walk, node, function, function.__module__, function.__qualname__)
        return
    node.say("function", function.__name__)
    link_call(walk, node, "", function, "keywords")
    describe(walk, node, function)
    if function_package(function) is None or "__wrapped__" in function.__dict__:
        wrapped = function_package(function) is not None
        own = {
            name: value
            for name, value in walk.unfilled.attributes(function, vars(function)).items()
            if not wrapped or name == "__wrapped__"
        }
        values.link_members(walk, node, own)


def describe(walk: Walk, node: Node, function: FunctionType) -> None:
    try:
        hints = function.__annotations__
    except Exception:  # hints that are evaluated on demand, and name something that is not there
        hints = {}
    values.link_members(walk, node, {"__doc__": function.__doc__, "__annotations__": hints or None})
