"""PyTorch: tensors by value and kind of device, modules by their attributes, and compiled code by its source."""

import re
from collections.abc import Iterable
from typing import Any

import torch

from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Content, Parts, hide, without

_BOOKKEEPING = ("_is_hf_initialized", "_output_capturing_hooks_installed", "_flat_weight_refs", "_compiled_call_impl")
_LOST_IN_A_MOVE = ("_is_buffer", "persistent")  # marks that `nn.Buffer` leaves on a tensor
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_HOOK_FLAGS = ("_forward_hooks_with_kwargs", "_forward_hooks_always_called", "_forward_pre_hooks_with_kwargs")
_SAVING = ("_state_dict_hooks", "_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks")

# What DistributedDataParallel keeps for exchanging gradients and buffers, and the devices that its rank was given.
_EXCHANGE = (
    *("process_group", "reducer", "logger", "device_ids", "output_device", "_authoritative_rank", "_accum_grad_hooks"),
    *("_has_rebuilt_buckets", "_lazy_init_ran", "_static_graph_delay_allreduce_enqueued", "require_forward_param_sync"),
    *("modules_buffers", "named_module_buffers"),
)


def _bytes(tensor: Any) -> Any:
    flat = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous().reshape(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy().data if flat.numel() else b""


def _values(tensor: Any) -> object:
    if tensor.is_meta or hasattr(tensor, "__tensor_flatten__"):  # no data, or data that is in its attributes
        return None
    if tensor.is_nested:
        return list(tensor.unbind())
    if tensor.is_quantized:
        return [tensor.int_repr(), tensor.dequantize()]
    if tensor.layout is torch._mkldnn:
        return tensor.to_dense()
    if tensor.layout is not torch.strided:
        sparse = tensor.detach().to_sparse_coo().coalesce()
        return [str(tensor.layout), sparse.indices(), sparse.values()]
    return Content(lambda: _bytes(tensor))


def _tensor(tensor: Any) -> Parts:
    if torch.nn.parameter.is_lazy(tensor):
        return Parts({})
    parts = without(tensor, [*_BOOKKEEPING, "grad", "_dynamo_static_input_type"], values=_values(tensor))
    shape = "nested" if tensor.is_nested else str(tuple(tensor.shape))
    parts.members |= {"dtype": str(tensor.dtype), "shape": shape, "device": tensor.device.type}
    parts.members["requires_grad"] = tensor.requires_grad
    parts.hidden |= {"stride": tensor.stride, "is_contiguous": tensor.is_contiguous}
    parts.placement = ("device", *_LOST_IN_A_MOVE, *["values"] * tensor.is_meta)
    return parts


def _device(device: Any) -> Parts:
    parts = Parts({"type": device.type}, hide(device, ["index"]))
    parts.placement = ("type", "index")
    return parts


def module(net: Any, dropped: Iterable[str] = ()) -> Parts:
    own = vars(net)
    parts = without(net, (*_BOOKKEEPING, *_HOOKS, *_HOOK_FLAGS, *_SAVING, *dropped))
    for name in _HOOKS:
        # Hooks are filed under a process-wide counter. Those that transformers adds on a first call change nothing.
        hooks = [
            (hook, [number in own.get(flag, ()) for flag in _HOOK_FLAGS])
            for number, hook in own.get(name, {}).items()
            if getattr(hook, "__module__", None) != "transformers.utils.output_capturing"
        ]
        parts.members |= {name: hooks} if hooks else {}
    for name in ("_parameters", "_buffers", "_modules"):
        if name in own:
            del parts.members[name]
            if own[name]:
                parts.members |= {f"{name}_order": " ".join(own[name].keys()), **dict(own[name].items())}
    parts.members |= {"compiled": True} if own.get("_compiled_call_impl") else {}
    return parts


def _beyond_code(function: Any) -> list[Any]:
    """A script's code only names the functions that it calls and the tensors that it has captured."""
    graph = function.inlined_graph
    constants = [node for node in graph.findAllNodes("prim::Constant") if node.hasAttribute("value")]
    tensors = [node.output().toIValue() for node in constants if node.kindOf("value") in ("t", "ts", "ival")]
    unscripted = [Recipe(node.pyobj()) for node in graph.findAllNodes("prim::PythonOp")]
    if not (tensors or unscripted or function.graph.findAllNodes("prim::CallFunction")):
        return []
    # Names are numbered by a process-wide counter, and comments give files and lines.
    return [re.sub(r"___torch_mangle_\d+\.", "", graph.str(print_source_ranges=False)), tensors, unscripted]


def _scripted(net: Any) -> Parts:
    code = str(net.code_with_constants[0]) if net._c._has_method("forward") else ""
    methods = {name: net._c._get_method(name).code for name in net._c._method_names()}
    constants = net.code_with_constants[1].const_mapping if code else {}
    attributes = torch._C._jit_debug_module_iterators(net._c)["named_attributes"]
    held = {name: value for name, value in attributes if not isinstance(value, torch._C.ScriptModule)}
    beyond = {f"beyond {name}": more for name in methods if (more := _beyond_code(net._c._get_method(name)))}
    members = {"methods": methods, "constants": constants, **beyond, **held, **dict(net.named_children())}
    return Parts(members, typed=False)


def _compiled_function(function: Any) -> Any:
    inner = vars(function).get("_torchdynamo_orig_callable")
    is_compiled = inner is not None and vars(function).get("_torchdynamo_wrapper_id") == id(function)
    return Recipe(inner) if is_compiled else NotImplemented


REDUCERS = {
    "torch.Tensor": _tensor,
    "torch.Module": module,
    "torch.DistributedDataParallel": lambda net: module(net, _EXCHANGE),
    "torch.OptimizedModule": lambda net: Parts({"_orig_mod": net._orig_mod}),
    "torch.RecursiveScriptModule": _scripted,
    "torch.TopLevelTracedModule": lambda net: _scripted(net._actual_script_module),
    "torch.ScriptFunction": lambda function: [function.code, *_beyond_code(function)],
    "torch.device": _device,
    "torch.Generator": lambda generator: [generator.get_state()],
    "function of torch": _compiled_function,
}
