"""The standard library."""

import io
import os
import sys
from typing import Any

from oncemap.fingerprint.code.digest import analyse
from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Content, FileContent, Live, Parts, hide, live, nothing


def _method(method: Any) -> Parts:
    owner = method.__self__
    home = sys.modules.get(type(owner).__module__)
    if type(owner).__name__ in ("Random", "RandomState") and _is_shared_generator(owner, home):
        return Parts({"name": method.__name__})
    if type(method).__name__ != "method":
        return Parts({"name": method.__name__, "self": owner})
    return Parts({"__func__": method.__func__, "__self__": owner})


def _is_shared_generator(generator: object, home: object) -> bool:
    """Whether this is the generator behind `random.random` or `numpy.random.rand`, seeded anew at each start."""
    return generator is getattr(home, "_inst", None) or generator is getattr(home, "_rand", None)


def _descriptor(descriptor: Any) -> Parts:
    return Parts({"name": descriptor.__name__, "owner": descriptor.__objclass__})


def _file(file: Any) -> Any:
    if isinstance(file, io.StringIO | io.BytesIO):
        return Parts({"value": file.getvalue(), "position": file.tell()}) if not file.closed else nothing(file)
    if file.closed or not file.readable():
        return Parts({}, hide(file, ["name"]), typed=False)
    name = getattr(file, "name", None)
    if not isinstance(name, str | os.PathLike) or not os.path.isfile(name):
        raise Live
    text = [getattr(file, option, None) for option in ("encoding", "errors")]
    return Parts({"file": FileContent(os.fspath(name)), "position": file.tell(), "text": text})


def _logger(logger: Any) -> Parts:
    level = {"isEnabledFor": logger.getEffectiveLevel, "getEffectiveLevel": logger.getEffectiveLevel}
    return Parts({}, level | hide(logger, ["level"]), typed=False)


def _cell(cell: Any) -> Parts:
    try:
        return Parts({"cell_contents": cell.cell_contents})
    except ValueError:
        return Parts({})


def _code(code: Any) -> Parts:
    return Parts({"code": analyse(code)[1], "names": code.co_names, "arguments": code.co_varnames[: code.co_argcount]})


def _attributes(*names: str) -> Any:
    return lambda obj: Parts({name: getattr(obj, name, None) for name in names})


def _wrapper(*names: str) -> Any:
    return lambda obj: Parts({name: getattr(obj, name) for name in names} | getattr(obj, "__dict__", {}))


def _enum_class(cls: Any, members: dict[str, Any]) -> dict[str, Any]:
    # Enums fill and copy private tables of their own. The members, in order, say all that those do.
    kept = {name: value for name, value in members.items() if not _is_enum_table(name) and name not in cls.__members__}
    return kept | {"__members__": list(cls.__members__.items()), "_boundary_": str(getattr(cls, "_boundary_", None))}


def _is_enum_table(name: str) -> bool:
    sunder = name[0] == name[-1] == "_" and name[1:2] != "_"
    return name == "__new__" or (sunder and name != "_missing_")


def _enum(member: Any) -> Parts:
    dropped = ("__objclass__", "_sort_order_", "_inverted_")
    return Parts({name: value for name, value in sorted(vars(member).items()) if name not in dropped})


def _dispatcher(function: Any) -> Any:
    own = vars(function)
    return [dict(own["registry"])] if "registry" in own and "dispatch" in own else NotImplemented


def _context_variable(variable: Any) -> list[Any]:
    try:
        return [variable.name, variable.get()]
    except LookupError:
        return [variable.name]


def _queue(queue: Any) -> Parts:
    return Parts({"items": list(queue.queue), "maxsize": queue.maxsize})


def _hash(hasher: Any) -> Parts:
    return Parts({"name": hasher.name, "state": hasher.digest(32) if "shake" in hasher.name else hasher.digest()})


def _process_random(generator: Any) -> Any:
    return Parts({}) if _is_shared_generator(generator, sys.modules["random"]) else NotImplemented


_INERT = (
    *("_thread.lock", "_thread.RLock", "threading._RLock", "threading.Condition", "threading.Semaphore"),
    *("threading.Barrier", "multiprocessing.SemLock", "multiprocessing.Condition", "multiprocessing.Pool"),
    *("multiprocessing.AcquirerProxy", "_multiprocessing.SemLock", "asyncio.Lock", "asyncio.Semaphore"),
    *("asyncio.Condition", "asyncio.AbstractEventLoop", "concurrent.Executor", "logging.Handler"),
    *("logging.LoggerAdapter", "_abc._abc_data", "_csv.writer", "_json.Scanner", "ssl.SSLContext"),
    "random.SystemRandom",
)
_LIVE = (
    *("builtins.generator", "builtins.coroutine", "builtins.async_generator", "builtins.frame", "_socket.socket"),
    *("subprocess.Popen", "threading.Thread", "_csv.reader"),
    *("multiprocessing.BaseProxy", "multiprocessing._ConnectionBase", "shelve.Shelf"),
)
_DESCRIPTORS = ("method_descriptor", "wrapper_descriptor", "getset_descriptor", "member_descriptor")

REDUCERS = {
    **dict.fromkeys(_INERT, nothing),
    **dict.fromkeys(_LIVE, live),
    **{f"builtins.{name}": _descriptor for name in (*_DESCRIPTORS, "classmethod_descriptor")},
    **dict.fromkeys(("builtins.method", "builtins.builtin_function_or_method", "builtins.method-wrapper"), _method),
    **dict.fromkeys(("builtins.staticmethod", "builtins.classmethod"), _attributes("__func__")),
    **dict.fromkeys(("builtins.dict_keys", "builtins.dict_values", "builtins.dict_items"), lambda view: [*view]),
    **dict.fromkeys(("_hashlib.HASH", "_blake2.blake2b", "_blake2.blake2s"), _hash),
    **dict.fromkeys(("itertools.count", "itertools.repeat"), lambda counter: [repr(counter)]),
    **dict.fromkeys(("weakref.WeakKeyDictionary", "weakref.WeakValueDictionary"), lambda weak: dict(weak.items())),
    "builtins.property": _wrapper("fget", "fset", "fdel"),
    "builtins.mappingproxy": dict,
    "builtins.memoryview": lambda view: [view.format, view.shape, Content(view.tobytes)],
    "builtins.bytearray": lambda data: Content(lambda: data),
    "builtins.cell": _cell,
    "builtins.code": _code,
    "mmap.mmap": lambda data: Content(lambda: data),
    "_io._IOBase": _file,
    "tempfile._TemporaryFileWrapper": lambda wrapper: [wrapper.file],
    "_struct.Struct": _attributes("format"),
    "_thread._local": lambda local: dict(local.__dict__),
    "_contextvars.ContextVar": _context_variable,
    "weakref.ReferenceType": lambda reference: [reference()],
    "_weakrefset.WeakSet": set,
    "threading.Event": lambda event: [event.is_set()],
    "multiprocessing.Synchronized": _attributes("value"),
    **({"multiprocessing.Arena": _attributes("buffer")} if os.name == "nt" else {}),  # there it refuses to be pickled
    "decimal.Context": _attributes("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps"),
    "abc.SignalDict": dict,
    "queue.Queue": _queue,
    "logging.Logger": _logger,
    "random.Random": _process_random,
    "re.Pattern": _attributes("pattern", "flags"),
    "enum.Enum": _enum,
    "subclass of enum.Enum": _enum_class,
    "function of functools": _dispatcher,
    "functools.partial": _wrapper("func", "args", "keywords"),
    "functools.cached_property": _attributes("func"),
    "functools._lru_cache_wrapper": _attributes("__wrapped__"),
    "functools.singledispatchmethod": lambda method: [Recipe(method.dispatcher)],
    "dataclasses.Field": _attributes(
        "name", "default", "default_factory", "init", "repr", "hash", "compare", "metadata", "kw_only", "_field_type"
    ),
    "typing.TypeVar": _attributes("__name__", "__bound__", "__constraints__"),
    "typing.ParamSpec": _attributes("__name__"),
    "typing.TypeVarTuple": _attributes("__name__"),
    "typing.NewType": _attributes("__name__", "__supertype__"),
    "typing.TypeAliasType": _attributes("__name__", "__value__"),
    "typing.ForwardRef": _attributes("__forward_arg__"),
    "annotationlib.ForwardRef": _attributes("__forward_arg__"),
}
