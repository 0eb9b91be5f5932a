"""Whether code is the user's, which counts by its bytecode, or installed, which counts by name and version."""

import os
import sys
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from oncemap._errors import PACKAGE
from oncemap.inputs.windows import comparable


class Package(NamedTuple):
    name: str
    version: str
    top: str = ""  # the name that it is imported by


PYTHON = Package("python", "{}.{}".format(*sys.version_info))
ONCEMAP = Package("oncemap", "")
_STDLIB = os.path.dirname(os.__file__) + os.sep
_NATIVE_STDLIB = [os.path.join(sys.base_exec_prefix, "DLLs", "")] if os.name == "nt" else []
_PYTHONS_FOLDERS = tuple(map(comparable, (_STDLIB, *_NATIVE_STDLIB)))
_KNOWN_FOLDERS = (comparable(PACKAGE), *_PYTHONS_FOLDERS)
_SITES = ("site-packages", "dist-packages")
_IMMUTABLE, _HEAP = 1 << 8, 1 << 9
_by_name: dict[str, tuple[ModuleType, Package]] = {}


def is_installed(path: str) -> bool:
    """Whether a file is Python's or a library's, judged quickly by its place alone."""
    path = comparable(path)
    return path.startswith(_KNOWN_FOLDERS) or f"site-packages{os.sep}" in path or f"dist-packages{os.sep}" in path


def function_package(function: FunctionType) -> Package | None:
    """The package whose code a function runs, or None for the user's. `__module__` may be another's."""
    return code_package(function.__code__.co_filename, function.__globals__)


def code_package(file: str, home: dict[str, Any]) -> Package | None:
    """The same, for code from a file that runs among some globals."""
    name = home.get("__name__")
    if name in ("__main__", "__mp_main__") or not isinstance(name, str):
        return None
    if file.startswith("<") or file == home.get("__file__"):
        return named_package(name)
    return _file_package(file, name) if os.path.exists(file) else named_package(name)


def class_package(cls: type) -> Package | None:
    """The package that defines a class. None for the user's, and for one that a library made on request."""
    name = str(getattr(cls, "__module__", ""))
    package = named_package(name)
    if cls.__flags__ & (_IMMUTABLE | _HEAP) != _HEAP:
        return package or Package(name, "")
    return package if package and is_exported(cls, name, cls.__qualname__) else None


def is_exported(obj: object, module: object, qualname: str) -> bool:
    found: Any = sys.modules.get(module) if isinstance(module, str) else None
    for name in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(name)
        found = found.__func__ if type(found) in (staticmethod, classmethod) else found
    if type(found) is FunctionType and type(obj) is FunctionType and not obj.__closure__:
        return found.__code__ == obj.__code__  # cloudpickle copies a function that it cannot find by name
    return found is obj


def named_package(name: str) -> Package | None:
    """The package of a loaded module, by the module's name."""
    while name not in sys.modules and "." in name:
        name = name.rpartition(".")[0]
    module = sys.modules.get(name)
    if (known := _by_name.get(name)) and known[0] is module:
        return known[1]
    if isinstance(module, ModuleType):
        if package := module_package(module):
            _by_name[name] = module, package
        return package
    return PYTHON if name in sys.stdlib_module_names else None


def module_package(module: ModuleType) -> Package | None:
    names = object.__getattribute__(module, "__dict__")
    name, file = names.get("__name__") or "", names.get("__file__")
    if name in ("__main__", "__mp_main__"):
        return None
    if isinstance(file, str) and os.path.isabs(file):
        return _file_package(file, name)
    if name.partition(".")[0] in sys.stdlib_module_names:
        return PYTHON
    if "." in name and not names.get("__path__"):  # made by an extension, or by the package above it
        return named_package(name.rpartition(".")[0])
    return _file_package(os.path.abspath(file), name) if isinstance(file, str) else None


def is_library(module: str) -> bool:
    """Whether a loaded module is installed, and is neither Python's nor oncemap's."""
    return module in sys.modules and named_package(module) not in (None, PYTHON, ONCEMAP)


def is_distribution(name: str) -> bool:
    from importlib import metadata

    return name in sys.modules or any(metadata.Distribution.discover(name=name))


def importable_package(name: str) -> Package | None:
    """The package that `import name` would load, found without running it. None for the user's or a missing one."""
    from importlib.util import find_spec

    parts = name.split(".")
    for end in range(1, len(parts) + 1):  # a namespace package has no file, so look at what is beneath it
        above = ".".join(parts[:end])
        if above in sys.modules:
            if package := named_package(above):
                return package
            continue
        try:
            spec = find_spec(above)
        except (ImportError, ValueError):
            return None
        if spec is None:
            return None
        if spec.origin:
            return PYTHON if spec.origin in ("built-in", "frozen") else _file_package(spec.origin, above)
    return None


@cache
def _file_package(file: str, module: str) -> Package | None:
    if file.startswith(PACKAGE):
        return ONCEMAP
    parts = file.replace("/", os.sep).split(os.sep)
    sites = [place for place, part in enumerate(parts) if part in _SITES]
    top = module.partition(".")[0]
    if sites:
        start = sites[-1] + 1
    elif comparable(file).startswith(_PYTHONS_FOLDERS) or (top in sys.stdlib_module_names and "lib-dynload" in parts):
        return PYTHON
    else:  # `pip install --target` puts packages in a folder of any name
        places = [place for place, part in enumerate(parts) if part.partition(".")[0] == top]
        start = places[-1] if places else len(parts) - 1
    root = os.sep.join(parts[:start])
    regular = os.path.exists(os.path.join(root, parts[start], "__init__.py"))
    return _owner(root, parts[start] + "/" if regular else "/".join(parts[start:]), bool(sites))


@cache
def _owner(root: str, path: str, site: bool) -> Package | None:
    """The distribution that installed a path. Likely names are tried first, so few lists of files are read."""
    top = path.partition("/")[0].partition(".")[0]
    likely = top.lower().strip("_")
    folders = [name for name in _list(root) if name.endswith(".dist-info") or (site and name.endswith(".egg-info"))]
    folders.sort(key=lambda name: (not name.lower().startswith(likely + "-"), likely[-4:] not in name.lower(), name))
    wanted = ("\n" + path).encode()
    for name in folders:
        folder = os.path.join(root, name)
        record = _read(folder, "RECORD")
        if record.startswith(wanted[1:]) or wanted in record:
            return _describe(folder, top, record)
        if not record and site and (name.lower().startswith(likely + "-") or _lists_top(folder, top)):
            return _describe(folder, top, record)
    return None


def _lists_top(folder: str, top: str) -> bool:
    return top.encode() in _read(folder, "top_level.txt").split()


def _describe(folder: str, top: str, record: bytes) -> Package:
    header = (_read(folder, "METADATA", 4096) or _read(folder, "PKG-INFO", 4096)).decode(errors="replace")
    fields = {name: value.strip() for name, _, value in (line.partition(":") for line in header.splitlines()[::-1])}
    version = fields.get("Version") or os.path.basename(folder)
    if source := _read(folder, "direct_url.json"):
        # Installed from a repository or a folder, where the code changes and the version does not.
        commit = source.partition(b'"commit_id"')[2].split(b'"')[1:2]
        files = sorted(line for line in record.splitlines() if line.startswith(top.encode()) and b".pyc," not in line)
        files = [line for line in files if b"-info/" not in line]
        version += "@" + (commit[0].decode() if commit else xxh3_128_hexdigest(b"\n".join(files)))[:16]
    return Package(fields.get("Name", top), version, top)


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read(folder: str, name: str, size: int = -1) -> bytes:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read(size)
    except OSError:
        return b""
