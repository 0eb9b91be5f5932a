"""Queries, readers of many files, templates, graphs and loggers."""

from ..laws import suite

observed, test_case = suite(
    """
=== differ, stays: a global that a captured query names
import pandas
LIMIT, QUERY = <<1|2>>, "a > @LIMIT"
def f(n):
    return len(pandas.DataFrame({"a": [1, 2, 3]}).query(QUERY))
=== differ, stays: a table that formatted SQL names
import duckdb, pyarrow
rates, QUERY = pyarrow.table({"a": [<<1|2>>]}), "select a + {} from rates"
def f(n):
    return duckdb.connect().execute(QUERY.format(n)).fetchall()
=== same: a global that only shares its name with a table
import sqlite3
sqlite_master = <<1|2>>
def f(n):
    return sqlite3.connect(":memory:").execute("select * from sqlite_master").fetchall()
=== differ: files that SQL names
import duckdb
def f(n):
    return duckdb.connect().sql("select a from read_csv('data/*.csv')").fetchall()
--- data/one.csv
a
<<1|2>>
=== differ: a glob that a reader is given
import polars
def f(n):
    return polars.read_csv("data/*.csv").rows()
--- data/one.csv
a
<<1|2>>
=== differ: a folder that is opened as a dataset
import pyarrow.dataset
def f(n):
    return pyarrow.dataset.dataset("data", format="csv").to_table().to_pydict()
--- data/one.csv
a
<<1|2>>
=== same, stays: groups, templates and graphs, after use
import jinja2, networkx, pandas
groups = pandas.DataFrame({"a": [1, 1, 2]}).groupby("a")
prompts = jinja2.Environment(loader=jinja2.DictLoader({"ask": "{{ n }}?"}))
graph = networkx.path_graph(4)
def f(n):
    return groups.size().tolist(), prompts.get_template("ask").render(n=n), graph.degree[1], list(graph.edges)
<<|f(1)>>
=== differ, stays: a template
import jinja2
prompt = jinja2.Template("{{ n }}<<?|!>>")
def f(n):
    return prompt.render(n=n)
=== differ, stays: an edge's weight
import networkx
graph = networkx.DiGraph([(0, 1, {"weight": <<1|2>>})])
def f(n):
    return graph.size("weight")
=== differ, stays: parameters whose names look like those of credentials
import requests
session = requests.Session()
session.params = {"author": "ann", "sort_key": "date", "page_token": "a"}
session.params[<<"author"|"sort_key">>] = "x"
def f(n):
    return session.prepare_request(requests.Request("GET", "http://shop.invalid")).url
=== same, stays: other libraries' loggers, bars, locks and pools, after use
import filelock, loguru, rich.console, rich.progress, structlog, urllib3
console, bars, lock = rich.console.Console(), rich.progress.Progress(), filelock.FileLock("<<a|b>>.lock")
task, pool = bars.add_task("rows"), urllib3.PoolManager(<<1|2>>)
logs = [loguru.logger.bind(run=<<1|2>>), structlog.get_logger(run=<<1|2>>), structlog.get_logger().bind(run=<<1|2>>)]
def f(n):
    with lock:
        console.log([log.info("working") for log in logs])
        bars.advance(task)
    return pool.clear()
<<|f(1)>>
""",
    needs=("duckdb", "jinja2", "loguru", "networkx", "pandas", "polars", "requests", "rich", "structlog"),
)
