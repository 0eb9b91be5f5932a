"""Keras 3: a layer by its settings and weights, without the numbered names and bookkeeping that a process adds."""

import re
from typing import Any

import keras

from oncemap.fingerprint.reducers.parts import Parts, without

_BOOKKEEPING = (
    *("_tracker", "_tracked", "_lock", "_auto_config", "_called", "_path", "_parent_path", "_inbound_nodes"),
    *("_outbound_nodes", "_losses", "_loss_ids", "_losses_override", "_build_shapes_dict", "_input_spec"),
    *("_functional", "_saved_model_inputs_spec", "_saved_model_arg_spec", "_call_signature", "build", "built"),
    *("name", "output_names"),
)
_TRAINING = (
    *("train_function", "test_function", "predict_function", "stop_predicting", "stop_training", "stop_evaluating"),
    *("history", "optimizer", "loss", "compiled", "_compile_config", "_compile_loss", "_compile_metrics", "_metrics"),
    *("_loss_tracker", "_distribute_strategy", "_initial_epoch", "_eval_epoch_iterator", "_jit_compile"),
)
_GRAPH = (
    *("_inputs", "_outputs", "_inputs_struct", "_outputs_struct", "_nodes", "_nodes_by_depth", "_operations"),
    "_operations_by_depth",
)


def _operation(layer: Any) -> Parts:
    own = vars(layer)
    tracking = [name for name in own if name.startswith("_self_")]
    wired = "_nodes_by_depth" in own
    training = _TRAINING if isinstance(layer, keras.Model) else ()
    parts = without(layer, (*_BOOKKEEPING, *tracking, *training, *(_GRAPH if wired else ())))
    parts.hidden = {name: parts.hidden[name] for name in ("optimizer", "loss", "history") if name in parts.hidden}
    generated = re.fullmatch(type(layer).__name__.replace("_", "") + r"\d*", layer.name.replace("_", ""), re.I)
    parts.members["name"] = None if generated else layer.name
    return Parts(parts.members | _wiring(layer), parts.hidden) if wired else parts


def _wiring(model: Any) -> dict[str, Any]:
    """Which operation takes which tensors, with tensors by number."""
    numbers: dict[int, int] = {}

    def number(value: object) -> object:
        symbolic = isinstance(value, keras.KerasTensor)
        return f"tensor {numbers.setdefault(id(value), len(numbers))}" if symbolic else value

    def numbered(structure: object) -> object:
        return keras.tree.map_structure(number, structure)

    inputs = numbered(model._inputs_struct)
    nodes = [node for depth in sorted(model._nodes_by_depth, reverse=True) for node in model._nodes_by_depth[depth]]
    steps = [
        (node.operation, *map(numbered, (node.arguments.args, node.arguments.kwargs, node.outputs))) for node in nodes
    ]
    return {"inputs": inputs, "steps": steps, "outputs": numbered(model._outputs_struct)}


def _variable(variable: Any) -> Parts:
    return Parts({"value": variable.numpy(), "trainable": variable.trainable})


def _initializer(initializer: Any) -> Any:
    # Without a seed of the user's, one is drawn at random.
    return without(initializer, ["seed"]) if "_init_seed" in vars(initializer) else NotImplemented


REDUCERS = {
    "keras.Layer": _operation,
    "keras.Operation": _operation,
    "keras.Variable": _variable,
    "keras.KerasTensor": lambda tensor: [tensor.shape, tensor.dtype],
    "keras.SeedGenerator": lambda seeds: [None if seeds._initial_seed is None else seeds.state],
    "keras.Initializer": _initializer,
    "keras.TrackedList": list,
    "keras.TrackedDict": dict,
    "keras.TrackedOrderedDict": dict,
    "keras.TrackedSet": set,
}
