"""Whether a Ray cluster has room for an actor, or ever can. Ray itself would let one that cannot fit wait for ever."""

import json
from collections.abc import Mapping
from typing import Any

import ray
from ray.experimental import internal_kv

from oncemap._errors import InputError

_BUILT_IN = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}  # an actor's options, and a node's resources


class Needs:
    """What one actor takes of a node."""

    def __init__(self, resources: Mapping[str, float]) -> None:
        self.amounts = {"CPU": 1.0} | {_BUILT_IN.get(name, name): amount for name, amount in resources.items()}

    def as_options(self) -> dict[str, Any]:
        custom = dict(self.amounts)
        built_in = {option: custom.pop(name) for option, name in _BUILT_IN.items() if name in custom}
        return {**built_in, "resources": custom}

    def fit_in(self, resources: Mapping[str, float]) -> bool:
        return all(resources.get(name, 0) >= amount for name, amount in self.amounts.items())

    def compete_with(self, other: "Needs") -> bool:
        return any(amount and other.amounts.get(name) for name, amount in self.amounts.items())

    def described(self, resources: Mapping[str, float]) -> str:
        return ", ".join(f"{resources.get(name, 0):g} {name}" for name in self.amounts)

    def __str__(self) -> str:
        return self.described(self.amounts)


def check_connection(name: str) -> None:
    """Without one, Ray would start a new cluster on this machine."""
    if not ray.is_initialized():
        raise InputError(
            f'{name} has workers of kind "ray", but this process is not connected to a Ray cluster.\n'
            '  Call ray.init() first, or ray.init("auto") for a cluster that is running.'
        )


def check_room(name: str, needs: Needs) -> bool:
    """Whether a node is large enough now. If none ever will be, that is an error."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    has_node = any(map(needs.fit_in, nodes))
    if not has_node and not _may_grow_to_fit(needs):
        offers = "; ".join(sorted({needs.described(node) for node in nodes}))
        raise InputError(
            f"{name}: each worker needs {needs}, but no node of the Ray cluster has that, and none can be started.\n"
            f"  Its nodes have: {offers}. Ask for other resources, or add such a node."
        )
    return has_node


def _may_grow_to_fit(needs: Needs) -> bool:
    """Ray has no public way to ask. When in doubt, it may: the run then says what it waits for."""
    try:
        from ray.autoscaler.v2.utils import is_autoscaler_v2

        return not _is_declined(needs) if is_autoscaler_v2(fetch_from_server=True) else _has_first_autoscaler()
    except Exception:
        return True


def _is_declined(needs: Needs) -> bool:
    """Ray's second autoscaler lists the requests that it cannot meet, a few seconds after they are made."""
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    status = GetClusterStatusReply.FromString(internal_kv.internal_kv_get_gcs_client().get_cluster_status())
    wanted = {name: amount for name, amount in needs.amounts.items() if amount}
    return any(dict(one.resources_bundle) == wanted for one in status.autoscaling_state.infeasible_resource_requests)


def _has_first_autoscaler() -> bool:
    """Ray's first autoscaler does not say what it can start. Where it can start nothing, each node is a type."""
    status = json.loads(internal_kv._internal_kv_get("__autoscaling_status") or "{}")
    node_types = (status.get("autoscaler_report") or {}).get("node_type_mapping") or {}
    return any(node_type != f"node_{node}" for node, node_type in node_types.items())
