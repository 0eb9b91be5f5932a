"""Names that stand for something else while any watch is open."""

import functools
from collections.abc import Callable
from typing import Any

_INHERITED = object()
_replaced: list[tuple[Any, str, Any, Any]] = []


def replace(owner: Any, name: str, replacement: Any) -> None:
    _replaced.append((owner, name, vars(owner).get(name, _INHERITED), replacement))
    setattr(owner, name, replacement)


def wrap(owner: Any, name: str, spy: Callable[..., Any]) -> None:
    """The spy is called with the original method or function first."""
    replace(owner, name, _wrapped(getattr(owner, name), spy))


@functools.lru_cache(32)
def _wrapped(original: Callable[..., Any], spy: Callable[..., Any]) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return spy(original, *args, **kwargs)

    return functools.update_wrapper(method, original)


def is_replaced(owner: Any) -> bool:
    return any(owner is each for each, *_ in _replaced)


def undo() -> None:
    while _replaced:
        owner, name, original, replacement = _replaced.pop()
        if vars(owner).get(name) is not replacement:  # someone else has replaced it since
            continue
        if original is _INHERITED:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
