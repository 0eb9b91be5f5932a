"""A call's arguments by name, and the files that they name."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any

from oncemap.fingerprint import Recipe
from oncemap.fingerprint.calling import default_values
from oncemap.fingerprint.scope import parse
from oncemap.inputs.input import ABSENT, Input, look
from oncemap.inputs.names import is_http, is_url, public

_DEPTH = 4
_NUMBERS = (int, float, bool)
_ANY_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def bound(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those of one call. Giving an argument by position, by name or by default makes no difference to them."""
    arguments = _of_plain_function(function, args, kwargs)
    return _by_signature(function, args, kwargs) if arguments is None else arguments


def _by_signature(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    # A call that does not bind is left for the function to refuse in its own words.
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function, follow_wrapped=False)
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        named = dict(call.arguments)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD and named.keys().isdisjoint(named[name]):
                named |= named.pop(name)
        return named
    return {"*args": args} | kwargs


def _of_plain_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The same in a tenth of the time, for a sound call of a function with a fixed set of parameters."""
    if type(function) is not FunctionType or vars(function) or (code := function.__code__).co_flags & _ANY_ARGUMENTS:
        return None
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if len(args) == len(names) == code.co_argcount and not kwargs:
        return dict(zip(names, args, strict=True))
    by_name = names[max(len(args), code.co_posonlyargcount) :]
    if len(args) > code.co_argcount or len(function.__defaults__ or ()) > code.co_argcount or kwargs.keys() - by_name:
        return None
    given = default_values(function) | dict(zip(names, args, strict=False)) | kwargs
    return {name: given[name] for name in names} if len(given) == len(names) else None


def takes_any_name(recipe: Recipe) -> bool:
    """Whether ``ignore`` may rightly name an argument that this call lacks."""
    function = recipe.function
    code = getattr(inspect.unwrap(function) if hasattr(function, "__wrapped__") else function, "__code__", None)
    return bool(code and code.co_flags & inspect.CO_VARKEYWORDS)


def given_files(recipe: Recipe) -> tuple[list[Input], list[str]]:
    """The files that the arguments name, as they are now, and the folders and globs that they name."""
    ignored = {parse(entry)[-1] for entry in recipe.ignore}
    given: Mapping[str, Any] = recipe.options.get("arguments") or recipe.options.get("fn_kwargs") or {}
    inputs, folders = [], []
    for path in dict.fromkeys(paths_in([value for name, value in given.items() if name not in ignored], ignored)):
        if is_url(path):
            if not is_http(path) and public(path) == path and _names_a_file(path):
                inputs.append(look("url", path))
        elif os.path.isfile(path):
            inputs.append(look("content", path))
        elif os.path.isdir(path) or ("*" in path and os.path.isdir(os.path.dirname(path.partition("*")[0]))):
            folders.append(path)
    return [seen for seen in inputs if seen.state != ABSENT], folders


def _names_a_file(url: str) -> bool:
    from fsspec import available_protocols, registry

    scheme, _, rest = url.partition("://")
    return bool(os.path.splitext(rest)[1]) and scheme.rpartition("::")[2] in {*available_protocols(), *registry}


def paths_in(value: object, ignored: set[str], depth: int = _DEPTH) -> Iterator[str]:
    """The texts in a value that could be paths. A separator such as "/" or "." is not taken for one."""
    if isinstance(value, str | os.PathLike):
        path = os.fsdecode(value)
        if len(path) < 4096 and "\n" not in path and "\0" not in path and path.strip("./\\~* "):
            yield os.path.expanduser(path)
    elif depth and isinstance(value, dict):
        kept = [item for name, item in value.items() if name not in ignored]
        yield from paths_in(kept, ignored, depth)
    elif depth and isinstance(value, list | tuple | set | frozenset) and _may_hold_paths(value):
        for item in value:
            yield from paths_in(item, ignored, depth - 1)


def paths_returned(value: object, depth: int = _DEPTH) -> Iterator[str]:
    """The same for a result, in which the attributes of instances are searched too."""
    if isinstance(value, str | os.PathLike):
        yield from paths_in(value, set())
    elif depth and type(value) not in _NUMBERS and (parts := _parts_of(value)) and _may_hold_paths(parts):
        for part in parts:
            yield from paths_returned(part, depth - 1)


def _parts_of(value: Any) -> Any:
    cls = type(value)
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if hasattr(cls, "__dataclass_fields__"):
        return [getattr(value, name, None) for name in cls.__dataclass_fields__]
    if cls is SimpleNamespace or hasattr(cls, "__fields_set__"):  # the latter is pydantic's
        return list(vars(value).values())
    return ()


def _may_hold_paths(items: Any) -> bool:
    """A long list is data, and too costly to search, unless it starts with a file."""
    return len(items) <= 256 or any(map(os.path.exists, paths_in(next(iter(items)), set(), 1)))
