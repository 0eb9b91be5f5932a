"""Reducers: what stands for an object in a key.

Each file here serves one library and is imported when one of that library's objects is first met. Its `REDUCERS`
maps "package.Class" to a function, which may return NotImplemented to leave an object to the general rules.
"pickle of package.Class" does the same for `__reduce__`, where a class's own would give a worker something else.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

from oncemap._errors import InputError

Reducer = Callable[[Any], object]
REGISTERED: dict[type | str, Reducer] = {}
_FILES = {
    **{name: name for name in ("datasets", "keras", "numpy", "pandas", "polars", "pydantic", "sklearn", "tensorflow")},
    **{name: name for name in ("tokenizers", "torch", "transformers")},
    **dict.fromkeys(("filelock", "loguru", "rich", "structlog", "tqdm"), "reporting"),
    **dict.fromkeys(("aiohttp", "botocore", "httpx", "httpx2", "requests", "sdk", "urllib3"), "clients"),
    **dict.fromkeys(("sqlite3", "duckdb", "_duckdb", "sqlalchemy", "peewee", "django", "asyncpg"), "databases"),
    **dict.fromkeys(("psycopg2", "psycopg_pool", "pymongo", "redis"), "databases"),
    **{name: name for name in ("albumentations", "dateutil", "dspy", "numba", "spacy")},
    **dict.fromkeys(("aiolimiter", "anyio", "asyncio_throttle", "asynciolimiter", "limits"), "limiters"),
    **dict.fromkeys(("pyrate_limiter", "ratelimit", "throttler"), "limiters"),
    **dict.fromkeys(("jieba", "nltk"), "language"),
    "beartype": "typechecks",
    "langchain_core": "langchain",
    "thinc": "spacy",
    "rdkit": "chemistry",
    "omegaconf": "configs",
    **dict.fromkeys(("_regex", "jinja2", "regex", "sentencepiece", "tiktoken"), "text"),
    **dict.fromkeys(("_wrappers", "tenacity", "wrapt"), "decorators"),
    "PIL": "pil",
    "sentence_transformers": "transformers",
    "pyarrow": "arrow",
    **dict.fromkeys(("networkx", "scipy"), "sklearn"),
}


def register_reducer(cls: type | str, reducer: Reducer) -> None:
    """Let `reducer(obj)` stand for each instance of a class, or of its subclasses, in every key.

    Args:
        cls: The class, or its dotted name, so that its library need not be imported.
        reducer: Returns all of an instance that can change a result, as anything that has a key.

    Example:
        >>> oncemap.register_reducer("sqlite3.Connection", lambda connection: list(connection.iterdump()))
    """
    if not isinstance(cls, type) and not (isinstance(cls, str) and "." in cls):
        raise InputError(f'register_reducer takes a class or a dotted name such as "sqlite3.Connection", not {cls!r}')
    if not callable(reducer):
        raise InputError(f"register_reducer takes a function of one argument, not {type(reducer).__name__}")
    REGISTERED.pop(cls, None)
    REGISTERED[cls] = reducer


def find(cls: type) -> tuple[Reducer | None, bool]:
    """The reducer for a class, and whether it is the user's. The user's come first, and then the nearest base's."""
    for base in cls.__mro__:
        for target, reducer in reversed(REGISTERED.items()):
            if target is base or (isinstance(target, str) and _names(target, base)):
                return reducer, True
        if "__oncemap_key__" in base.__dict__:
            return _own_key, True
    for base in cls.__mro__[:-1]:
        top, _, rest = str(base.__module__).partition(".")
        top = "sdk" if rest in ("_base_client", "_resource") and _is_sdk(top) else top
        if found := _built_in(top).get(f"{top}.{base.__name__}"):
            return found, False
    return None, False


def class_members(cls: type, members: dict[str, Any]) -> dict[str, Any]:
    """The members of a class of the user's, without the caches that its library bases keep in it."""
    for base in cls.__mro__[1:-1]:
        top = str(base.__module__).partition(".")[0]
        if clean := _built_in(top).get(f"subclass of {top}.{base.__name__}"):
            members = clean(cls, members)
    if "__pydantic_validator__" in members:  # a pydantic dataclass, which has no base to be known by
        members = _built_in("pydantic")["subclass of pydantic.BaseModel"](cls, members)
    return members


def entry_reader(cls: type) -> Callable[[Any, str], object] | None:
    """For a library's mapping whose entries are its attributes too: what reads one, or raises KeyError."""
    top = str(cls.__module__).partition(".")[0]
    return _built_in(top).get(f"entry of {top}.{cls.__name__}")


def wrapper_parts(function: FunctionType) -> object:
    """What stands for a function that a library made, or NotImplemented if that is all that its closure holds."""
    top = str(function.__globals__.get("__name__")).partition(".")[0]
    reducer = _built_in(top).get(f"function of {top}")
    return reducer(function) if reducer else NotImplemented


def generated_parts(function: FunctionType) -> object:
    """What stands for a wrapper that a library generated among the user's globals, or NotImplemented."""
    if not function.__code__.co_filename.startswith("<@beartype"):
        return NotImplemented
    return import_module(f"{__name__}.typechecks").checked(function)


def find_pickler(cls: type) -> Reducer | None:
    """What takes an object apart for a worker, in place of its `__reduce__`."""
    for base in cls.__mro__[:-1]:
        top = str(base.__module__).partition(".")[0]
        if found := _built_in(top).get(f"pickle of {top}.{base.__name__}"):
            return found  # type: ignore[no-any-return]
    return None


def _is_sdk(top: str) -> bool:
    return hasattr(sys.modules.get(f"{top}._base_client"), "SyncAPIClient")


def _own_key(obj: Any) -> object:
    return obj.__oncemap_key__()


def _names(dotted: str, cls: type) -> bool:
    if dotted == f"{cls.__module__}.{cls.__qualname__}":
        return True
    module, _, name = dotted.rpartition(".")
    return getattr(sys.modules.get(module), "__dict__", {}).get(name) is cls


@cache
def _built_in(top: str) -> dict[str, Any]:
    file = _FILES.get(top) or ("stdlib" if top in sys.stdlib_module_names else None)
    return import_module(f"{__name__}.{file}").REDUCERS if file else {}
