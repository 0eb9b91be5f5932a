"""Database files, whose latest commits are in a log, and whose locks a reader must leave alone."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

import oncemap as om


def connect_sqlite(path):
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("pragma journal_mode=wal")
    return db


@pytest.fixture(params=["sqlite", "duckdb"])
def db(request):
    connect = connect_sqlite if request.param == "sqlite" else pytest.importorskip("duckdb").connect
    os.mkdir("data")
    with closing(connect("data/shop.db")) as db:
        db.execute("create table prices as select 10 as price")
        db.execute("pragma wal_checkpoint(truncate)" if request.param == "sqlite" else "checkpoint")
        time.sleep(0.1)  # so that its stamp is trusted
        yield db


@pytest.mark.parametrize("name", ["data/shop.db", "data/*.db", "link.db"])
def test_a_commit_that_is_still_in_the_log_counts(db, name):
    os.symlink("data/shop.db", "link.db")

    def price(*_):
        return {"price": db.execute("select price from prices").fetchone()[0]}

    ways = [
        om.memoize(price, ignore="db", depends_on=name),
        lambda: om.memoize(price, ignore="db")(name),
        lambda: om.dataset({"a": [1]}).map(price, ignore="db", depends_on=name, remove_columns="a")[0],
    ]
    for expected in (10, 20, 30):
        assert [way() for way in ways] == [{"price": expected}] * 3
        db.execute("update prices set price = price + 10")


@pytest.mark.skipif(os.name != "posix", reason="is about POSIX locks")
def test_a_digest_leaves_the_connections_locks_in_place(db, script):
    probe = """
        import fcntl
        try:
            fcntl.lockf(open("data/shop.db", "r+b"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            print("locked")
    """
    db.execute("select * from prices").fetchall()
    om.key(len, depends_on="data/shop.db")
    descriptors = len(os.listdir("/dev/fd"))
    for _ in range(5):
        om.key(len, depends_on="data/shop.db")
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert script(probe).stdout == "locked\n"
