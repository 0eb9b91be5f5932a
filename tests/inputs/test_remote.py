"""Files at URLs: which tags can be trusted, and a failed check, which is never taken for absence."""

import http.server
import threading
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import oncemap as om

WAYS = {
    "read": lambda url: om.read(url).digest,
    "depends_on": lambda url: om.key(len, depends_on=url),
    "file_columns": lambda url: om.dataset({"path": [url]}).map(dict, file_columns="path").run.rows_computed,
}


@pytest.fixture
def url():
    url = f"memory://{uuid.uuid4().hex}/a.txt"
    fsspec.filesystem("memory").pipe_file(url, b"1")
    return url


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("tag", "trusted"), [({}, False), ({"ETag": 'W/"a"'}, False), ({"ETag": '"a"'}, True), ({"blob_id": "a"}, True)]
)
def test_a_file_is_downloaded_again_unless_it_has_a_strong_tag(url, way, tag, trusted, monkeypatch):
    info, opened, open_file = MemoryFileSystem.info, [], MemoryFileSystem._open
    monkeypatch.setattr(MemoryFileSystem, "info", lambda *args, **options: info(*args, **options) | tag)
    WAYS[way](url)
    monkeypatch.setattr(MemoryFileSystem, "_open", lambda *args, **rest: opened.append(1) or open_file(*args, **rest))
    WAYS[way](url)
    assert bool(opened) != trusted


@pytest.fixture
def throttle(monkeypatch):
    failures, info = [], MemoryFileSystem.info

    def throttled(*args, **options):
        if failures:
            raise failures.pop()
        return info(*args, **options)

    monkeypatch.setattr(MemoryFileSystem, "info", throttled)
    return lambda: failures.append(OSError(16, "SlowDown"))


@pytest.mark.parametrize("way", WAYS)
def test_a_failed_check_is_an_error_that_says_why(url, way, throttle):
    throttle()
    with pytest.raises(om.InputError, match=r"cannot be read.*SlowDown"):
        WAYS[way](url)


def test_a_step_whose_argument_could_not_be_checked_is_not_kept(url, throttle, capsys):
    @om.memoize
    def number(url):
        with fsspec.open(url) as file:
            return int(file.read())

    throttle()
    assert number(url) == 1
    assert "could not be checked" in capsys.readouterr().err
    fsspec.filesystem("memory").pipe_file(url, b"2")
    assert number(url) == 2
    fsspec.filesystem("memory").pipe_file(url, b"3")
    throttle()
    assert number(url) == 3


def test_an_argument_that_only_looks_like_a_url_is_no_file():
    calls = []
    step = om.memoize(lambda address: calls.append(address))
    step("postgresql://127.0.0.1/shop.main"), step("postgresql://127.0.0.1/shop.main")
    assert len(calls) == 1


@pytest.fixture
def server():
    pytest.importorskip("aiohttp")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.status)
            self.send_header("ETag", '"4-1700000000"')  # size and time, as web servers make them
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.body)

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.url = 200, b"old\n", f"http://127.0.0.1:{server.server_port}/a.txt"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_web_servers_tag_is_not_trusted(server):
    before = [way(server.url) for way in WAYS.values()]
    server.body = b"new\n"
    read, key, computed = (way(server.url) for way in WAYS.values())
    assert (read != before[0], key != before[1], computed) == (True, True, 1)


@pytest.mark.filterwarnings("ignore:.*no path in file_columns")
def test_only_not_found_means_that_a_web_servers_file_is_absent(server):
    server.status = 404
    assert WAYS["file_columns"](server.url) == 1
    server.status = 503
    with pytest.raises(om.InputError, match="503"):
        WAYS["file_columns"](server.url)
