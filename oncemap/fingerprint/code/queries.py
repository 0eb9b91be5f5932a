"""Queries such as `frame.query("x > @limit")` or `duckdb.sql("from sales")`, whose text names variables and files.

The library looks the variables up in its caller's frame, so no instruction loads them.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.code.uses import Analysis

Query = tuple[str, str]  # the method, and a piece of the text that it is given
_EXPRESSIONS = ("eval", "evaluate")
_METHODS = (*_EXPRESSIONS, "execute", "query", "sql")
_TABLES = r"(?i)\b(?:from|join)\s+\"?(\w+(?:[\w\" ]*,\s*\w+)*)"
_FILES = r"(?i)\b(?:from|join|read_\w+)[\s(\[]+'([^']+)'"
_TABLE_LIBRARIES = ("_duckdb", "duckdb", "numpy", "pandas", "polars", "pyarrow")


def queries(found: Analysis, value: Callable[[Symbol], Any]) -> Iterator[Query]:
    for call in _calls(found):
        yield from ((call.called(), text) for text in _pieces(call.args[0], value))


def has_unknown_text(found: Analysis, value: Callable[[Symbol], Any]) -> bool:
    return any(type(value(call.args[0])) is not str for call in _calls(found))


def _calls(found: Analysis) -> Iterator[Symbol]:
    return (
        call
        for call in found.calls
        if call.args and call.called() in _METHODS and call.base and call.base.kind == "attr"
    )


def _pieces(symbol: Symbol, value: Callable[[Symbol], Any]) -> Iterator[str]:
    if type(text := value(symbol)) is str:
        yield text
    elif symbol.kind in ("op", "call", "attr"):  # a text that is joined, formatted or stripped
        for part in (*symbol.args, *([symbol.base] if symbol.base else [])):
            yield from _pieces(part, value)


def variables(asked: list[Query], found: Analysis, names: dict[str, Any]) -> tuple[str, ...]:
    """The locals and globals that queries name. After FROM, a global is meant only if it is a table."""
    own = {symbol.name for symbol in found.numbers if symbol.kind != "global"} | found.closure.keys()
    words: list[str] = []
    for method, text in asked:
        words += re.findall(r"\w+" if method in _EXPRESSIONS else r"@(\w+)", text)
        for word in re.findall(r"\w+", " ".join(re.findall(_TABLES, text))):
            if word in own or type(names.get(word)).__module__.partition(".")[0] in _TABLE_LIBRARIES:
                words.append(word)
    return tuple(word for word in dict.fromkeys(words) if word in own or word in names)


def files(asked: list[Query]) -> list[str]:
    return [name for _, text in asked for name in re.findall(_FILES, text)]
