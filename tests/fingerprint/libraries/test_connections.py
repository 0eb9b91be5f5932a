"""An open connection to a SQLite or DuckDB file counts by that file."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

import oncemap as om

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def prices(connection):
    done = om.dataset({"x": [0]}).map(
        lambda row: {"y": connection.execute("select price from prices").fetchall()[0][0]}
    )
    return done["y"][0], done.run.rows_computed


@pytest.fixture(params=["sqlite3", "sqlite3 with a log", "duckdb"])
def connection(request):
    with contextlib.closing(pytest.importorskip(request.param.split()[0]).connect("shop.db")) as opened:
        if "log" in request.param:
            opened.execute("pragma journal_mode = wal").fetchall()
        opened.execute("create table prices as select 1 as price")
        yield opened


def test_commits_count(connection):
    assert [prices(connection), prices(connection)] == [(1, 1), (1, 0)]
    connection.execute("update prices set price = 2")
    connection.commit()
    assert [prices(connection), prices(connection)] == [(2, 1), (2, 0)]


@pytest.mark.parametrize(
    "change", ["begin; update prices set price = 2", "create temp table prices as select 2 as price"]
)
def test_what_is_in_no_file_counts_or_is_refused(connection, change):
    prices(connection)
    for statement in change.split(";"):
        connection.execute(statement)
    if isinstance(connection, sqlite3.Connection):
        assert prices(connection) == (2, 1)
    else:
        with pytest.raises(om.UnhashableError, match="in no file"):
            prices(connection)


def test_a_function_that_was_added_to_sqlite(script):
    source = """
        import sqlite3, oncemap as om
        def double(x): return x * FACTOR
        FACTOR = {}
        db = sqlite3.connect("shop.db")
        db.create_function("double", 1, double)
        print(om.map({{"x": [1]}}, lambda row: {{"y": db.execute("select double(?)", [row["x"]]).fetchone()[0]}})["y"])
    """
    assert [script(source.format(factor)).stdout for factor in (2, 3)] == ["[2]\n", "[3]\n"]


def test_the_files_behind_a_duckdb_view():
    duckdb = pytest.importorskip("duckdb")
    Path("prices.csv").write_text("price\n1\n")
    with duckdb.connect("shop.db") as connection:
        connection.execute("create view prices as from 'prices.csv'")
        assert [prices(connection), prices(connection)] == [(1, 1), (1, 0)]
        Path("prices.csv").write_text("price\n22\n")
        assert prices(connection) == (22, 1)


@pytest.mark.parametrize("is_parameter", [False, True])
def test_a_computed_query_over_files(is_parameter):
    duckdb = pytest.importorskip("duckdb")

    def total(row):
        with duckdb.connect() as connection:
            if is_parameter:
                found = connection.execute("select sum(n) from read_csv(?)", [f"{row['month']}/1.csv"])
            else:
                found = connection.execute(f"select sum(n) from read_csv('{row['month']}/*.csv')")
            return {"y": found.fetchone()[0]}

    for name, number, computed in [("may/1.csv", 1, 1), ("june/1.csv", 1, 1), ("june/1.csv", 22, 1)]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"n\n{number}\n")
        done = om.dataset({"month": ["may", "june"] if "june" in name else ["may"]}).map(total)
        assert (done["y"][-1], done.run.rows_computed) == (number, computed)


@pytest.mark.parametrize("library", ["sqlite3", "duckdb"])
def test_a_database_in_memory_is_refused(library):
    with (
        contextlib.closing(pytest.importorskip(library).connect(":memory:")) as opened,
        pytest.raises(om.UnhashableError),
    ):
        prices(opened)
