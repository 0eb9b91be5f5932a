"""Proof that a captured text or number does no more than pick one of several devices of a kind."""

from oncemap.fingerprint.calling import handed, is_users_call
from oncemap.fingerprint.code.devices import is_given_as_device, is_kind
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings
from oncemap.fingerprint.premises import Premise
from oncemap.inputs.packages import PYTHON, named_package

_FILLERS = ("_replace", "assign", "format", "render", "replace", "substitute", "update")  # of templates and records


def only_picks_device(symbol: Symbol, bindings: Bindings) -> list[Premise] | None:
    """What that rests on, or None if the text has any other use."""
    if symbol.attrs or symbol.items:
        return None
    relied_on: list[Premise] = []
    for how, call in symbol.uses:
        if how == "pass" and (found := handed(symbol, call, bindings)):
            inner = [only_picks_device(*site) for site in found.parameters]
            if None in inner:
                return None
            relied_on += [*found.premises, *(premise for each in inner for premise in each or ())]
        elif how != "none" and not (how == "pass" and _takes_device(symbol, call, bindings)):
            return None
        elif how == "pass":
            relied_on.append(_is_not_users(call))
    return relied_on


def _is_not_users(call: Symbol) -> Premise:
    """A method of an object that is not known may be any of that name."""
    return Premise(unless=lambda bindings: bindings.function.__name__ == call.called())


def _takes_device(symbol: Symbol, call: Symbol, bindings: Bindings) -> bool:
    """Only a library's function does. Python's own, such as `dict`, keep an option of any name as data."""
    callee = bindings.value(call.base)
    is_pythons = callee is not MISSING and named_package(str(getattr(callee, "__module__", ""))) is PYTHON
    keeps_it = is_pythons or call.called() in _FILLERS or is_users_call(call, bindings)
    return not keeps_it and is_given_as_device(symbol, call)


def _is_given_to_libraries(symbol: Symbol, bindings: Bindings) -> bool:
    relied_on = only_picks_device(symbol, bindings)
    return relied_on is not None and all(premise.unless for premise in relied_on)


def only_numbers_device(symbol: Symbol, bindings: Bindings) -> bool:
    """As in `f"cuda:{rank}"`, `torch.device("cuda", rank)` and `tensor.cuda(rank)`."""
    is_plain = bool(symbol.uses) and not symbol.attrs and not symbol.items
    return is_plain and all(_numbers(how, symbol, other, bindings) for how, other in symbol.uses)


def _numbers(how: str, symbol: Symbol, other: Symbol, bindings: Bindings) -> bool:
    if how == "pass":
        names_kind = other.called() == "cuda" or (other.called() == "device" and is_kind(other.args[0]))
        return names_kind and _takes_device(symbol, other, bindings)
    if how != "operand" or other.name != "format" or other.hows() != {"operand"}:
        return False
    texts = [text for _, text in other.uses]
    are_devices = all(text.name == "concat" and len(text.args) == 2 and is_kind(text.args[0], ":") for text in texts)
    return are_devices and all(_is_given_to_libraries(text, bindings) for text in texts)
