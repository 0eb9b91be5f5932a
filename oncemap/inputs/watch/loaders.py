"""What loaders have read in this process. A later step may use what one kept, and never touch the file itself.

A keeper is whatever may hold such content: an ``lru_cache``, a library's module, or the code of a function.
"""

import os
from collections.abc import Container, Iterable
from weakref import WeakKeyDictionary

from oncemap.inputs.input import ABSENT, FILE_ASPECTS, Input
from oncemap.inputs.names import is_url
from oncemap.inputs.windows import comparable

Keepers = tuple[object, ...]
_kept: WeakKeyDictionary[object, dict[tuple[str, str], tuple[Input, str]]] = WeakKeyDictionary()


def remember(keepers: Iterable[object], seen: Input, full: str) -> None:
    """A loader that reads a file again is taken to have let go of its earlier content."""
    for keeper in keepers:
        _kept.setdefault(keeper, {})[seen.aspect, full] = seen, full


def forget(keeper: object) -> None:
    _kept.pop(keeper, None)


def kept_by(keeper: object, known: Container[tuple[str, str, str]]) -> list[Input]:
    """Each has the state that it had when it was read. A file that has gone since was taken to be a temporary one."""
    inputs = []
    for seen, full in list(_kept.get(keeper, {}).values()):
        if seen[:3] in known:
            continue
        if seen.aspect not in FILE_ASPECTS or is_url(seen.path):
            inputs.append(seen)
        elif seen.state == ABSENT or os.path.lexists(full):
            inputs.append(seen if comparable(os.path.abspath(seen.path)) == full else seen._replace(path=full))
    return inputs
