"""A connection to a SQLite or DuckDB file counts by that file. No other database can be seen into."""

import operator
import os
import re
from typing import Any

from oncemap.fingerprint.code import queries
from oncemap.fingerprint.reducers.parts import Content, FileContent, Live, Parts, live

_DUCKDB_SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_null_order", "default_order", "integer_division"),
    *("ieee_floating_point_ops", "preserve_insertion_order", "search_path", "schema", "file_search_path"),
)


def _sqlite(connection: Any) -> Parts:
    import sqlite3

    cursor = sqlite3.Cursor(connection)  # it has no row factory of the user's
    members: dict[str, Any] = {"row_factory": connection.row_factory, "text_factory": connection.text_factory}
    for _, name, file in cursor.execute("pragma database_list").fetchall():
        name, file = _text(name), _text(file)
        if name == "main" and not file:
            raise Live
        if file and not connection.in_transaction:
            members[f"database {name}"] = FileContent(file)
        elif cursor.execute(f'pragma "{name}".page_count').fetchone()[0]:  # it is not all in a file
            members[f"database {name}"] = Content(lambda name=name: connection.serialize(name=name))  # type: ignore[misc]
    ignores_case = cursor.execute("""select 'a' like 'A' as "column [type]" """).fetchone()[0]
    return Parts(members | {"like": ignores_case, "column": cursor.description[0][0]})


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value or "")


def _duckdb(connection: Any) -> Parts:
    def rows(query: str) -> list[tuple[Any, ...]]:
        return connection.sql(query).fetchall()  # type: ignore[no-any-return]

    databases = rows("select database_name, path from duckdb_databases() where not internal order by 1")
    if not all(path and os.path.isfile(path) for _, path in databases):
        raise Live
    listed = " union all ".join(
        f"select 1 from duckdb_{kind}() where temporary and not internal" for kind in ("tables", "views")
    )
    if rows(listed):
        raise Live("a DuckDB connection with temporary tables or registered frames, which are in no file")
    if rows("select txid_current()") == rows("select txid_current()"):
        raise Live("a DuckDB connection in an open transaction, whose changes are in no file")
    views = [("sql", text) for (text,) in rows("select sql from duckdb_views() where not internal order by 1")]
    outside = queries.files([(method, re.sub(r'"([^"]+\.\w+)"', r"'\1'", text)) for method, text in views])
    settings = dict(rows("select name, value from duckdb_settings()"))
    return Parts(
        {f"database {name}": FileContent(path) for name, path in databases}
        | {"files of views": [FileContent(path, "tree") for path in outside]}
        | {"settings": [settings.get(name) for name in _DUCKDB_SETTINGS]}
        | {"variables": rows("select name, value from duckdb_variables() order by 1")}
    )


def _without_connections(pool: Any) -> Any:
    """A worker makes connections of its own."""
    has_any = pool.checkedin() or pool.checkedout()
    return (operator.getitem, ([pool.recreate()], 0)) if has_any else NotImplemented


# Clients that connect only when they are used would pickle as no more than an address.
_ENGINES = (
    *("sqlalchemy.Engine", "sqlalchemy.Connection", "sqlalchemy.Pool", "sqlalchemy.AsyncEngine", "peewee.Database"),
    *("psycopg2.AbstractConnectionPool", "psycopg_pool.BasePool", "asyncpg.Pool", "pymongo.MongoClient"),
    *("redis.Redis", "redis.ConnectionPool", "django.ConnectionProxy", "django.BaseDatabaseWrapper"),
)
REDUCERS = {
    "sqlite3.Connection": _sqlite,
    "sqlite3.Cursor": live,  # it has a place in the rows of its last query
    **{f"{top}.DuckDBPyConnection": _duckdb for top in ("duckdb", "_duckdb")},
    **dict.fromkeys(_ENGINES, live),
    "pickle of sqlalchemy.QueuePool": _without_connections,
}
