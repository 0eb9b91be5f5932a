"""The values beyond JSON's that an outcome may hold. Each is taken apart into simpler ones, and built again."""

import datetime
import decimal
import sys
import uuid
import zlib
import zoneinfo
from collections import Counter, OrderedDict, UserDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from oncemap._errors import CacheError
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Unstorable

Parts = tuple[Any, ...]  # a kind, and the arguments of its builder


def parts_of(value: Any) -> Parts | None:
    """None for a value that would not come back as it was."""
    return _of_python(value) or _of_numpy(value) or parts_of_view(value) or _of_other(value)


def parts_of_view(value: Any) -> Parts | None:
    """Only for those whose own pickle has more than their values: a tensor's address, or all of a sliced array."""
    return _of_arrow(value) or _of_tensor(value)


def loses_type(value: Any, parts: Parts) -> bool:
    """Whether the value comes back as a plainer one, which is only the same once it has been written as Arrow."""
    if parts[0] == "tensor":
        return bool(value.requires_grad) or type(value) is not sys.modules["torch"].Tensor
    return parts[0] == "dict" and type(value) is not dict


def rebuild(kind: str, *arguments: Any) -> Any:
    if kind not in _BUILDERS:
        raise CacheError(f"a stored call holds a {kind!r}, which this oncemap does not know. Run: oncemap verify")
    return _BUILDERS[kind](*arguments)


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _of_python(value: Any) -> Parts | None:
    kind = type(value)
    if kind in (tuple, set, frozenset):
        return kind.__name__, list(value)
    if kind is bytearray:
        return "bytearray", bytes(value)
    if kind is datetime.datetime:
        return "datetime", value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold
    if kind is datetime.date or (kind is datetime.time and value.tzinfo is None):
        return kind.__name__, value.isoformat()
    if kind is datetime.timedelta:
        return "timedelta", value.days, value.seconds, value.microseconds
    if kind is datetime.timezone:
        return "timezone", value.utcoffset(None)
    if kind is zoneinfo.ZoneInfo and value.key:
        return "zone", value.key
    if kind in (decimal.Decimal, uuid.UUID):
        return kind.__name__, str(value)
    if kind is range:
        return "range", value.start, value.stop, value.step
    if kind is dict or isinstance(
        value, Counter | OrderedDict | defaultdict | UserDict
    ):  # a tokenizer returns a UserDict
        return "dict", list(value.items())
    return None


def _of_numpy(value: Any) -> Parts | None:
    if isinstance(value, np.generic):
        return "scalar", np.asarray(value)
    if type(value) not in (np.ndarray, np.memmap):
        return None
    if value.dtype == object:
        return "objects", list(value.flat), value.shape
    return ("array", value.tobytes(), value.dtype.str, value.shape) if value.dtype.kind in "biufcmMSU" else None


def _of_arrow(value: Any) -> Parts | None:
    if isinstance(value, pa.Table):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, value.schema) as writer:
            writer.write_table(value)
        return "table", sink.getvalue().to_pybytes()
    if isinstance(value, pa.ChunkedArray):
        return "chunked", pa.table([value], names=["cells"])
    if isinstance(value, pa.Array):
        return "arrow array", pa.chunked_array([value])
    if isinstance(value, pa.Scalar):
        return "arrow scalar", pa.repeat(value, 1)
    return None


def _of_tensor(value: Any) -> Parts | None:
    if not _is_a(value, "torch", "Tensor") or value.layout != sys.modules["torch"].strided or value.is_quantized:
        return None
    values = value.detach().cpu()
    if values.is_floating_point() and values.element_size() < 4:  # NumPy lacks most of these types
        values = values.float()
    return "tensor", values.numpy(), str(value.dtype).removeprefix("torch."), str(value.device)


def _of_other(value: Any) -> Parts | None:
    if _is_a(value, "PIL.Image", "Image") and getattr(value, "n_frames", 1) == 1:
        pixels = zlib.compress(value.tobytes(), 1)
        palette = value.palette and (value.getpalette(value.palette.mode), value.palette.mode)
        filename = getattr(value, "filename", "")
        return "image", value.mode, value.size, pixels, palette, value.info, value.format, filename
    if type(value).__module__.partition(".")[0] == "pandas":
        with suppress(Unstorable):
            return "packed", Packer().dumps(value)
    if _is_a(value, "polars", "Series"):
        return "polars series", value.name, value.to_arrow()
    if _is_a(value, "datasets.formatting.formatting", "LazyDict"):
        return "dict", list(value.items())
    if type(value).__module__.startswith("pytz") and getattr(value, "zone", None):  # Arrow gives these, if it can
        return "zone", value.zone
    return None


def _objects(cells: list[Any], shape: tuple[int, ...]) -> Any:
    return np.fromiter(cells, object, len(cells)).reshape(shape)


def _tensor(values: Any, dtype: str, device: str) -> Any:
    import torch

    kind = vars(torch)[dtype]
    return torch.from_numpy(values).to(device=device, dtype=kind)


def _image(mode: str, size: Any, pixels: bytes, palette: Any, info: Any, file_format: Any, filename: str) -> Any:
    """``datasets`` stores an image by its file name if it has one, and otherwise in its format."""
    image = import_module("PIL.Image").frombytes(mode, size, zlib.decompress(pixels))
    if palette:
        image.putpalette(*palette)
    image.info, image.format = info, file_format
    if filename:
        image.filename = filename
    return image


_BUILDERS: dict[str, Callable[..., Any]] = {
    "datetime": lambda text, zone, fold: datetime.datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": datetime.timedelta,
    "timezone": datetime.timezone,
    "zone": zoneinfo.ZoneInfo,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "range": range,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "bytearray": bytearray,
    "floats": lambda array: array.tolist(),
    "dict": dict,
    "scalar": lambda array: array[()],
    "objects": _objects,
    "array": lambda data, dtype, shape: np.frombuffer(bytearray(data), dtype).reshape(shape),
    "table": lambda data: pa.ipc.open_stream(data).read_all(),
    "chunked": lambda table: table.column(0),
    "arrow array": lambda chunked: chunked.combine_chunks(),
    "arrow scalar": lambda array: array[0],
    "tensor": _tensor,
    "image": _image,
    "packed": lambda data: Unpacker().loads(data),
    "polars series": lambda name, array: import_module("polars").Series(name, array),
}
