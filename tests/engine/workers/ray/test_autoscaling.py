"""A cluster that can start a node with the resources is waited for. Its autoscaler is real, and starts nodes here."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

NODE = {"node_config": {}, "min_workers": 0}
CONFIG = {
    "cluster_name": "test",
    "max_workers": 1,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": NODE | {"resources": {"CPU": 0}, "max_workers": 0},
        "large": NODE | {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000}, "max_workers": 1},
    },
    "auth": {},
    "upscaling_speed": 1.0,
    "idle_timeout_minutes": 5,
    "docker": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "file_mounts_sync_continuously": False,
    "rsync_exclude": [],
    "rsync_filter": [],
    **{f"{stage}_commands": [] for stage in ("initialization", "setup", "head_setup", "worker_setup")},
    **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
}
PROGRAM = """
import sys, time, ray, oncemap as om
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.experimental.internal_kv import _internal_kv_get
ray.init(sys.argv[1])
while _internal_kv_get("__autoscaling_status") is None and not is_autoscaler_v2():
    time.sleep(0.1)  # for the first autoscaler to start
for gpus in map(int, sys.argv[2:]):
    workers = om.Workers(1, kind="ray", resources={"num_gpus": gpus})
    try:
        print("gave", om.map({"x": [gpus]}, lambda row: {"y": -row["x"]}, workers=workers)["y"])
    except om.InputError as error:
        print(error)
"""


@pytest.fixture
def start_cluster(ray_environment, tmp_path, wait_for):
    family = str(tmp_path)

    def start(version):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        head_id = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"  # as the provider expects
        provider = CONFIG["provider"] | {"gcs_address": f"127.0.0.1:{port}"}
        provider |= {"launch_multiple": True, "head_node_id": head_id} if version == 2 else {}
        (tmp_path / "cluster.json").write_text(json.dumps(CONFIG | {"provider": provider}))
        env = {"FAMILY": family, "RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        env |= {"RAY_enable_autoscaler_v2": str(version - 1), "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id}
        env |= {"RAY_CLOUD_INSTANCE_ID": head_id} if version == 2 else {}
        options = [f"--port={port}", "--num-cpus=0", "--include-dashboard=false", "--object-store-memory=100000000"]
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", *options]
        subprocess.run([*command, f"--autoscaling-config={tmp_path}/cluster.json"], env=os.environ | env, check=True)
        return f"127.0.0.1:{port}"

    def has_ended():
        found = psutil.process_iter(["environ"])
        members = [one for one in found if (one.info["environ"] or {}).get("FAMILY") == family]
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        return not members

    yield start
    wait_for(has_ended)


def test_the_first_autoscaler_is_waited_for(start_cluster, script):
    assert "gave [-1]" in script(PROGRAM, start_cluster(version=1), 1).stdout


def test_the_second_is_waited_for_only_if_it_can_start_such_a_node(start_cluster, script):
    said = script(PROGRAM, start_cluster(version=2), 2, 1).stdout
    assert "needs 1 CPU, 2 GPU, but no node" in said and "gave [-1]" in said
