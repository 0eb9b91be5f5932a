"""Pickling for other processes: cloudpickle, with dill for the objects that it cannot take."""

import copyreg
import io
import marshal
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from pkgutil import resolve_name
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from oncemap._errors import TransformError
from oncemap._lazy import lazy
from oncemap._wording import type_name
from oncemap.engine.workers import ties
from oncemap.engine.workers.importable import is_importable, others_by_value, stand_in, unfinished
from oncemap.engine.wrapper import make_findable
from oncemap.fingerprint.lookup import LAZY_IMPORT
from oncemap.fingerprint.reducers import chemistry, find_pickler
from oncemap.inputs.packages import is_library

# A function such as `random.random` is a method of one of these, and a copy would give every worker the same numbers.
_GLOBAL_GENERATORS = ((random.__name__, "_inst"), ("numpy.random.mtrand", "_rand"))
_STABLE_MARSHAL = 2  # in later formats, the same code's bytes vary with counts of references
_Cached = type(lru_cache(len))
Members = Mapping[str, Collection[str]]  # for some modules, the names in each that are used


class Unsendable(Exception):
    def __init__(self, culprit: object, error: Exception) -> None:
        super().__init__(str(error))
        self.culprit = culprit


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, for_dill: set[type], members: Members | None) -> None:
        super().__init__(file)
        self.for_dill, self.members, self.last = for_dill, members, None
        self.cells: dict[int, object] = {}  # by the identity of the cell that each stands for
        self.find_pickler: Any = cache(find_pickler)
        self.generator_names = {
            id(getattr(sys.modules[module], name)): f"{module}:{name}"
            for module, name in _GLOBAL_GENERATORS
            if hasattr(sys.modules.get(module), name)
        }

    @lazy
    def sentinel_names(self) -> dict[int, str]:
        """A library tells its own `object()` by identity, and would not know a copy."""
        modules = [(name, module) for name, module in list(sys.modules.items()) if type(module) is ModuleType]
        return {
            id(value): f"{home}:{name}"
            for home, module in modules
            for name, value in list(vars(module).items())
            if type(value) is object and is_library(home)
        }

    def reducer_override(self, obj: Any) -> Any:
        self.last = obj
        if reduce := ties.REDUCERS.get(type(obj)):
            return reduce(obj)
        if type(obj) is ModuleType and obj.__name__ in unfinished():
            return stand_in, (obj.__name__,), self._sent_of(obj), None, None, _fill_module
        if id(obj) in self.generator_names:
            return resolve_name, (self.generator_names[id(obj)],)
        if type(obj) is object and id(obj) in self.sentinel_names:
            return resolve_name, (self.sentinel_names[id(obj)],)
        if (take_apart := self.find_pickler(type(obj))) and (parts := take_apart(obj)) is not NotImplemented:
            return parts
        if isinstance(obj, type) and type(obj) in copyreg.dispatch_table:  # cloudpickle would copy such a class
            return copyreg.dispatch_table[type(obj)](obj)
        if type(obj) is LAZY_IMPORT:
            return operator.getitem, ([obj.resolve()], 0)
        if isinstance(obj, FunctionType):
            make_findable(obj)
        if isinstance(obj, CodeType):  # cloudpickle would drop the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(obj, _STABLE_MARSHAL),)
        if type(obj) is _Cached and (not is_importable(obj.__module__) or "<locals>" in obj.__qualname__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if type(obj) in self.for_dill:
            import dill

            return dill.loads, (dill.dumps(obj),)
        if (type(obj).__module__, type(obj).__name__) == ("tokenizers", "Tokenizer"):
            return _tokenizer, (pickle.dumps(obj), obj.encode_special_tokens)
        if (type(obj).__module__, type(obj).__name__) == ("rdkit.Chem.rdchem", "Mol"):
            return type(obj), (chemistry.as_bytes(obj),), vars(obj) or None
        reduced = super().reducer_override(obj)
        return (
            self._with_shared_cells(obj, *reduced) if type(obj) is FunctionType and type(reduced) is tuple else reduced
        )

    def _sent_of(self, module: ModuleType) -> dict[str, object]:
        held = vars(module)
        names = held if self.members is None else ("__path__", *self.members.get(module.__name__, ()))
        return {name: held[name] for name in names if name in held and name not in ("__builtins__", "__spec__")}

    def _with_shared_cells(self, function: FunctionType, make: Any, arguments: Any, *rest: Any) -> tuple[Any, ...]:
        """cloudpickle gives each closure cells of its own, so that one would no longer see what another assigns."""
        *others, cells = arguments
        pairs = zip(function.__closure__ or (), cells or (), strict=True)
        shared = tuple(self.cells.setdefault(id(original), empty) for original, empty in pairs)
        return make, (*others, shared or cells), *rest


def _fill_module(module: ModuleType, values: dict[str, object]) -> None:
    vars(module).update(values)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _tokenizer(data: bytes, encode_special_tokens: bool) -> Any:
    """A tokenizer's own pickle leaves this setting out."""
    tokenizer = pickle.loads(data)
    tokenizer.encode_special_tokens = encode_special_tokens
    return tokenizer


def dumps(value: object, members: Members | None = None) -> bytes:
    """The stand-in for a module gets only the ``members`` that are used, if those are known."""
    for_dill: set[type] = set()
    while True:
        pickler = _Pickler(file := io.BytesIO(), for_dill, members)
        try:
            pickler.dump(value)
            return file.getvalue()
        except Exception as error:
            last = pickler.last  # dill would take a file too, and truncate it on arrival
            if type(last) in for_dill or isinstance(last, FunctionType | type | None) or _holds_file(last):
                raise Unsendable(last, error) from error
            for_dill.add(type(last))


def send(value: object, roots: Mapping[str, object], remedy: str, members: Members | None = None) -> bytes:
    """A pickle, or an error with the way from one of ``roots`` to what cannot be pickled."""
    try:
        with others_by_value():
            return dumps(value, members)
    except Unsendable as error:
        paths = (path for path, part in _reachable(roots) if part is error.culprit)
        raise TransformError(
            f"cannot send {next(iter(roots))} to a worker process: {next(paths, 'something that it holds')} is a"
            f" {type_name(type(error.culprit))} ({error}).\n  {remedy}"
        ) from error.__cause__


def _holds_file(value: object) -> bool:
    return any(isinstance(part, io.IOBase) for _, part in _reachable({"": value}))


def _reachable(roots: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    queue, seen = deque(roots.items()), {}
    while queue:
        path, value = queue.popleft()
        if id(value) not in seen and not isinstance(value, str | bytes | int | float | ModuleType):
            seen[id(value)] = value
            yield path, value
            queue.extend((path + step, part) for step, part in _parts(value))


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, FunctionType):
        yield from ((f" -> global {name}", value.__globals__.get(name)) for name in _names(value.__code__))
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                yield f" -> closure {name}", cell.cell_contents
        yield " -> defaults", [value.__defaults__, value.__kwdefaults__]
    elif isinstance(value, MethodType):
        yield from ((" -> self", value.__self__), ("", value.__func__))
    elif isinstance(value, partial):
        yield from (("", value.func), (" -> arguments", value.args), (" -> keywords", value.keywords))
    elif isinstance(value, Mapping):
        yield from ((f"[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        yield from ((f"[{number}]", part) for number, part in enumerate(value))
    else:
        yield from ((f".{name}", part) for name, part in getattr(value, "__dict__", {}).items())
        if not is_importable(type(value).__module__):
            yield " -> class", type(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
