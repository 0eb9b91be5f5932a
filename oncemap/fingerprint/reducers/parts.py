"""What the built-in reducers return."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import MemberDescriptorType
from typing import Any, Literal, NamedTuple


class Parts:
    """An object as named members. A hidden one is left out unless the user's code reads an attribute of its name.

    Those named in `placement` are all that a move to another device changes.
    """

    __slots__ = ("hidden", "members", "placement", "typed")

    def __init__(self, members: dict[str, Any], hidden: dict[str, Any] | None = None, typed: bool = True) -> None:
        self.members, self.hidden, self.typed = members, hidden or {}, typed
        self.placement: tuple[str, ...] = ()


class Content(NamedTuple):
    """Bulk data, which is read only if its digest is needed and is not kept."""

    read: Callable[[], Any]


class FileContent(NamedTuple):
    """The bytes of a local file, or as a "tree" of all that a glob or URL leads to."""

    path: str
    aspect: Literal["content", "tree"] = "content"


class Live(Exception):
    """The object is a handle on something outside the process's memory, or on a computation under way."""


def live(obj: object) -> Parts:
    raise Live


def nothing(obj: object) -> Parts:
    return Parts({}, typed=False)


def hide(obj: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: partial(_read, obj, name) for name in names}


def _read(obj: object, name: str) -> object:
    own = getattr(obj, "__dict__", {})
    return own[name] if name in own else getattr(obj, name, None)


def without(obj: object, dropped: Iterable[str], **more: Any) -> Parts:
    """An object by all of its attributes, known or not, apart from some that cannot change a result."""
    hidden = hide(obj, dropped)
    kept = {name: value for name, value in sorted(getattr(obj, "__dict__", {}).items()) if name not in hidden}
    return Parts(kept | more, hidden)


def altered(obj: Any, dropped: Iterable[str] = (), **values: Any) -> Any:
    """A shallow copy with some attributes put back as they were before use. It has the key of an unused object."""
    twin = object.__new__(type(obj))
    vars(twin).update(vars(obj) | values)
    for name in dropped:
        vars(twin).pop(name, None)
    for slot in _slots(type(obj)):
        with suppress(AttributeError):  # an empty one
            slot.__set__(twin, slot.__get__(obj))
    return twin


def _slots(cls: type) -> list[Any]:
    return [member for base in cls.__mro__ for member in vars(base).values() if type(member) is MemberDescriptorType]
