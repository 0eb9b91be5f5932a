"""Importing the libraries that are extras."""

from importlib import import_module
from typing import Any

from oncemap._errors import InputError

_EXTRAS = {"datasets": "hf", "PIL": "images"}


def require(module: str, asker: str) -> Any:
    """A module, or an error with the command that installs it. One that is there but broken raises as it does."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (library, module):
            raise
        extra = _EXTRAS.get(library, library)
        raise InputError(f"{asker} needs {library}. Install it with: pip install 'oncemap[{extra}]'") from None


def library_of(value: object) -> set[str]:
    """The libraries that define a value's class and its bases, found without importing any."""
    return {base.__module__.partition(".")[0] for base in type(value).__mro__}
