"""A real Ray cluster on this machine. Ray looks for an outside address, so these tests run only where there is none."""

import importlib.util
import os
import shutil
import tempfile
import time

import psutil
import pytest


@pytest.fixture(scope="session")
def ray_environment():
    """Ray keeps a token in the home folder, and its sockets need a short path."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs ray")
    if any(card.isup and name != "lo" for name, card in psutil.net_if_stats().items()):
        pytest.skip("needs a network with only loopback up: see .ci/ray")
    folder = tempfile.mkdtemp(dir="/tmp")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, it keeps Ray to the loopback address
        patch.setenv("RAY_AUTH_MODE", "disabled")
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("HOME", folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def cluster(ray_environment):
    """Its head has two CPUs and two make-believe GPUs."""
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    cluster.add_node(num_cpus=2, num_gpus=2, include_dashboard=False, object_store_memory=200_000_000)
    ray.init(cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def ray(cluster, wait_for, cache_dir):
    """The library, connected. However a test's maps ended, they must have given back all that they took."""
    import ray

    yield ray
    wait_for(lambda: all(ray.available_resources().get(name) == 2 for name in ("CPU", "GPU")))
    assert not [key for key in ray.experimental.internal_kv._internal_kv_list("") if key.startswith(b"oncemap")]
    assert not (cache_dir / "tmp").exists() or not os.listdir(cache_dir / "tmp")
