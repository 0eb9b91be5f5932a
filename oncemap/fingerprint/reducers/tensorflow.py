"""TensorFlow: tensors, variables and tables by value, and traced functions by their source."""

from typing import Any

from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Parts, live, without


def tracking(obj: object) -> list[str]:
    """The attributes with which TensorFlow tracks an object for checkpoints."""
    return [name for name in vars(obj) if name.startswith("_self_")]


def _table(table: Any) -> Parts:
    keys, values = (tensor.numpy() for tensor in table.export())
    order = keys.argsort(kind="stable")
    return Parts({"keys": keys[order], "values": values[order], "default": table._default_value})


def _function(function: Any) -> Parts:
    signature = repr(function.input_signature)
    return Parts({"function": Recipe(function.python_function), "signature": signature, "jit": function._jit_compile})


def _bound_method(function: Any) -> Any:
    """What `tf.function` makes of a method for each instance, whose weak references the general rules would miss."""
    return Parts({"self": function.weakrefself_target__(), "function": function.weakrefself_func__()})


REDUCERS = {
    "tensorflow.EagerTensor": lambda tensor: Parts({"dtype": tensor.dtype, "values": tensor.numpy()}, typed=False),
    "tensorflow.Variable": lambda variable: Parts({"value": variable.value(), "trainable": variable.trainable}),
    "tensorflow.RaggedTensor": lambda tensor: [tensor.flat_values, tensor.nested_row_splits],
    "tensorflow.SparseTensor": lambda tensor: [tensor.indices, tensor.values, tensor.dense_shape],
    "tensorflow.DType": lambda kind: [kind.name],
    **{f"tensorflow.{name}": _table for name in ("StaticHashTable", "MutableHashTable")},
    "tensorflow.StaticVocabularyTable": lambda table: [table._table, table._num_oov_buckets],
    "tensorflow.Function": _function,
    "tensorflow.TfMethodTarget": _bound_method,
    "tensorflow.ListWrapper": list,
    "tensorflow._DictWrapper": dict,
    "tensorflow._TupleWrapper": tuple,
    "tensorflow.AutoTrackable": lambda obj: without(obj, [*tracking(obj), "_name", "_name_scope", "_scope_name"]),
    **{f"tensorflow.{name}": live for name in ("ConcreteFunction", "DatasetV2", "OwnedIterator", "Graph")},
}
