"""The digest of a code object: its instructions, without file names, line numbers or the names of variables."""

import marshal
import sys
from functools import lru_cache
from types import CodeType

from xxhash import xxh3_128_digest

from oncemap.fingerprint.code.uses import Analysis


def analyse(code: CodeType, queried: tuple[str, ...] = ()) -> tuple[Analysis, bytes]:
    """The use analysis of some code, and its digest. `queried` names variables that a library looks up for it."""
    return _analyse(code, id(code), queried)


@lru_cache(maxsize=4096)
def _analyse(code: CodeType, identity: int, queried: tuple[str, ...]) -> tuple[Analysis, bytes]:
    found = Analysis(code, (), queried)
    if called := {id(symbol.name) for symbol in found.nested if symbol.only_run() and symbol.name.co_name[0] != "<"}:
        found = Analysis(code, called, queried)
    facts: list[object] = [tuple(sys.version_info[:2]), found.tokens]
    for symbol in found.nested:
        inner: CodeType = symbol.name
        if not symbol.only_run() or symbol.by_keyword():
            facts.append(inner.co_varnames[: inner.co_argcount + inner.co_kwonlyargcount])
        facts.append(None if symbol.only_run() else (inner.co_name, _docstring(inner)))
    if found.sees_locals or found.sees_globals:
        facts.append([symbol.name for symbol in found.numbers])
    digest = xxh3_128_digest(marshal.dumps(facts, 2))
    found.tokens = []
    return found, digest


def _docstring(code: CodeType) -> str | None:
    first = code.co_consts[0] if code.co_consts else None
    flagged = sys.version_info < (3, 14) or code.co_flags & 0x4000000
    return first if flagged and isinstance(first, str) and code.co_flags & 2 else None
