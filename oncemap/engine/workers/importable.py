"""Which modules a worker may import for itself. The code of any other travels by value, as a script's does.

A module whose top level is running would start this very map again in a worker, and so would any that imports it. In
their place the worker gets stand-ins, for the imports inside functions to find.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from importlib.util import resolve_name
from types import FrameType, ModuleType

import cloudpickle

from oncemap.inputs.packages import is_installed, is_library, module_package

_stand_ins: dict[str, ModuleType] = {}  # in a worker


def is_importable(name: str | None) -> bool:
    """An import of a module also runs its packages."""
    is_rewritten = any(_is_rewritten(package) for package in _with_packages(name or ""))
    return name != "__main__" and not is_rewritten and name not in unfinished()


def _with_packages(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def _is_rewritten(name: str) -> bool:
    """pytest does that to a test's asserts."""
    module = sys.modules.get(name)
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    return type(getattr(spec, "loader", None)).__module__.startswith("_pytest.") and not is_library(name)


def unfinished() -> frozenset[str]:
    """The user's modules whose top level is running, in any thread, and those whose import would run one of them."""
    running = frozenset(name for frame in sys._current_frames().values() for name in _top_levels(frame))
    return _with_importers(running, len(sys.modules)) if running else running


def _top_levels(frame: FrameType | None) -> Iterator[str]:
    while frame:
        name = frame.f_globals.get("__name__") if frame.f_code.co_name == "<module>" else None
        if type(name) is str and _is_users(name) and vars(sys.modules[name]) is frame.f_globals:
            yield name
        frame = frame.f_back


def _is_users(name: str) -> bool:
    module = sys.modules.get(name)
    if type(module) is not ModuleType or module.__name__ != name or name in ("__main__", "__mp_main__"):
        return False
    return not is_installed(str(vars(module).get("__file__"))) and not module_package(module)


@lru_cache(maxsize=1)
def _with_importers(running: frozenset[str], modules: int) -> frozenset[str]:
    """It is worked out again once a module has been imported."""
    sources = {name: _source(name) for name in list(sys.modules) if _is_users(name)}
    found, new = set(running), set(running)
    while new:
        new = {name for name, source in sources.items() if name not in found and _imports_any(name, source, new)}
        found |= new
    return frozenset(found)


def _source(name: str) -> bytes:
    with suppress(OSError), open(vars(sys.modules[name]).get("__file__") or "", "rb") as file:
        return file.read()
    return b""


def _imports_any(name: str, source: bytes, others: set[str]) -> bool:
    imported = [name]
    if any(other.rpartition(".")[2].encode() in source for other in others):
        with suppress(SyntaxError, ValueError, ImportError):
            imported += _imports(ast.parse(source), sys.modules[name].__package__)
    return any(package in others for each in imported for package in _with_packages(each))


def _imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{home}.{alias.name}" for alias in node.names)


@contextmanager
def others_by_value() -> Iterator[None]:
    registered, by_value = cloudpickle.list_registry_pickle_by_value(), unfinished()
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if (name in by_value or _is_rewritten(name)) and module.__name__ == name and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(_unregister, module)
        yield


def _unregister(module: ModuleType) -> None:
    if module.__name__ in cloudpickle.list_registry_pickle_by_value():  # unless another thread has done it
        cloudpickle.unregister_pickle_by_value(module)


def stand_in(name: str) -> ModuleType:
    """An empty module, which imports find unless this process has the real one."""
    module = _stand_ins.get(name) or ModuleType(name)
    if sys.modules.setdefault(name, module) is module:
        _stand_ins[name] = module
    return module


def forget_stand_ins() -> None:
    while _stand_ins:
        sys.modules.pop(_stand_ins.popitem()[0], None)
