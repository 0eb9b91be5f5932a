"""Whether a function's own code may set something in a library or in Python, which then outlasts its calls.

This is a guess from the bytecode, and a wrong "yes" is cheap.
"""

import re
from types import BuiltinFunctionType, FunctionType, ModuleType

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.reach import Reach
from oncemap.inputs.packages import class_package, function_package, importable_package, module_package

# A call whose result is dropped is made for its effect. The effects of these are on files, the screen or an argument.
_HARMLESS = re.compile(
    r"print|sleep|flush|write\w*|save\w*|dump|debug|info|warn(ing)?|error|exception|makedirs|mkdir|shuffle|copy\w*"
)
_SETTER = re.compile(
    r"_*(set(?!diff|xor|$)\w*|(add|register|enable|disable|use)_\w+|register|patch\w*|update|pop|exec|import_module)"
)


def may_set_something(reach: Reach) -> bool:
    return any(_is_installed(symbol, bindings) for bindings in reach.functions for symbol in _changed_by(bindings))


def _changed_by(bindings: Bindings) -> list[Symbol]:
    changed = [target.base for target in bindings.analysis.targets if target.base]
    for call in bindings.analysis.calls:
        is_statement = not (call.uses or call.attrs or call.items)
        if call.called() in ("setattr", "delattr"):
            changed += call.args[:1]
        elif call.base and (
            _SETTER.fullmatch(call.called()) or (is_statement and not _HARMLESS.fullmatch(call.called()))
        ):
            changed.append(call.base)
    return changed


def _is_installed(symbol: Symbol, bindings: Bindings) -> bool:
    """Whether a value is reached by attributes and items from an installed module, class or function."""
    pending, seen = [symbol], {symbol}
    for each in pending:
        if each.kind == "import":
            name, level, _ = each.name
            if not level and importable_package(name):
                return True
        elif _is_installed_code(bindings.value(each)):
            return True
        is_part = each.kind in ("attr", "item") or (each.kind == "call" and each.called() in ("getattr", "vars"))
        sources = [*each.sources, *(each.args[:1] if each.kind == "call" else [each.base])] if is_part else each.sources
        pending += [source for source in sources if source and source not in seen]
        seen.update(pending)
    return False


def _is_installed_code(value: object) -> bool:
    if isinstance(value, ModuleType):
        return module_package(value) is not None
    if isinstance(value, type):
        return class_package(value) is not None
    if type(value) is FunctionType:
        return function_package(value) is not None
    return type(value) is BuiltinFunctionType and isinstance(value.__self__, ModuleType | None)
