"""The uses of a text such as "cuda:1" that only say where to compute."""

import re

from oncemap.fingerprint.code.symbols import Symbol

_KINDS = "cuda|hpu|mps|npu|xpu"
_MOVERS = ("cuda", "device", "set_device", "to")
_OPTIONS = ("device", "device_map", "map_location")


def is_numbered(text: str) -> bool:
    return re.fullmatch(rf"({_KINDS}):\d+", text) is not None


def first_of_kind(text: str) -> str:
    return text.partition(":")[0] + ":0"


def is_kind(symbol: Symbol, suffix: str = "") -> bool:
    return (
        symbol.kind == "const" and type(symbol.name) is str and bool(re.fullmatch(f"({_KINDS}){suffix}", symbol.name))
    )


def is_given_as_device(symbol: Symbol, call: Symbol) -> bool:
    """Going by names alone, as in `tensor.to(symbol)` or `zeros(3, device=symbol)`."""
    by_name = [name for name, argument in call.keywords.items() if argument is symbol]
    if symbol in call.args and call.called() not in _MOVERS:
        return False
    shows_number = call.called() == "device" and ("index" in call.attrs or call.hows() - {"pass", "escape"})
    is_spelt_out = call.called() == "device" and any(it.called() in ("str", "repr") for _, it in call.uses)
    return set(by_name) <= set(_OPTIONS) and not shows_number and not is_spelt_out


def is_moved_to(symbol: Symbol) -> bool:
    """Whether all that code does with a value is to give it to methods and functions of modules as their device."""
    calls = [call for how, call in symbol.uses if how == "pass" and call.base and call.base.kind == "attr"]
    is_only_passed = len(calls) == len(symbol.uses) > 0 and not symbol.attrs and not symbol.items
    return is_only_passed and all(is_given_as_device(symbol, call) and call.called() in _MOVERS for call in calls)
