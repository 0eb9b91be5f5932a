"""A value as bytes, and back as an equal value of the same types. Loading runs no code, unless pickles are allowed.

The bytes are a JSON tree and then the buffers that it points at. In the tree, JSON's scalars stand for themselves and
all else is ``[tag, *parts]``. Given a store, large buffers and tables become objects of their own, which load mapped.
Instances that the value holds in several places are in a second JSON list, right after the tree.
"""

import binascii
import json
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from oncemap._errors import OncemapError
from oncemap._lazy import lazy
from oncemap._wording import type_name
from oncemap.cache import Manifest, Record, Ref, Store, entries
from oncemap.engine.packing.plain import SCALARS, Kind, Unloadable, Unstorable

if TYPE_CHECKING:
    from oncemap.engine.packing.definitions import Definitions

VERSION = entries.PACKING_VERSION
_OWN_OBJECT = 256 * 2**10
_IN_ENTRY = 2000  # as text, and with the rest of a small entry, this fills one block of a disk
_NO_OBJECT = Ref("", 0, 0)  # for which release 0.1.0 takes the result to be lost, and computes it
_HEADER = 8
TABLE_TAGS = {
    *("pandas.DataFrame", "pandas.Series", "polars.DataFrame", "polars.Series", "pyarrow.Table", "pyarrow.RecordBatch")
}
_WITH_IDENTITY = ("instance.record", "types.SimpleNamespace")
_SHARED = "instance.shared"
_FILES = {
    **dict.fromkeys(("numpy", "torch", "tensorflow"), "arrays"),
    **dict.fromkeys(("instance", "pydantic", "pydantic_core"), "instances"),
    **dict.fromkeys(("pyarrow", "polars", "oncemap"), "tables"),
    "pandas": "pandas",
    "PIL": "images",
    "pickle": "pickles",
}
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


@cache
def _kinds(file: str) -> dict[str, Kind]:
    kinds: dict[str, Kind] = import_module(f"{__package__}.{file}").KINDS
    return kinds


@cache
def _kind(tag: str) -> Kind:
    kinds = _kinds(_file_of(tag))
    if tag not in kinds:
        raise Unloadable("is in a form of a later release")
    return kinds[tag]


def _file_of(tag: str) -> str:
    return "sparse" if tag == "scipy._spbase" else _FILES.get(tag.partition(".")[0], "plain")


def _tag(cls: type, exact: bool) -> str:
    """A class is known by its library and name. A subclass is not its base, unless the base's kind says so."""
    for base in cls.__mro__:
        library = str(base.__module__).partition(".")[0]
        tag = base.__name__ if library == "builtins" else f"{library}.{base.__name__}"
        kind = _kinds(_file_of(tag)).get(tag)
        native = base is cls or (kind and kind.family and str(cls.__module__).partition(".")[0] == library)
        if base is tuple and hasattr(cls, "_fields"):
            return "namedtuple"
        if kind and kind.exactly and exact:
            return kind.exactly
        if kind and ((native and not kind.lossy) or (kind.lossy and not exact)):
            return tag
    raise Unstorable(f" is a {type_name(cls).removeprefix('builtins.')}")


class _Classes:
    """A class may be changed between two values, so what is learnt of one lasts only as long as its packer."""

    _make_definitions: "Callable[[], Definitions] | None"

    @lazy
    def definitions(self) -> "Definitions | None":
        return self._make_definitions() if self._make_definitions else None

    @lazy
    def _answers(self) -> dict[tuple[object, type], Any]:
        return {}

    def once(self, ask: Callable[[type], Any], cls: type) -> Any:
        if (ask, cls) not in self._answers:
            self._answers[ask, cls] = ask(cls)
        return self._answers[ask, cls]


class Packer(_Classes):
    """Without ``exact``, a few values are taken for their nearest plain kind: any mapping for a dict, say.

    With ``definitions``, it takes instances of classes. With ``pickles`` too, it pickles a value that it would refuse.
    """

    def __init__(
        self,
        store: Store | None = None,
        *,
        exact: bool = True,
        definitions: "Callable[[], Definitions] | None" = None,
        pickles: bool = False,
    ) -> None:
        self.store, self._exact, self._make_definitions, self._pickles = store, exact, definitions, pickles
        self.has_new_kinds = False  # which release 0.1.0 cannot read
        self.tag: str | None = None  # of the whole value, unless it is a scalar
        self.refs: list[Ref] = []
        self.manifests: list[Manifest] = []
        self.shared: list[Any] = []  # the instances that are held in several places, packed
        self._instances: dict[int, tuple[object, list[Any]]] = {}  # by id, each with its packed form
        self._tags: dict[type, str] = {}
        self._buffers: list[Any] = []
        self._size = 0

    def dumps(self, value: object) -> bytes:
        try:
            return self._dumps(self.pack, value)
        except Unstorable:
            if not self._pickles:
                raise
        self.refs, self.manifests = [], []
        return self._dumps(self._pickled, value)

    def _pickled(self, value: object) -> Any:
        self.has_new_kinds = True
        return ["pickle.whole", *_kind("pickle.whole").pack(self, value)]

    def _dumps(self, pack: Callable[[object], Any], value: object) -> bytes:
        self._buffers, self._size, self.shared, self._instances = [], 0, [], {}
        try:
            packed = pack(value)
            text = _encode(packed) + (_encode(self.shared) if self.shared else "")
            tree = text.encode("utf-8", "surrogatepass")
        except RecursionError:
            raise Unstorable(" holds itself, or is nested too deeply") from None
        except (Unstorable, OncemapError):
            raise
        except Exception as error:  # each library has refusals of its own
            raise Unstorable(f" cannot be stored ({error})") from None
        self.tag = packed[0] if type(packed) is list else None
        return b"".join([len(tree).to_bytes(_HEADER, "little"), tree, *self._buffers])

    def save(self, value: object) -> Record:
        """What an entry has of a value: a small one as text, which spares it a file, or else an object.

        The ``refs`` are held until this Packer goes, by when an entry should have them.
        """
        data = self.dumps(value)
        if len(data) <= _IN_ENTRY:
            return {"value": _NO_OBJECT, "packed": binascii.b2a_base64(data, newline=False).decode()}
        return {"value": self._put(as_table(pa.py_buffer(data)))}

    def pack(self, value: Any) -> Any:
        cls = type(value)
        if cls in SCALARS:
            return value
        if cls not in self._tags:
            self._tags[cls] = self._tag_of(cls)
        tag = self._tags[cls]
        if tag in _WITH_IDENTITY:
            return self._pack_instance(tag, value)
        return [tag, *_kind(tag).pack(self, value)]

    def _pack_instance(self, tag: str, value: object) -> list[Any]:
        """When an instance is met again, the place where it was first packed becomes a reference too."""
        if id(value) not in self._instances:
            packed = [tag, *_kind(tag).pack(self, value)]
            self._instances[id(value)] = value, packed
            return packed
        packed = self._instances[id(value)][1]
        if packed[0] != _SHARED:
            packed[:] = [_SHARED, *_kind(_SHARED).pack(self, packed.copy())]
        return packed

    def _tag_of(self, cls: type) -> str:
        tag = None
        if cls.__module__ != "builtins" and self.definitions:
            from oncemap.engine.packing.instances import tag_of

            tag = tag_of(cls)
        tag = tag or _tag(cls, self._exact)
        self.has_new_kinds |= _kind(tag).is_new
        return tag

    def at(self, place: str, value: Any) -> Any:
        """Pack a part, whose place is named if it is refused."""
        try:
            return self.pack(value)
        except Unstorable as error:
            raise Unstorable(f"{place}{error}") from None

    def buffer(self, data: Any) -> Any:
        data = pa.py_buffer(data)
        if self.store and data.size >= _OWN_OBJECT:
            return {"object": self._put(as_table(data))}
        return self._inline(data)

    def _inline(self, data: pa.Buffer) -> list[int]:
        self._buffers.append(data)
        self._size += data.size
        return [self._size - data.size, data.size]

    def table(self, table: pa.Table) -> Any:
        if self.store and table.get_total_buffer_size() >= _OWN_OBJECT:
            return {"object": self._put(table)}
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return self._inline(sink.getvalue())

    def _put(self, table: pa.Table) -> Ref:
        assert self.store
        self.refs.append(ref := self.store.put(table))
        self.store.hold(self, [ref])
        return ref


class Unpacker(_Classes):
    def __init__(
        self,
        store: Store | None = None,
        as_dataset: Callable[[Manifest], object] | None = None,
        definitions: "Callable[[], Definitions] | None" = None,
        pickles: bool = False,
    ) -> None:
        self.store, self.as_dataset, self._make_definitions, self.pickles = store, as_dataset, definitions, pickles
        self._buffers = memoryview(b"")
        self._packed_shared: list[Any] = []
        self._shared: dict[int, object] = {}

    def load(self, saved: Record) -> Any:
        """A value that ``Packer.save`` was given."""
        return self.loads(self._data_of(saved))

    def tag_of(self, saved: Record) -> str | None:
        """What kind of value that is, found without loading it. A scalar has none."""
        tree = self._tree_in(self._data_of(saved))
        return tree[0] if type(tree) is list else None

    def _data_of(self, saved: Record) -> Any:
        assert self.store
        if "packed" in saved:
            return binascii.a2b_base64(saved["packed"])
        return as_buffer(self.store.get(Ref(*saved["value"])))

    def loads(self, data: Any) -> Any:
        return self.unpack(self._tree_in(data))

    def _tree_in(self, data: Any) -> Any:
        view = memoryview(data)
        end = _HEADER + int.from_bytes(view[:_HEADER], "little")
        self._buffers = view[end:]
        text = str(view[_HEADER:end], "utf-8", "surrogatepass")
        tree, length = _decode(text)
        self._packed_shared, self._shared = _decode(text, length)[0] if length < len(text) else [], {}
        return tree

    def shared(self, number: int) -> object:
        """An instance that the value holds in several places."""
        if number not in self._shared:
            self._shared[number] = self.unpack(self._packed_shared[number])
        return self._shared[number]

    def unpack(self, tree: Any) -> Any:
        return _kind(tree[0]).unpack(self, *tree[1:]) if type(tree) is list else tree

    def buffer(self, place: Any) -> Any:
        """Read-only, and perhaps not aligned."""
        if type(place) is list:
            return self._buffers[place[0] : place[0] + place[1]]
        return as_buffer(self.table(place))

    def table(self, place: Any) -> pa.Table:
        if type(place) is list:
            aligned = pa.allocate_buffer(place[1])
            memoryview(aligned).cast("B")[:] = self.buffer(place).cast("B")
            return pa.ipc.open_stream(aligned).read_all()
        assert self.store
        return self.store.get(Ref(*place["object"]))


def as_table(data: pa.Buffer) -> pa.Table:
    return pa.Table.from_arrays([pa.Array.from_buffers(pa.uint8(), data.size, [None, data])], ["bytes"])


def as_buffer(table: pa.Table) -> pa.Buffer:
    return table.column(0).chunk(0).buffers()[1][: len(table)]
