"""A value as one pickle, for a caller who asks for that. The user's classes and functions in it still count."""

import io
import pickle
from types import FunctionType
from typing import Any

from oncemap._errors import OncemapError
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Kind, Unloadable
from oncemap.inputs.packages import class_package, function_package


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, packer: Packer) -> None:
        super().__init__(file, protocol=5)
        self._packer = packer

    def persistent_id(self, obj: Any) -> Any:
        cls = type(obj)
        if cls.__name__ == "Dataset" and cls.__module__.startswith("oncemap."):  # the entry must keep its rows
            return "packed", self._packer.pack(obj)
        if (cls is FunctionType and not function_package(obj)) or (issubclass(cls, type) and not class_package(obj)):
            assert self._packer.definitions
            return "definition", self._packer.definitions.reference(obj)
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, unpacker: Unpacker) -> None:
        super().__init__(file)
        self._unpacker = unpacker

    def persistent_load(self, pid: Any) -> Any:
        how, parts = pid
        if how == "packed":
            return self._unpacker.unpack(parts)
        assert self._unpacker.definitions
        return self._unpacker.definitions.find(parts, may_import=True)


def _pack(packer: Packer, value: Any) -> list[Any]:
    file = io.BytesIO()
    _Pickler(file, packer).dump(value)
    return [packer.buffer(file.getbuffer())]


def _unpack(unpacker: Unpacker, place: Any) -> Any:
    if not unpacker.pickles:
        raise Unloadable("is a pickle, which only pickle=True loads")
    file = io.BytesIO(unpacker.buffer(place))
    try:
        return _Unpickler(file, unpacker).load()
    except (Unloadable, OncemapError):
        raise
    except Exception as error:  # a pickle runs any code
        raise Unloadable(f"is a pickle that no longer loads ({type(error).__name__}: {error})") from error


KINDS = {"pickle.whole": Kind(_pack, _unpack, is_new=True)}
