"""How dataclasses, pydantic models, enums and named tuples are packed.

An instance is its class and its attributes. Loading one calls no constructor, validator or hook of the class.
"""

import enum
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from oncemap._wording import type_name
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import (
    Kind,
    Unloadable,
    Unstorable,
    by_parts,
    pack_attributes,
    pack_items,
    unpack_attributes,
    unpack_items,
)

_FIELD_TABLES = ("_fields", "__dataclass_fields__", "__pydantic_fields__", "__fields__")


def tag_of(cls: type) -> str | None:
    if issubclass(cls, enum.Enum):
        return "instance.member"
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return "instance.tuple"
    is_model = any(base.__name__ == "BaseModel" and base.__module__.startswith("pydantic.") for base in cls.__mro__)
    return "instance.record" if is_model or hasattr(cls, "__dataclass_fields__") else None


def _fields(cls: type) -> list[str]:
    tables = (vars(base)[name] for name in _FIELD_TABLES for base in cls.__mro__ if name in vars(base))
    return next((list(table) for table in tables if isinstance(table, dict | tuple)), [])


def _pack_class(packer: Packer, cls: type) -> list[Any]:
    assert packer.definitions
    return [packer.definitions.reference(cls), packer.once(_fields, cls)]


def _unpack_class(unpacker: Unpacker, tag: str, reference: list[str], fields: list[str]) -> Any:
    """The fields are checked too, since a result may have been accepted for another key."""
    if unpacker.definitions is None:
        raise Unloadable("holds instances of classes")
    cls = unpacker.definitions.find(reference)
    if not isinstance(cls, type) or unpacker.once(tag_of, cls) != tag or unpacker.once(_fields, cls) != fields:
        raise Unloadable(f"needs {'.'.join(reference[:2])}, which has changed")
    return cls


def _slots(cls: type) -> dict[str, Any]:
    members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {name: slot for name, slot in members if type(slot) is MemberDescriptorType}


def _is_only_attributes(cls: Any) -> bool:
    return cls.__new__ is object.__new__ and not hasattr(cls, "__del__")


def _own_attributes(value: object) -> dict[str, Any]:
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def _pack_record(packer: Packer, value: Any) -> list[Any]:
    cls, filled = type(value), {}
    if not _is_only_attributes(cls):
        raise Unstorable(f" is a {type_name(cls)}, which has a built-in base, or a __new__ or __del__ of its own")
    for name, slot in packer.once(_slots, cls).items():
        with suppress(AttributeError):
            filled[name] = slot.__get__(value)
    return [_pack_class(packer, cls), pack_attributes(packer, _own_attributes(value)), pack_attributes(packer, filled)]


def _unpack_record(unpacker: Unpacker, packed_class: list[Any], attributes: Any, filled: Any) -> Any:
    cls = _unpack_class(unpacker, "instance.record", *packed_class)
    slots, in_slots = unpacker.once(_slots, cls), unpack_attributes(unpacker, filled)
    if not _is_only_attributes(cls) or in_slots.keys() - slots.keys() or (attributes and not cls.__dictoffset__):
        raise Unloadable(f"needs {type_name(cls)}, which has changed")
    value = object.__new__(cls)
    _own_attributes(value).update(unpack_attributes(unpacker, attributes))
    for name, item in in_slots.items():
        slots[name].__set__(value, item)
    return value


def _share(packer: Packer, packed: list[Any]) -> list[int]:
    packer.shared.append(packed)
    return [len(packer.shared) - 1]


def _pack_member(packer: Packer, member: Any) -> list[Any]:
    """A member goes by its name, and a combination of flags by its number."""
    cls = type(member)
    is_named = cls.__members__.get(member._name_) is member
    if not is_named and not isinstance(member, enum.Flag):
        raise Unstorable(f" is a {type_name(cls)} that is none of its members")
    return [_pack_class(packer, cls), member._name_ if is_named else member._value_]


def _unpack_member(unpacker: Unpacker, packed_class: list[Any], which: str | int) -> Any:
    cls = _unpack_class(unpacker, "instance.member", *packed_class)
    if which in cls.__members__:
        return cls.__members__[which]
    if isinstance(which, int) and issubclass(cls, enum.Flag):
        with suppress(ValueError):
            return vars(enum.Flag)["_missing_"].__func__(cls, which)  # not the class's own hook
    raise Unloadable(f"needs {type_name(cls)}, which has changed")


def _pack_tuple(packer: Packer, value: Any) -> list[Any]:
    items = pack_items(packer, tuple.__getitem__(value, slice(None)))
    return [_pack_class(packer, type(value)), pack_attributes(packer, _own_attributes(value)), *items]


def _unpack_tuple(unpacker: Unpacker, packed_class: list[Any], attributes: Any, *items: Any) -> Any:
    value = tuple.__new__(_unpack_class(unpacker, "instance.tuple", *packed_class), unpack_items(unpacker, *items))
    _own_attributes(value).update(unpack_attributes(unpacker, attributes))
    return value


def _pydantic_zone(seconds: float) -> Any:
    from pydantic_core import TzInfo

    return TzInfo(seconds)


def _zone_parts(zone: Any) -> list[float]:
    seconds = zone.utcoffset(None).total_seconds()
    _pydantic_zone(seconds)  # older releases cannot make one
    return [seconds]


def _pydantic_url(name: str, text: str) -> Any:
    from pydantic import networks

    cls = vars(networks).get(name)
    if not isinstance(cls, type) or not issubclass(cls, networks._BaseUrl):
        raise Unloadable(f"needs pydantic.{name}, which is no kind of URL")
    return cls(text)


def _url_parts(url: Any) -> list[str]:
    parts = [type(url).__name__, str(url)]
    if repr(_pydantic_url(*parts)) != repr(url):
        raise Unstorable(" is a URL that its text does not give again")
    return parts


KINDS = {
    "pydantic._BaseUrl": by_parts(_url_parts, _pydantic_url, family=True, is_new=True),
    "instance.record": Kind(_pack_record, _unpack_record, is_new=True),
    "instance.shared": Kind(_share, Unpacker.shared, is_new=True),
    "instance.member": Kind(_pack_member, _unpack_member, is_new=True),
    "instance.tuple": Kind(_pack_tuple, _unpack_tuple, is_new=True),
    "pydantic_core.TzInfo": by_parts(_zone_parts, _pydantic_zone, is_new=True),
}
