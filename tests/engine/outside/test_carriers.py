"""Whatever may carry a file's content from one call to another, no row keeps a result made from the old content."""

import queue
import threading

import pytest

import oncemap as om

BOOKS = {"books/a.txt": "1 2", "books/b.txt": "3 4"}
READ = """
    import functools, linecache, threading
    def read(book):
        with open(f"books/{book}.txt") as file:
            return file.read().split()
"""
# Each defines `pages(book)`, and gives the options that its user would pass.
CARRIERS = {
    "lru_cache": ("pages = functools.lru_cache(1)(read)", ""),
    "cached method": (
        "class Shelf:\n    @functools.cache\n    def get(self, book): return read(book)\npages = Shelf().get",
        "",
    ),
    "cached builtin": (
        "from pathlib import Path\ntext = functools.cache(Path.read_text)\n"
        "def pages(book): return text(Path(f'books/{book}.txt')).split()",
        "",
    ),
    "cache around a step": ("pages = functools.cache(om.memoize(read))", ""),
    "cache around a pool": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "@functools.cache\ndef pages(book): return ThreadPoolExecutor().submit(read, book).result()",
        "",
    ),
    "dict": ("memo = {}\ndef pages(book): return memo.get(book) or memo.setdefault(book, read(book))", ""),
    "ignored dict": (
        "memo = {}\ndef pages(book): return memo.get(book) or memo.setdefault(book, read(book))",
        "ignore='memo'",
    ),
    "ignored last": (
        "last = None\ndef pages(book):\n    global last\n"
        "    if not last or last[0] != book: last = book, read(book)\n    return last[1]",
        "ignore='last'",
    ),
    "reducer": (
        "class Shelf:\n    def __init__(self): self.memo = {}\n    def __oncemap_key__(self): return 1\n"
        "    def __call__(self, book): return self.memo.get(book) or self.memo.setdefault(book, read(book))\n"
        "pages = Shelf()",
        "",
    ),
    "thread local": (
        "local = threading.local()\n"
        "def pages(book):\n    if not hasattr(local, book): setattr(local, book, read(book))\n"
        "    return getattr(local, book)",
        "workers=om.Workers(2, kind='thread')",
    ),
    "linecache": ("def pages(book): return linecache.getline(f'books/{book}.txt', 1).split()", ""),
    "library's dict": ("import shelves\ndef pages(book): return shelves.by_dict(f'books/{book}.txt')", ""),
    "library's lru_cache": ("import shelves\ndef pages(book): return shelves.by_lru(f'books/{book}.txt')", ""),
    "library's own store": ("import shelves\ndef pages(book): return shelves.by_store(f'books/{book}.txt')", ""),
    "library's own path": ("import shelves\ndef pages(book): return shelves.by_name(book)", ""),
    "workers": ("pages = functools.cache(read)", "workers=2"),
    "threads": ("pages = functools.cache(read)", "workers=om.Workers(3, kind='thread')"),
}
SHELVES = """
    import functools
    loaded = {}
    class Store:
        def put(self, name, value): vars(self).update({name: value})
    store = Store()
    def by_dict(path):
        if path not in loaded:
            loaded[path] = open(path).read().split()
        return loaded[path]
    @functools.cache
    def by_lru(path):
        return open(path).read().split()
    def by_store(path):
        if not hasattr(store, path):
            store.put(path, open(path).read().split())
        return getattr(store, path)
    def by_name(book):
        return by_store(f"books/{book}.txt")
"""


def source(carrier, *maps, before=""):
    definition, options = CARRIERS[carrier]
    lines = [line.removeprefix("    ") for line in READ.splitlines()]
    lines += [definition, before, "def page(row): return {'y': int(pages(row['book'])[row['page']])}"]
    for rows in maps:
        columns = {"book": [book for book, _ in rows], "page": [page for _, page in rows]}
        lines.append(f"om.dataset({columns}).map(page, {options})")
    return "\n".join(lines)


@pytest.fixture(autouse=True)
def books(write, library):
    library("shelves", SHELVES)
    write(BOOKS)


@pytest.mark.parametrize("carrier", CARRIERS)
def test_from_row_to_row_and_from_map_to_map(carrier, program, write):
    first, second = [("a", 0), ("b", 0), ("b", 1), ("a", 1)], [("a", 1), ("a", 1), ("a", 1)]
    assert program(source(carrier, first, second))[0] == [2, 2, 2]
    assert program(source(carrier, first)) == ([1, 3, 4, 2], 0)
    write({"books/a.txt": "5 6", "books/b.txt": "7 8"})
    assert program(source(carrier, second))[0] == [6, 6, 6]
    assert program(source(carrier, first))[0] == [5, 7, 8, 6]


@pytest.mark.parametrize("carrier", ["lru_cache", "cached method", "cached builtin", "dict", "library's own store"])
def test_a_loader_that_ran_before_any_map(carrier, program, write):
    script = source(carrier, [("a", 0), ("a", 1)], before="pages('a')")
    assert [program(script), program(script)] == [([1, 2], 2), ([1, 2], 0)]
    write({"books/a.txt": "5 6"})
    assert program(script)[0] == [5, 6]


def test_a_loader_that_a_memoized_step_filled(program, write):
    script = source("lru_cache", [("a", 1)], before="om.memoize(lambda: pages('a'))()")
    assert [program(script), program(script)] == [([2], 1), ([2], 0)]
    write({"books/a.txt": "5 6"})
    assert program(script) == ([6], 1)


def test_a_cache_elsewhere_leaves_each_row_its_own_file(program, write):
    script = """
        import functools
        class Client:
            requests = 0
            def send(self, text):
                self.requests += 1
                return int(text)
        client = Client()
        @functools.cache
        def scale(name):
            return int(open(name).read())
        def number(row):
            return {"y": scale("scale") * client.send(open(f"books/{row['book']}.txt").read()[0])}
        om.dataset({"book": ["a", "b"]}).map(number, ignore="client")
    """
    write({"scale": "10"})
    assert program(script) == ([10, 30], 2)
    write({"books/b.txt": "7 8"})
    assert program(script) == ([10, 70], 1)


def test_a_thread_that_was_there_before_and_reads_for_the_calls(write):
    asked, answered = queue.SimpleQueue(), queue.SimpleQueue()

    def serve():
        for book in iter(asked.get, None):
            with open(f"books/{book}.txt") as file:
                answered.put(file.read())

    def pages(row):
        asked.put(row["book"])
        return {"y": answered.get()}

    threading.Thread(target=serve).start()
    try:
        assert om.map({"book": ["a", "b"]}, pages, ignore="answered")["y"] == ["1 2", "3 4"]
        write({"books/b.txt": "7 8"})
        assert om.map({"book": ["a", "b"]}, pages, ignore="answered")["y"] == ["1 2", "7 8"]
    finally:
        asked.put(None)


def test_a_template_that_a_library_keeps(program, write):
    pytest.importorskip("jinja2")
    script = """
        import sys, jinja2
        templates = jinja2.Environment(loader=jinja2.FileSystemLoader("books"))
        if sys.argv[1:]:
            templates.get_template("a.txt")
        om.dataset({"x": [1, 2]}).map(lambda row: {"y": templates.get_template("A.TXT".lower()).render()})
    """
    for number, args in enumerate([[], ["warm"]]):
        write({"books/a.txt": f"text {number}"})
        assert [program(script, *args), program(script, *args)] == [([f"text {number}"] * 2, rows) for rows in (2, 0)]
