"""Importing the libraries that are extras."""

import re
import sys
from importlib import import_module
from typing import Any

from oncemap._errors import InputError

_EXTRAS = {"datasets": "hf", "PIL": "images"}
_FIRST_MAJOR_VERSIONS = {"datasets": 4}  # pip checks a floor only if its extra is asked for


def require(module: str, asker: str) -> Any:
    """A module, or an error with the command that installs it. One that is there but broken raises as it does."""
    library = module.partition(".")[0]
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (library, module):
            raise
        raise InputError(f"{asker} needs {library}. Install it with: {_command(library)}") from None
    refuse_if_old(library)
    return found


def refuse_if_old(library: str) -> None:
    """A library that is not loaded passes."""
    version = str(getattr(sys.modules.get(library), "__version__", ""))
    major, first = re.match(r"\d+", version), _FIRST_MAJOR_VERSIONS.get(library, 0)
    if major and int(major[0]) < first:
        raise InputError(
            f"oncemap needs {library} {first} or later, but this is {version}. Upgrade it with: {_command(library)}"
        )


def _command(library: str) -> str:
    return f"pip install 'oncemap[{_EXTRAS.get(library, library)}]'"


def library_of(value: object) -> set[str]:
    """The libraries that define a value's class and its bases, found without importing any."""
    return {base.__module__.partition(".")[0] for base in type(value).__mro__}
