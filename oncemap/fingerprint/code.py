"""The digest of a code object: its instructions, without file names, line numbers or the names of variables."""

import marshal
import sys
from functools import lru_cache
from types import CodeType

from xxhash import xxh3_128_digest

from oncemap.fingerprint.uses import Analysis


def analyse(code: CodeType) -> tuple[Analysis, bytes]:
    """The use analysis of some code, and its digest."""
    return _analyse(code, id(code))


@lru_cache(maxsize=4096)
def _analyse(code: CodeType, identity: int) -> tuple[Analysis, bytes]:
    found = Analysis(code)
    if called := {id(symbol.name) for symbol in found.nested if symbol.only_called() and symbol.name.co_name[0] != "<"}:
        found = Analysis(code, unhinted=called)
    facts: list[object] = [tuple(sys.version_info[:2]), found.tokens]
    for symbol in found.nested:
        inner: CodeType = symbol.name
        if not symbol.only_called() or symbol.by_keyword():
            facts.append(inner.co_varnames[: inner.co_argcount + inner.co_kwonlyargcount])
        facts.append(None if symbol.only_called() else (inner.co_name, _docstring(inner)))
    if found.sees_locals or found.sees_globals:
        facts.append([symbol.name for symbol in found.numbers])
    digest = xxh3_128_digest(marshal.dumps(facts, 2))
    found.tokens = []
    return found, digest


def _docstring(code: CodeType) -> str | None:
    first = code.co_consts[0] if code.co_consts else None
    flagged = sys.version_info < (3, 14) or code.co_flags & 0x4000000
    return first if flagged and isinstance(first, str) and code.co_flags & 2 else None
