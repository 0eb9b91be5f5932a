"""Every test gets a cache and a working folder of its own, and nothing reaches out by accident."""

import gc
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(AWS_EC2_METADATA_DISABLED="true", HF_HUB_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="2")
for name in [name for name in os.environ if name.startswith("ONCEMAP_")]:
    del os.environ[name]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# What --quick leaves out: tests that start many processes, or need a server or a heavy library.
SLOW = """
    adapters/mindspore adapters/tf adapters/test_examples.py adapters/test_hf*.py adapters/test_media.py
    adapters/test_torch*.py cache/test_faults.py cache/test_holds.py cache/test_remote.py cache/test_upkeep.py
    cache/test_sharing*.py cli/test_run.py cli/test_targets.py engine/map/test_large.py engine/map/test_model.py
    engine/map/test_options.py engine/map/test_tokenizer.py engine/snapshot/test_indexable.py engine/workers
    engine/memoize/test_joblib.py engine/map/test_costly.py engine/map/test_history.py engine/outside
    engine/map/test_against_datasets.py fingerprint/libraries fingerprint/test_properties.py
    cache/test_shared_stores.py inputs/test_stamps.py api/test_stream_calls.py api/test_typing.py test_docs.py
    adapters/files/test_by_file.py cli/test_costly.py engine/map/test_pieces.py engine/stream/test_rounds.py
    engine/snapshot/test_generators.py engine/test_advice.py
"""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow files")


def posix_only():
    lines = Path(__file__).with_name("posix_only.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def cannot_run_on_windows(item, listed):
    is_marked = any(mark.args[0] for mark in item.iter_markers("skipif"))
    return is_marked or "fork" in item.fixturenames or any(part in item.nodeid for part in listed)


def pytest_collection_modifyitems(config, items):
    """On Windows, leave out the tests that fork, and those for which a mark or posix_only.txt gives a reason."""
    if sys.platform == "win32":
        listed = posix_only()
        left_out = [item for item in items if cannot_run_on_windows(item, listed)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_ignore_collect(collection_path, config):
    for_another_system = posix_only() if sys.platform == "win32" else ["windows"]
    if any(collection_path == Path(__file__).parent / name for name in for_another_system):
        return True
    if config.getoption("quick") and any(collection_path.match(f"tests/{pattern}") for pattern in SLOW.split()):
        return True


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """The default cache of this test and of the processes that it starts."""
    monkeypatch.setenv("ONCEMAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ONCEMAP_LOCAL_CACHE", str(tmp_path / "local-tier"))
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "hf-datasets"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def without_gc_timer():
    """Hypothesis leaves a timer on the collector. If that ran inside a watched call, it would count as an input."""
    gc.callbacks[:] = [hook for hook in gc.callbacks if not getattr(hook, "__module__", "").startswith("hypothesis")]


@pytest.fixture
def script(tmp_path):
    """Run source as a script in a new process, and return the finished process."""

    def run(source, *args, name="main.py", check=True, env=None):
        (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8")
        command = [sys.executable, name, *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, env={**os.environ, **(env or {})}, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def torchrun(tmp_path, monkeypatch):
    """Python's arguments for a job of two ranks. They meet in a file: a TCP store listens on every interface."""
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={tmp_path / 'rendezvous'}", "--rdzv-conf=store_type=file"]
    return ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1", *meeting]


@pytest.fixture
def run_blocks(script, pytestconfig):
    """Run a page's code blocks of one kind as one script, and return how many there were."""

    def run(page, kind):
        path = pytestconfig.rootpath / ("" if page == "README.md" else "docs") / page
        blocks = re.findall(rf"^```{kind}\n(.*?)^```", path.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
        source = "\n".join(blocks)
        if kind == "bash":
            if not shutil.which("bash"):
                pytest.skip("needs bash")
            source = f'oncemap() {{ "{sys.executable}" -m oncemap "$@"; }}\n{source}'
            done = subprocess.run(["bash", "-ec", source], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        else:
            for library in re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE):
                if not importlib.util.find_spec(library):
                    pytest.skip(f"needs {library}")
            script(source)
        return len(blocks)

    return run


def pytest_sessionfinish(session):
    """With $NO_SKIPS set, as in CI, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
