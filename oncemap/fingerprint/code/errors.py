"""Whether code makes use of what an exception says, which may name a file."""

from types import CodeType

from oncemap.fingerprint.code.bytecode import read
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.code.uses import Analysis

MESSAGES = ("debug", "error", "exception", "info", "print", "warn", "warning")
_DESCRIBERS = {"exc_info", "format_exc", "format_exception"}


def reads_error(analysis: Analysis) -> bool:
    """Other than to print or log it."""
    named = {*analysis.global_names(), *(symbol.name for symbol in analysis.attributes)}
    ops = [action.op.name for action in analysis.actions]
    caught = (analysis.actions[place].symbol for place in _bindings(ops))
    in_nested_code = any(_binds_error(symbol.name) for symbol in analysis.nested)
    return bool(named & _DESCRIBERS) or in_nested_code or not all(map(is_only_shown, caught))


def _bindings(ops: list[str]) -> list[int]:
    """The places of the stores in `except Error as name`. A test and a jump come before each."""
    tests = (place for place, name in enumerate(ops) if name in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH"))
    after = (
        next(at for at in range(place + 1, len(ops)) if ops[at].startswith(("STORE", "POP_TOP"))) for place in tests
    )
    return [place for place in after if ops[place].startswith("STORE")]


def _binds_error(code: CodeType) -> bool:
    return bool(_bindings([op.name for op in read(code)[0]]))


def is_message(call: Symbol) -> bool:
    return call.called() in MESSAGES and "file" not in call.keywords


def is_only_shown(symbol: Symbol) -> bool:
    def shows(how: str, other: Symbol) -> bool:
        if how == "operand" or (how == "pass" and other.called() in ("str", "repr")):
            return is_only_shown(other)
        return how == "pass" and (is_message(other) or other.called() in ("isinstance", "type"))

    return not symbol.attrs and not symbol.items and all(shows(*use) for use in symbol.uses)
