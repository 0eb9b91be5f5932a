"""Caches that several hosts use: on NFS, over SFTP, and while one of them cleans up."""

import asyncio
import errno
import gc
import os
import threading

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import oncemap as om
from oncemap.cache.store.files import LocalFiles


def double(row):
    return {"y": 2 * row["x"]}


def test_an_object_that_is_there_is_not_replaced_unless_it_differs(tmp_path):
    files, name = LocalFiles(str(tmp_path / "v1")), "objects/ab/ab.arrow"
    files.write(name, [b"first"])
    before = os.stat(files.path(name)).st_ino
    with open(files.path(name), "rb"):  # so that its number is not given to another file
        files.write(name, [b"first"])
        assert os.stat(files.path(name)).st_ino == before
    files.write(name, [b"other"])
    assert (files.read(name), files.names("tmp")) == (b"other", [])


def test_a_file_system_without_links(monkeypatch):
    def refuse(*paths):
        raise PermissionError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", refuse)
    assert om.map({"x": [1]}, double)["y"] == [2]
    assert om.Cache().verify() == []


@pytest.mark.parametrize("times", [1, 10**6])
def test_a_stale_record_is_read_again_or_missed(monkeypatch, times):
    data, plain, left = om.dataset({"x": [1]}), os.open, [times]
    data.map(double)

    def stale(path, *args, **options):
        if left[0] and f"{os.sep}entries{os.sep}" in str(path):
            left[0] -= 1
            raise OSError(errno.ESTALE, "Stale file handle")
        return plain(path, *args, **options)

    monkeypatch.setattr(os, "open", stale)
    again = data.map(double)
    assert (again["y"], again.run.rows_computed) == ([2], 0) and left[0] < times


def test_a_map_that_ends_during_a_collection_at_a_url_keeps_its_data(monkeypatch, tmp_path):
    def job(rows):
        return om.dataset({"x": list(range(rows))}, cache=cache).map(double)["y"]

    def after_another_job(system, path):
        while waiting:
            job(waiting.pop())
            gc.collect()
        plain(system, path)

    cache, waiting, plain = om.Cache(f"memory://{tmp_path.name}/cache"), [101], MemoryFileSystem.rm_file
    job(100)
    gc.collect()
    monkeypatch.setattr(MemoryFileSystem, "rm_file", after_another_job)
    assert cache.collect(older_than=0).entries and not waiting
    assert cache.verify() == []
    assert job(101) == list(range(0, 202, 2))


@pytest.fixture
def sftp_port(tmp_path):
    asyncssh = pytest.importorskip("asyncssh")
    pytest.importorskip("paramiko")

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == "test-only"

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(tmp_path)),
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.get_port()
    loop.call_soon_threadsafe(server.close)


def test_a_cache_over_sftp(sftp_port, script):
    source = f"""
        import oncemap as om
        options = dict(username="u", password="test-only", look_for_keys=False, allow_agent=False)
        cache = om.Cache("sftp://127.0.0.1:{sftp_port}/remote", storage_options=options)
        runs = [om.dataset({{"x": [x]}}, cache=cache).map(lambda row: {{"y": row["x"]}}).run for x in (1, 2, 1)]
        print([run.calls for run in runs], len(cache.entries()), cache.verify())
        print(len(cache.collect(max_size=0).entries), cache.entries())
    """
    assert script(source).stdout == "[1, 1, 0] 4 []\n4 []\n"
