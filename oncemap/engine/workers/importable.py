"""Which modules a worker may import for itself. The code of any other travels by value, as a script's does."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

import cloudpickle

from oncemap.inputs.packages import is_library


def is_importable(name: str | None) -> bool:
    """An import of a module also runs its packages."""
    parts = (name or "").split(".")
    packages = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    return name != "__main__" and not any(_would_differ(package, sys.modules.get(package)) for package in packages)


def _would_differ(name: str, module: object) -> bool:
    """One that is still being imported would start this very map again, and pytest has rewritten a test's asserts."""
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    is_rewritten = type(getattr(spec, "loader", None)).__module__.startswith("_pytest.")
    return (is_rewritten or getattr(spec, "_initializing", False)) and not is_library(name)


@contextmanager
def others_by_value() -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if _would_differ(name, module) and module.__name__ == name and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(_unregister, module)
        yield


def _unregister(module: ModuleType) -> None:
    if module.__name__ in cloudpickle.list_registry_pickle_by_value():  # unless another thread has done it
        cloudpickle.unregister_pickle_by_value(module)
