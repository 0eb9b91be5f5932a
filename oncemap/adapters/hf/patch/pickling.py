"""Pickles of a function's input that are the same for equal values. They are compared, and never read from a cache."""

import io
import pickle
import sys
from types import NoneType
from typing import Any

from oncemap.adapters.hf.patch.kinds import parts_of_view, rebuild

# A pickle of their values is all there is to them. That of an audio decoder holds pointers, and that of an instance of
# the user's class lacks the class's code.
_DATA_LIBRARIES = {
    *("builtins", "collections", "copyreg", "types", "datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo"),
    *("dateutil", "pytz", "numpy", "ml_dtypes", "pandas", "polars", "pyarrow", "PIL", "jax", "jaxlib", "tensorflow"),
    "oncemap",
}
_PLAIN = (str, bytes, int, float, NoneType, list, tuple, dict)
_READ_BY_PROPERTIES = ("_n_frames", "_text")  # of an opened image


def snapshot(value: object) -> bytes | None:
    """Enough to tell whether a value has changed, or None if it has no pickle."""
    return _dumps(_Snapshotter, value)


def full_pickle(value: object) -> bytes | None:
    """A pickle whose copy can take the value's place in a call, or None if there is none."""
    return _dumps(_FullPickler, value)


def _dumps(pickler_class: type[pickle.Pickler], value: object) -> bytes | None:
    buffer = io.BytesIO()
    pickler = pickler_class(buffer, protocol=5)
    pickler.fast = True  # or the bytes would show which equal objects are one and the same
    try:
        pickler.dump(value)
    except Exception:
        return None
    return buffer.getvalue()


class _Snapshotter(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        parts = parts_of_view(value)
        return (rebuild, parts) if parts else NotImplemented


class _FullPickler(_Snapshotter):
    def reducer_override(self, value: Any) -> Any:
        """Every class and function that the pickle would name comes through here."""
        module = getattr(value, "__module__", None) if callable(value) else None
        if module and module.partition(".")[0] not in _DATA_LIBRARIES:
            raise pickle.PicklingError(f"{value} is more than data")
        if isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ())):
            return _reduce_image(value)
        return super().reducer_override(value)


def _reduce_image(image: Any) -> tuple[Any, ...]:
    """Pillow's own pickle has one frame, and lacks most of what the file said about the image."""
    if getattr(image, "n_frames", 1) != 1:
        raise pickle.PicklingError("the image has several frames")
    state = image.__getstate__()  # first, since loading the pixels changes the attributes
    attributes = {
        name: value
        for name, value in vars(image).items()
        if isinstance(value, _PLAIN) and (not name.startswith("_") or name in _READ_BY_PROPERTIES)
    }
    return _restored_image, (type(image), state, attributes)


def _restored_image(cls: Any, state: Any, attributes: dict[str, Any]) -> Any:
    image = cls.__new__(cls)
    image.__setstate__(state)
    vars(image).update(attributes)
    return image
