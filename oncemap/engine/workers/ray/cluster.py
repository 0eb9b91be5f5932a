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


def check_room(name: str, needs: Needs) -> None:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(map(needs.fit_in, nodes)) and not _may_grow_to_fit(needs):
        offers = "; ".join(sorted({needs.described(node) for node in nodes}))
        raise InputError(
            f"{name}: each worker needs {needs}, but no node of the Ray cluster has that, and none can be started.\n"
            f"  Its nodes have: {offers}. Ask for other resources, or add such a node."
        )


def _may_grow_to_fit(needs: Needs) -> bool:
    """Ray has no public way to ask. When in doubt, it may: the run then says what it waits for."""
    try:
        config = ray._private.state.state.get_cluster_config()
        if config is None:
            return _has_first_autoscaler()
        return any(group.max_count and needs.fit_in(group.resources) for group in config.node_group_configs)
    except Exception:
        return True


def _has_first_autoscaler() -> bool:
    """Ray's first autoscaler does not publish what it can start. Where it can start nothing, each node is a type."""
    status = json.loads(internal_kv._internal_kv_get("__autoscaling_status") or "{}")
    node_types = (status.get("autoscaler_report") or {}).get("node_type_mapping") or {}
    return any(node_type != f"node_{node}" for node, node_type in node_types.items())
