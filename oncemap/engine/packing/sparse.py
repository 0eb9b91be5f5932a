"""How SciPy's sparse matrices and arrays are packed: by their attributes, which a constructor might convert."""

from typing import Any

import scipy
import scipy.sparse

from oncemap._wording import type_name
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Kind, Unloadable, Unstorable, pack_attributes, unpack_attributes

_FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
_NAMES = [f"{format}_{interface}" for format in _FORMATS for interface in ("array", "matrix")]
_CLASSES = {name: getattr(scipy.sparse, name, None) for name in _NAMES}


def _pack(packer: Packer, matrix: Any) -> list[Any]:
    cls = type(matrix)
    has_hidden_items = isinstance(matrix, dict) and dict.__len__(matrix)
    if _CLASSES.get(cls.__name__) is not cls or has_hidden_items:
        raise Unstorable(f" is a {type_name(cls)}")
    return [cls.__name__, scipy.__version__, pack_attributes(packer, vars(matrix))]


def _unpack(unpacker: Unpacker, name: str, version: str, attributes: Any) -> Any:
    if version != scipy.__version__:
        raise Unloadable(f"holds a sparse matrix of SciPy {version}")
    cls: Any = _CLASSES[name]
    matrix = cls.__new__(cls)
    vars(matrix).update(unpack_attributes(unpacker, attributes))
    return matrix


KINDS = {"scipy._spbase": Kind(_pack, _unpack, family=True, is_new=True)}
