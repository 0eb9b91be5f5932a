"""What the store's tests share: forked processes, a cache's files, a way to age them, and a real S3 server."""

import atexit
import contextlib
import gc
import http.client
import os
import pickle
import shutil
import signal
import socket
import subprocess
import time
import traceback
import warnings
from pathlib import Path

import pytest


class Child:
    """A function running in a forked process, which starts far sooner than a new interpreter."""

    def __init__(self, function, *args):
        self._answer, writer = os.pipe()
        with warnings.catch_warnings(action="ignore"):  # about forking with threads
            self.pid = os.fork()
        if not self.pid:
            try:
                try:
                    outcome = function(*args)
                except BaseException as error:
                    error.add_note(traceback.format_exc())
                    outcome = error
                with open(writer, "wb") as file:
                    pickle.dump(outcome, file)
            finally:
                os._exit(0)
        os.close(writer)

    def outcome(self):
        """What it returned or raised, or "died"."""
        with open(self._answer, "rb") as file:
            data = file.read()
        os.waitpid(self.pid, 0)
        self.pid = None
        return pickle.loads(data) if data else "died"

    def result(self):
        if isinstance(outcome := self.outcome(), BaseException):
            raise outcome
        return outcome

    def kill(self):
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            return self.outcome()


@pytest.fixture
def fork():
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    children = []
    yield lambda *args: children.append(Child(*args)) or children[-1]
    for child in children:
        child.kill()


@pytest.fixture
def wait_for():
    def wait(condition):
        while not condition():  # pytest-timeout ends a wait that is in vain
            time.sleep(0.005)

    return wait


@pytest.fixture
def files(cache_dir):
    """The files under a folder of the cache."""
    return lambda folder="", root=cache_dir: sorted(
        path for path in Path(root, "v1", folder).rglob("*") if path.is_file()
    )


@pytest.fixture
def age(files):
    """Make all that is in the cache older by some days."""

    def older(days):
        gc.collect()
        for path in files():
            then = path.stat().st_mtime - days * 86400
            os.utime(path, (then, then))

    return older


class Server:
    """MinIO on a free port of this machine."""

    def __init__(self, folder):
        if not shutil.which("minio"):
            pytest.skip("needs `minio` on PATH: conda-forge's minio-server")
        pytest.importorskip("s3fs")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.folder, self.port = folder, probe.getsockname()[1]
        self.options = {
            "key": "dummy-access-key",
            "secret": "dummy-secret-key",
            "endpoint_url": f"http://127.0.0.1:{self.port}",
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"retries": {"total_max_attempts": 1}, "proxies": {}},
        }
        self.start()
        atexit.register(self.stop)  # also if the rest of this fails
        while True:
            with contextlib.suppress(OSError):  # it answers a moment before it serves
                self.system().mkdir("team")
                break

    def start(self):
        environment = {"MINIO_ROOT_USER": self.options["key"], "MINIO_ROOT_PASSWORD": self.options["secret"]}
        environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(self.folder)}
        command = ["minio", "server", str(self.folder / "data"), "--address", f"127.0.0.1:{self.port}"]
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
        while not self._ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.05)

    def _ready(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200

    def stop(self):
        self.process.kill()
        self.process.wait()

    def system(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()
