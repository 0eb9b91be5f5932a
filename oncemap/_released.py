"""Where our objects were in release 0.1.0, which its keys and its pickles spell out.

A key knows each of our objects by its own name, and never by the module that now holds it. So moving code changes no
key. This table only says how the names of that release are written, and never changes.
"""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

_HOMES = {
    "_api.mapping": ("Transform", "map", "transform"),
    "_api.memoizing": ("memoize",),
    "_api.reading": ("dataset", "load", "read"),
    "_api.snapshots": ("snapshot",),
    "adapters.arrays": ("Reader",),
    "adapters.snapshot.snapshot": ("Snapshot",),
    "adapters.snapshot.tensorflow": ("_ShardFunction",),
    "adapters.torch": ("TorchDataset",),
    "cache.cache": ("Cache",),
    "cache.dataset": ("Dataset",),
    "cache.options": ("Workers",),
    "cache.run": ("Failure", "Run"),
    "cache.upkeep.reports": ("Damage", "Entry", "Removal", "Stats"),
    "fingerprint.keying": ("key",),
    "fingerprint.reducers": ("register_reducer",),
    "fingerprint.tree": ("Change", "Key"),
}
_HOME_OF = {name: f"oncemap.{home}" for home, names in _HOMES.items() for name in names}


def name_in_keys(qualname: str) -> tuple[str, str]:
    """The module and the name that stand for one of our classes or functions."""
    qualname = "Dataset" if qualname == "Manifest" else qualname  # an adapter holds one in its Dataset's place
    return _HOME_OF.get(qualname.partition(".")[0], "oncemap"), qualname


def _unpickled(name: str) -> Any:
    oncemap = sys.modules["oncemap"]
    if name == "Dataset":
        return lambda cache, manifest, codec: oncemap.Dataset(cache, manifest)
    if name == "Frame":
        return SimpleNamespace(from_manifest=import_module("oncemap.cache.manifest").Manifest.from_record)
    if name in ("Cache", "Workers"):
        return getattr(oncemap, name)
    if name in ("Failure", "Run"):
        return getattr(import_module("oncemap.engine.report"), name)
    if name == "MediaCodec":
        return object
    raise AttributeError(name)


def provide_old_modules() -> None:
    """Let a pickle find what it names in the modules that have since moved."""
    for home in ("adapters.media", "cache.cache", "cache.dataset", "cache.frame", "cache.options", "cache.run"):
        module = sys.modules[f"oncemap.{home}"] = ModuleType(f"oncemap.{home}")
        vars(module)["__getattr__"] = _unpickled
