"""The digest of a code object: its instructions, without file names, line numbers or the names of variables."""

import marshal
import sys
from functools import lru_cache
from types import CodeType
from typing import Any

from xxhash import xxh3_128_digest

from oncemap.fingerprint.code import devices
from oncemap.fingerprint.code.bytecode import Member
from oncemap.fingerprint.code.uses import Analysis


def analyse(
    code: CodeType, queried: tuple[str, ...] = (), members: frozenset[Member] = frozenset()
) -> tuple[Analysis, bytes]:
    """The use analysis of some code, and its digest.

    `queried` names variables that a library looks up for it, and `members` those that it reads from other modules.
    """
    return _analyse(code, id(code), queried, members)


@lru_cache(maxsize=4096)
def _analyse(
    code: CodeType, identity: int, queried: tuple[str, ...], members: frozenset[Member]
) -> tuple[Analysis, bytes]:
    found = Analysis(code, (), queried, members)
    if called := {id(symbol.name) for symbol in found.nested if symbol.only_run() and symbol.name.co_name[0] != "<"}:
        found = Analysis(code, called, queried, members)
    for text, symbol in found.literals.items():
        if devices.is_numbered(text) and devices.is_moved_to(symbol):
            found.tokens = [_respelt(token, text, devices.first_of_kind(text)) for token in found.tokens]
    facts: list[object] = [tuple(sys.version_info[:2]), found.tokens]
    for symbol in found.nested:
        inner: CodeType = symbol.name
        if not symbol.only_run() or symbol.by_keyword():
            facts.append(inner.co_varnames[: inner.co_argcount + inner.co_kwonlyargcount])
        facts.append(None if symbol.only_run() else (inner.co_name, _docstring(inner)))
    if found.sees_locals or found.sees_globals:
        facts.append([symbol.name for symbol in found.numbers])
        facts += sorted(found.closure.keys() - {"__class__"})  # `locals()` has these, and `globals()` has not
    digest = xxh3_128_digest(marshal.dumps(facts, 2))
    found.tokens = []
    return found, digest


def _respelt(token: tuple[Any, ...], text: str, spelling: str) -> tuple[Any, ...]:
    return ("LOAD_CONST", spelling, *token[2:]) if token[:2] == ("LOAD_CONST", text) else token


def _docstring(code: CodeType) -> str | None:
    first = code.co_consts[0] if code.co_consts else None
    flagged = sys.version_info < (3, 14) or code.co_flags & 0x4000000
    return first if flagged and isinstance(first, str) and code.co_flags & 2 else None
