"""How the standard library's values are packed."""

from __future__ import annotations

import datetime
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from oncemap._wording import type_name

if TYPE_CHECKING:
    from oncemap.engine.packing.packer import Packer, Unpacker

SCALARS = frozenset({type(None), bool, int, float, str})
_FACTORIES = {factory.__name__: factory for factory in (bool, dict, float, int, list, set, str)}


class Unstorable(Exception):
    """Its text goes on from the name of the whole value, as in `['rows'] is a Decoder`."""


class Unloadable(Exception):
    """Its text goes on from "its stored result"."""


class Kind(NamedTuple):
    pack: Callable[[Packer, Any], Sequence[Any]]
    unpack: Callable[..., Any]
    family: bool = False  # the library's own subclasses come back as themselves too
    lossy: bool = False  # it comes back as another type
    exactly: str = ""  # the tag to use in its place, where nothing may be lost
    is_new: bool = False  # release 0.1.0 cannot read it


def by_parts(
    parts: Callable[[Any], Sequence[Any]], make: Callable[..., Any], family: bool = False, is_new: bool = False
) -> Kind:
    """A value that is packed as its ``parts``, and that ``make`` puts together from them."""
    return Kind(
        lambda packer, value: list(map(packer.pack, parts(value))),
        lambda unpacker, *packed: make(*map(unpacker.unpack, packed)),
        family,
        is_new=is_new,
    )


def pack_items(packer: Packer, items: Any) -> list[Any]:
    """One part for items that are all scalars, which then need no step each in either direction."""
    if SCALARS.issuperset(map(type, items)):
        return [items if type(items) is list else list(items)]
    packed: list[Any] = []
    try:
        packed.extend(map(packer.pack, items))
    except Unstorable as error:
        raise Unstorable(f"[{len(packed)}]{error}") from None
    return [packed, True]


def unpack_items(unpacker: Unpacker, items: list[Any], nested: bool = False) -> list[Any]:
    return list(map(unpacker.unpack, items)) if nested else items


def _collection(cls: Callable[[Any], Any]) -> Kind:
    return Kind(pack_items, lambda unpacker, *parts: cls(unpack_items(unpacker, *parts)))


def _pack_dict(packer: Packer, mapping: Any) -> list[Any]:
    values = [value if type(value) in SCALARS else packer.at(f"[{name!r}]", value) for name, value in mapping.items()]
    return [pack_items(packer, mapping.keys()), values]


def _unpack_dict(unpacker: Unpacker, names: list[Any], values: list[Any]) -> dict[Any, Any]:
    return dict(zip(unpack_items(unpacker, *names), map(unpacker.unpack, values), strict=True))


def pack_attributes(packer: Packer, attributes: dict[str, Any]) -> dict[str, Any]:
    if not all(type(name) is str for name in attributes):
        raise Unstorable(" has an attribute whose name is not text")
    return {name: it if type(it) in SCALARS else packer.at(f".{name}", it) for name, it in attributes.items()}


def unpack_attributes(unpacker: Unpacker, packed: dict[str, Any]) -> dict[str, Any]:
    return {name: unpacker.unpack(value) for name, value in packed.items()}


def _mapping(cls: Callable[[Any], Any]) -> Kind:
    return Kind(_pack_dict, lambda *parts: cls(_unpack_dict(*parts)))


def _pack_defaultdict(packer: Packer, mapping: Any) -> list[Any]:
    if mapping.default_factory not in (None, *_FACTORIES.values()):
        raise Unstorable(" is a defaultdict with a factory of its own")
    return [getattr(mapping.default_factory, "__name__", None), *_pack_dict(packer, mapping)]


def _unpack_defaultdict(unpacker: Unpacker, factory: str, *parts: Any) -> Any:
    return defaultdict(_FACTORIES.get(factory), _unpack_dict(unpacker, *parts))


def loaded(module: str, name: str) -> Any:
    """What has that name, if it is loaded. A cache cannot make this process import anything."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _named_tuple(module: str, name: str) -> Any:
    found = loaded(module, name)
    return found if isinstance(found, type) and issubclass(found, tuple) and hasattr(found, "_fields") else None


def _pack_named(packer: Packer, value: Any) -> list[Any]:
    cls = type(value)
    if _named_tuple(cls.__module__, cls.__qualname__) is not cls or getattr(value, "__dict__", None):
        raise Unstorable(f" is a {type_name(cls)}, which has attributes or is not at the top of a module")
    return [cls.__module__, cls.__qualname__, cls._fields, *pack_items(packer, value)]


def _unpack_named(unpacker: Unpacker, module: str, name: str, fields: list[str], *parts: Any) -> Any:
    if (cls := _named_tuple(module, name)) is None or list(cls._fields) != fields:
        raise Unloadable(f"needs {module}.{name}, which is not loaded as it was")
    return tuple.__new__(cls, unpack_items(unpacker, *parts))


def _clock(cls: Any) -> Kind:
    def pack(packer: Packer, value: Any) -> list[Any]:
        return [value.replace(tzinfo=None).isoformat(), packer.at(".tzinfo", value.tzinfo), value.fold]

    def unpack(unpacker: Unpacker, text: str, zone: Any, fold: int) -> Any:
        return cls.fromisoformat(text).replace(tzinfo=unpacker.unpack(zone), fold=fold)

    return Kind(pack, unpack)


def _pack_zone(packer: Packer, zone: Any) -> list[Any]:
    if zone.key is None:
        raise Unstorable(" is a time zone without a name")
    return [zone.key]


def _construct(tag: str, *arguments: Any) -> Any:
    """Call the class that a tag names."""
    module, _, name = tag.rpartition(".")
    return getattr(import_module(module or "builtins"), name)(*arguments)


def _bytes(cls: Callable[[Any], Any]) -> Kind:
    return Kind(lambda packer, value: [packer.buffer(value)], lambda unpacker, place: cls(unpacker.buffer(place)))


_TEXTUAL = ("decimal.Decimal", "fractions.Fraction", "uuid.UUID")
_PATHS = ("pathlib.PosixPath", "pathlib.WindowsPath", "pathlib.PurePosixPath", "pathlib.PureWindowsPath")
_ARGUMENTS: dict[str, Callable[[Any], Sequence[Any]]] = {
    **dict.fromkeys(_TEXTUAL + _PATHS, lambda value: [str(value)]),
    "complex": lambda value: [value.real, value.imag],
    "range": lambda value: [value.start, value.stop, value.step],
    "datetime.date": lambda value: [value.year, value.month, value.day],
    "datetime.timedelta": lambda value: [value.days, value.seconds, value.microseconds],
    "datetime.timezone": lambda zone: zone.__getinitargs__(),
}
KINDS = {
    **{tag: by_parts(arguments, partial(_construct, tag)) for tag, arguments in _ARGUMENTS.items()},
    **{cls.__name__: _collection(cls) for cls in (tuple, set, frozenset)},
    "list": Kind(pack_items, unpack_items),
    "dict": Kind(_pack_dict, _unpack_dict),
    "bytes": _bytes(bytes),
    "bytearray": _bytes(bytearray),
    "namedtuple": Kind(_pack_named, _unpack_named),
    "types.SimpleNamespace": Kind(
        lambda packer, value: [pack_attributes(packer, vars(value))],
        lambda *parts: SimpleNamespace(**unpack_attributes(*parts)),
        is_new=True,
    ),
    "collections.Counter": _mapping(Counter),
    "collections.OrderedDict": _mapping(OrderedDict),
    "collections.defaultdict": Kind(_pack_defaultdict, _unpack_defaultdict),
    "collections.Mapping": Kind(_pack_dict, _unpack_dict, lossy=True),
    "datetime.datetime": _clock(datetime.datetime),
    "datetime.time": _clock(datetime.time),
    "zoneinfo.ZoneInfo": Kind(_pack_zone, lambda unpacker, name: import_module("zoneinfo").ZoneInfo(name)),
}
