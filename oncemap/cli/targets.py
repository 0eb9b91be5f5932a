"""Finding the function that FILE.py:FUNCTION or module:function names."""

import importlib
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import click

from oncemap import _targets
from oncemap._errors import InputError, TransformError

_LOADING = "__mp_main__"  # what multiprocessing calls a script that it loads without running its main block


def is_target(text: str) -> bool:
    """Whether this names code rather than something stored. Half a target is a usage error."""
    if text.lower().endswith((".py", ".py:")):
        raise click.UsageError(f"{text!r} names no function. Add one: {text.rstrip(':')}:FUNCTION.")
    return _targets.is_target(text)


def load(target: str) -> Callable[..., Any]:
    """Run a target's module and give its function. A process can do this once."""
    place, _, name = target.rpartition(":")
    is_file = place.lower().endswith(".py") or not re.fullmatch(_targets.DOTTED_NAME, place)
    if is_file and not os.path.isfile(place):
        raise InputError(f"{place}: there is no such file. Paths start from {os.getcwd()}.")
    sys.argv = [place]  # its own parser must not see our arguments
    try:
        module = _run_script(place) if is_file else _import(place)
    except SystemExit as error:
        raise TransformError(
            f'{place} exited while it was being loaded. Put its own work under `if __name__ == "__main__":`.'
        ) from error
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and not is_file and f"{place}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module {place!r}. For a file, give FILE.py:{name}.") from None
        relative = is_file and isinstance(error, ImportError) and "relative import" in str(error)
        hint = f" If it is part of a package, give package.module:{name}." if relative else ""
        raise TransformError(f"{place} raised {type(error).__name__} while it was being loaded.{hint}") from error
    return _function(module, place, name)


def _import(name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    return importlib.import_module(name)


def _run_script(path: str) -> ModuleType:
    """Load a file under another name, then make it ``__main__``, so that keys and workers are those of a script."""
    import cloudpickle

    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    module = sys.modules["__main__"] = sys.modules[_LOADING] = ModuleType(_LOADING)
    module.__file__ = os.path.join(os.getcwd(), path)
    with open(path, "rb") as file:
        exec(compile(file.read(), module.__file__, "exec", dont_inherit=True), vars(module))
    module.__name__ = "__main__"
    for value in list(vars(module).values()):
        if issubclass(type(value), type) and value.__module__ == _LOADING:
            value.__module__ = "__main__"
    cloudpickle.register_pickle_by_value(module)
    return module


def _function(module: ModuleType, place: str, name: str) -> Callable[..., Any]:
    found: Any = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        homes = (_LOADING, module.__name__)
        own = [one for one, it in vars(module).items() if callable(it) and getattr(it, "__module__", None) in homes]
        hint = f"It defines: {', '.join(own[:20])}." if own else "Define it at the top level, outside any main block."
        raise InputError(f"{place} has no {name!r}. {hint}") from None
    if not callable(found):
        raise InputError(f"{name} in {place} is a {type(found).__name__}. Name a function.")
    return found  # type: ignore[no-any-return]
