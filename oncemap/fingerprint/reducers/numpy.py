"""NumPy: arrays by dtype, shape and values, whatever their strides."""

from typing import Any

import numpy as np
from xxhash import xxh3_128

from oncemap.fingerprint.reducers.parts import Content, Parts, hide, without

_BLOCK = 1 << 22


def array_digest(array: Any) -> bytes:
    """The digest of an array's values in C order. One that is laid out otherwise is copied a block at a time."""
    hasher = xxh3_128()
    pending = [array]
    while pending:
        part = pending.pop()
        if part.flags.c_contiguous or part.nbytes <= _BLOCK or part.size == 1:
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data if part.nbytes else b"")
        elif len(part) == 1:
            pending.append(part[0])
        else:
            pending += [part[len(part) // 2 :], part[: len(part) // 2]]
    return hasher.digest()


def _values(array: Any) -> object:
    kind = array.dtype
    if kind.names is not None:  # field by field, since the padding between them holds anything
        return [_values(array[name]) for name in kind.names]
    if kind.hasobject or kind.kind == "T":
        return array.reshape(-1).tolist()
    if kind.char == "G" and kind.itemsize > 16:
        return [_values(array.real), _values(array.imag)]
    if kind.char == "g" and kind.itemsize > 8:  # padded too, unless it is just a double
        return [np.format_float_scientific(value, unique=True) for value in array.flat]
    return Content(lambda: array_digest(array))


def _array(array: Any) -> Parts:
    plain = np.ndarray.view(array, np.ndarray)
    dropped = ("_mmap", "filename", "offset", "mode") if isinstance(array, np.memmap) else ()
    parts = without(array, dropped, dtype=plain.dtype, shape=plain.shape, values=_values(plain))
    if isinstance(array, np.ma.MaskedArray):
        parts.members = {"mask": np.ma.getmaskarray(array), "data": plain, "fill": array.view().fill_value}
    parts.hidden |= hide(array, ["strides"]) | {"flags": lambda: repr(array.flags)}
    return parts


def _scalar(scalar: Any) -> Parts:
    kind = scalar.dtype
    simple = kind.kind in "biuf" and kind.char != "g"  # the item of a long double is itself, however short it is
    return Parts({"value": scalar.item() if simple else np.asarray(scalar)})


def _dtype(kind: Any) -> Parts:
    # Not by class: `long` and `longlong` are one type under two classes, and pickling turns one into the other.
    fields = [(name, *kind.fields[name]) for name in kind.names or ()]
    described = {"fields": fields} if fields else {"name": repr(kind), "code": kind.str}
    return Parts(described | {"size": kind.itemsize, "metadata": kind.metadata}, typed=False)


def _ufunc(function: Any) -> Any:
    if "(vectorized)" in function.__name__:  # made by `frompyfunc`, which keeps the function out of sight
        import gc

        return [function.nin, function.nout, [held for held in gc.get_referents(function) if callable(held)]]
    return [function.__name__, getattr(function, "__module__", None)]


def _random_state(generator: Any) -> Any:
    return Parts({}) if generator is np.random.mtrand._rand else NotImplemented


REDUCERS = {
    "numpy.ndarray": _array,
    "numpy.generic": _scalar,
    "numpy.dtype": _dtype,
    "numpy.ufunc": _ufunc,
    "numpy.vectorize": lambda function: without(function, ["_ufunc", "__doc__", "_doc", "__module__", "__qualname__"]),
    "numpy.RandomState": _random_state,
    "numpy.NpzFile": dict,
}
