"""How NumPy's arrays and scalars, and tensors, are packed."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Kind, Unstorable, by_parts, pack_items, unpack_items

_MANY = 1000  # from this many cells, text is quicker through Arrow


def _pack_dtype(packer: Packer, dtype: Any) -> Any:
    if dtype.kind == "T" and repr(dtype) == "StringDType()":
        return "T"
    if dtype.isbuiltin == 2 and dtype.type.__module__ == "ml_dtypes":
        return ["list", ["ml_dtypes", dtype.name]]
    plain = dtype.kind != "T" and not dtype.metadata and (dtype.kind == "O" or not dtype.hasobject)
    if not plain or descr_to_dtype(descr := dtype_to_descr(dtype)) != dtype:
        raise Unstorable(f" is an array of {dtype}")
    return packer.pack(descr)


def _unpack_dtype(unpacker: Unpacker, packed: Any) -> Any:
    if type(packed) is str:
        return np.dtype(packed)
    descr = unpacker.unpack(packed)
    if descr[:1] == ["ml_dtypes"]:
        import ml_dtypes  # type: ignore[import-not-found, unused-ignore]  # noqa: F401  (it names its types to NumPy)

        return np.dtype(descr[1])
    return descr_to_dtype(descr)


def _pack_cells(packer: Packer, cells: list[Any]) -> list[Any]:
    """A column of text, with None or NaN where it is missing, goes through Arrow. Other objects go one by one."""
    kinds = set(map(type, cells)) if len(cells) >= _MANY else set()
    if str in kinds and kinds - {str} in (set(), {type(None)}, {float}):
        try:
            text = pa.array(cells, pa.large_string(), from_pandas=True)
        except (pa.ArrowException, UnicodeError):  # a float that is a number, or a lone surrogate
            return ["each", *pack_items(packer, cells)]
        coded = text.dictionary_encode()
        column = coded if len(coded.dictionary) < len(text) // 2 else text
        return ["text", packer.table(pa.table({"text": column})), np.nan if float in kinds else None]
    return ["each", *pack_items(packer, cells)]


def _unpack_cells(unpacker: Unpacker, how: str, *parts: Any) -> Any:
    if how == "each":
        cells = unpack_items(unpacker, *parts)
        return np.fromiter(cells, object, len(cells))
    column, missing = unpacker.table(parts[0]).column(0).chunk(0), None if parts[1] is None else np.nan
    if pa.types.is_dictionary(column.type):
        words = np.append(column.dictionary.to_numpy(zero_copy_only=False), np.array([missing], object))
        return words[column.indices.fill_null(len(words) - 1).to_numpy()]
    cells = column.to_numpy(zero_copy_only=False, writable=True)
    if column.null_count:
        cells[column.is_null().to_numpy(zero_copy_only=False)] = missing
    return cells


def _pack_array(packer: Packer, array: Any) -> list[Any]:
    dtype = _pack_dtype(packer, array.dtype)
    order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    flat = array.ravel(order)
    if array.dtype.hasobject:
        data = _pack_cells(packer, flat.tolist())
    else:
        data = packer.buffer(flat.view(np.uint8) if flat.nbytes else b"")
    return [dtype, array.shape, order, array.flags.writeable, data]


def _unpack_array(unpacker: Unpacker, packed: Any, shape: list[int], order: Any, writeable: bool, data: Any) -> Any:
    dtype = _unpack_dtype(unpacker, packed)
    if dtype.hasobject:
        array = _unpack_cells(unpacker, *data).astype(dtype, copy=False).reshape(shape, order=order)
    else:
        array = np.ndarray(shape, dtype, unpacker.buffer(data), order=order).copy(order)
    array.flags.writeable = writeable
    return array


def _pack_masked(packer: Packer, array: Any) -> list[Any]:
    mask = None if array.mask is np.ma.nomask else array.mask
    return [*map(packer.pack, (np.asarray(array.data), mask, array.view().fill_value)), array.hardmask]


def _unpack_masked(unpacker: Unpacker, data: Any, mask: Any, fill: Any, hard: bool) -> Any:
    data, mask, fill = map(unpacker.unpack, (data, mask, fill))
    return np.ma.MaskedArray(data, np.ma.nomask if mask is None else mask, fill_value=fill, hard_mask=hard)


def _pack_scalar(packer: Packer, scalar: Any) -> list[Any]:
    return _pack_array(packer, np.asarray(scalar))


def _pack_torch(packer: Packer, tensor: Any) -> list[Any]:
    import torch

    if tensor.requires_grad or tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_quantized:
        raise Unstorable(" is a tensor that has gradients, is not dense or is not on the CPU")
    flat = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor).reshape(-1)
    return [str(tensor.dtype).removeprefix("torch."), tensor.shape, packer.buffer(flat.view(torch.uint8).numpy())]


def _unpack_torch(unpacker: Unpacker, dtype: str, shape: list[int], data: Any) -> Any:
    import torch

    tensor = torch.empty(shape, dtype=getattr(torch, dtype))
    tensor.reshape(-1).view(torch.uint8).numpy()[:] = np.frombuffer(unpacker.buffer(data), np.uint8)
    return tensor


def _tensorflow_tensor(dtype: str, values: Any) -> Any:
    import tensorflow as tf

    return tf.constant(values, tf.as_dtype(dtype))


KINDS = {
    "numpy.ndarray": Kind(_pack_array, _unpack_array),
    "numpy.memmap": Kind(lambda packer, array: _pack_array(packer, np.array(array)), _unpack_array, lossy=True),
    "numpy.MaskedArray": Kind(_pack_masked, _unpack_masked),
    "numpy.generic": Kind(_pack_scalar, lambda *parts: _unpack_array(*parts)[()], family=True),
    "numpy.dtype": Kind(lambda *given: [_pack_dtype(*given)], _unpack_dtype, family=True, is_new=True),
    "torch.Tensor": Kind(_pack_torch, _unpack_torch),
    "tensorflow.EagerTensor": by_parts(lambda tensor: [tensor.dtype.name, tensor.numpy()], _tensorflow_tensor),
}
