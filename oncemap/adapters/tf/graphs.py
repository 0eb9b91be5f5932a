"""What stands for a ``tf.data`` graph in a key, and whether that is all that its elements depend on.

A node counts by its operation, its attributes and its inputs' digests, never by a name: TensorFlow numbers names as
it traces, so they differ between two builds of one pipeline.
"""

import os
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import script_ops
from xxhash import xxh3_128_hexdigest

from oncemap._digests import digest_of
from oncemap.inputs.packages import function_package

_NAMES = {"metadata", "token", "shared_name", "debug_name", "container", "allowed_devices", "use_node_name_sharing"}
_PYTHON = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_READERS = ("TextLineDataset", "TFRecordDataset", "FixedLengthRecordDataset", "CSVDataset", "ReadFile", "MatchingFiles")
# These hand strings on as they were given, so a file name that passes through them is still a constant of the graph.
_CARRIERS = (
    *("Const", "Identity", "Reshape", "Squeeze", "ExpandDims", "Pack", "Unpack", "Concat", "StridedSlice", "Gather"),
    *("Select", "EnsureShape", "If", "StatelessIf", "PartitionedCall", "StatefulPartitionedCall", "MatchingFiles"),
)
# Operations that TensorFlow marks as stateful, though the graph holds all that they depend on, bar unseeded randomness.
_CONTAINED = (
    *("TensorDataset", "TensorSliceDataset", "SparseTensorSliceDataset", "RangeDataset", "ListDataset", "Shuffle"),
    *("CacheDataset", "Dummy", "Random", "TruncatedNormal", "Multinomial", "SampleDistortedBoundingBox", "Assert"),
    *("Print", "If", "Case", "While", "StatefulPartitionedCall", "ReduceDataset", "DatasetToSingleElement", "_Retval"),
    *("VarHandleOp", "AssignVariableOp", "ReadVariableOp", "ResourceGather", "HashTableV2", "MutableHashTable"),
    *("LookupTableImport", "LookupTableFind", "LookupTableSize", "TensorArray", "CheckNumerics", *_READERS),
)
_SCRATCH = ("Shuffle", "CacheDataset", "RandomDataset")  # their handles are to state of their own
_SEARCH_DEPTH = 8


class _Value(NamedTuple):
    digest: str
    computed: bool  # it may hold a string that is not a constant of the graph


class Graph:
    def __init__(self, dataset: Any) -> None:
        self.doubt: str | None = None  # why the digest, with the files, may not be enough
        self.functions: list[Any] = []  # the user's Python functions that it calls, as far as they can be found
        self._strings: list[Any] = []
        self._reads = False
        self._results: dict[tuple[str, bool], _Value] = {}
        try:
            policy = tf.data.experimental.ExternalStatePolicy.IGNORE
            data = dataset._as_serialized_graph(strip_device_assignment=True, external_state_policy=policy).numpy()
            graph = tf.compat.v1.GraphDef.FromString(data)
        except (tf.errors.OpError, ValueError) as error:
            self.doubt = f"TensorFlow cannot write out its graph ({type(error).__name__})"
            self.digest = digest_of(*_stages(dataset))
            return
        self._library = {function.signature.name: function for function in graph.library.function}
        values = self._evaluate(graph.node, {})
        if any("://" in path for path in self.paths()):
            self.doubt = self.doubt or "it reads files at URLs"
        self.digest = digest_of([values[node.name].digest for node in graph.node if node.op == "_Retval"])

    def paths(self) -> Iterator[str]:
        """The constants that may name files, if it reads any."""
        for tensor in self._strings if self._reads else ():
            for text in _cells(tensor):
                if 0 < len(text) < 4096 and b"\0" not in text:
                    yield os.fsdecode(text)

    def _evaluate(self, nodes: Iterable[Any], values: dict[str, _Value]) -> dict[str, _Value]:
        named = {node.name: node for node in nodes}
        needs = {name: [_producer(source) for source in node.input] for name, node in named.items()}
        for name in TopologicalSorter(needs).static_order():
            if name in named:
                values[name] = self._node(named[name], values, named)
        return values

    def _node(self, node: Any, values: dict[str, _Value], named: dict[str, Any]) -> _Value:
        computed = any(values[_producer(source)].computed for source in node.input)
        inputs = [_edge(source, values) for source in node.input if not source.startswith("^")]
        after = sorted(_edge(source, values) for source in node.input if source.startswith("^"))
        if node.op.startswith("LookupTableImport"):
            inputs[1:] = _table(*(named.get(_producer(source)) for source in node.input[1:3])) or inputs[1:]
        attributes, called = [], list[_Value]()
        for name, value in sorted(node.attr.items()):
            functions = [value.func] if value.HasField("func") else list(value.list.func)
            if functions:
                is_given_computed = computed or node.op.endswith("While")
                results = [self._function(function.name, is_given_computed) for function in functions]
                attributes.append([name, *(result.digest for result in results)])
                called += results
            elif name not in _NAMES and not name.startswith("_") and not _is_handle(value):
                attributes.append([name, xxh3_128_hexdigest(value.SerializeToString(deterministic=True))])
        self._inspect(node, computed, [named.get(_producer(source)) for source in node.input])
        makes = not node.op.startswith(_CARRIERS) and (node.op.startswith(_READERS) or _gives_strings(node))
        may_be_computed = computed or makes or any(one.computed for one in called)
        return _Value(digest_of(node.op, attributes, inputs, after), may_be_computed)

    def _function(self, name: str, computed: bool) -> _Value:
        if (name, computed) not in self._results:
            function = self._library[name]
            arguments = enumerate(function.signature.input_arg)
            given = {arg.name: _Value(f"{at} {arg.type}", computed) for at, arg in arguments}
            values = self._evaluate(function.node_def, given)
            returned = [function.ret[arg.name] for arg in function.signature.output_arg]
            effects = sorted(values[node].digest for node in function.control_ret.values())
            digest = digest_of([_edge(source, values) for source in returned], effects)
            self._results[name, computed] = _Value(digest, any(values[_producer(one)].computed for one in returned))
        return self._results[name, computed]

    def _inspect(self, node: Any, computed: bool, producers: list[Any]) -> None:
        constants = [one.attr["value"] for one in producers if one is not None and one.op == "Const"]
        definition = op_def_registry.get(node.op)
        doubt = None
        self._reads |= node.op.startswith(_READERS)
        if node.op == "Const" and node.attr["dtype"].type == tf.string.as_datatype_enum:
            self._strings.append(node.attr["value"].tensor)
        elif node.op in _PYTHON:
            doubt = "it calls Python, through from_generator, py_function or numpy_function"
            self.functions += _users_functions(script_ops._py_funcs._funcs.get(node.attr["token"].s.decode()))
        elif node.op.startswith(_READERS) and computed:
            doubt = f"{node.op} reads files whose names are computed"
        elif node.op.startswith("CacheDataset") and any(any(value.tensor.string_val) for value in constants):
            doubt = "it has a cache() in a file"
        elif any(map(_is_handle, constants)) and not node.op.startswith(_SCRATCH):
            doubt = f"{node.op} uses a resource that is not part of the graph"
        elif definition is None or (definition.is_stateful and not node.op.startswith(_CONTAINED)):
            doubt = f"{node.op} depends on state outside the graph"
        elif node.op.startswith(("Snapshot", "LoadDataset", "DataService")):
            doubt = f"{node.op} reads what was stored elsewhere"
        self.doubt = self.doubt or doubt


def _producer(source: str) -> str:
    return source.removeprefix("^").partition(":")[0]


def _edge(source: str, values: dict[str, _Value]) -> str:
    return f"{values[_producer(source)].digest}:{source.partition(':')[2]}"


def _cells(tensor: Any) -> Any:
    """A constant, flattened. ``make_ndarray`` cannot read strings in the packed form that datasets write."""
    return tf.reshape(tf.io.parse_tensor(tensor.SerializeToString(), tf.as_dtype(tensor.dtype)), [-1]).numpy()


def _is_handle(value: Any) -> bool:
    return bool(value.HasField("tensor") and value.tensor.dtype == tf.resource.as_datatype_enum)


def _gives_strings(node: Any) -> bool:
    kinds = []
    for arg in getattr(op_def_registry.get(node.op), "output_arg", ()):
        kinds += [node.attr[arg.type_attr].type] if arg.type_attr in node.attr else [arg.type]
        kinds += node.attr[arg.type_list_attr].list.type if arg.type_list_attr in node.attr else []
    return tf.string.as_datatype_enum in kinds


def _table(keys: Any, values: Any) -> list[str] | None:
    """A hash table is written out in an order of its own, which may differ between processes."""
    if not all(node is not None and node.op == "Const" for node in (keys, values)):
        return None
    cells, found = (_cells(node.attr["value"].tensor) for node in (keys, values))
    rows = found.reshape(len(cells), -1).tolist() if len(cells) else []
    return [xxh3_128_hexdigest(ascii(sorted(zip(cells.tolist(), rows, strict=True))).encode())]


def _stages(dataset: Any) -> Iterator[str]:
    yield type(dataset).__name__
    for source in dataset._inputs():
        yield from _stages(source)


def _users_functions(wrapper: Any) -> list[Any]:
    """The user's functions in the closures and objects that TensorFlow wraps them in."""
    found, level, seen = [], [wrapper], set[int]()
    for _ in range(_SEARCH_DEPTH):
        inner: list[Any] = []
        for obj in level:
            function = obj.__func__ if type(obj) is MethodType else obj
            if id(obj) in seen or not (callable(obj) or type(obj).__name__ == "_GeneratorState"):
                continue
            seen.add(id(obj))
            if type(function) is FunctionType:
                if function_package(function) is None:
                    found.append(obj)
                else:
                    inner += _closure(function)
            elif type(obj).__module__.startswith("tensorflow"):
                inner += getattr(obj, "__dict__", {}).values()
            elif not isinstance(obj, type):
                found.append(obj)
        level = inner
    return found


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned
            continue
