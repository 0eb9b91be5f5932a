"""Proof that a captured text or number does no more than pick one of several devices of a kind.

Each proof gives the premises that it rests on, or None if the value has any other use.
"""

from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType

from oncemap.fingerprint.calling import handed, is_users_call
from oncemap.fingerprint.code.devices import is_given_as_device, is_kind
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.lookup import MISSING, Bindings
from oncemap.fingerprint.premises import Premise
from oncemap.inputs.packages import PYTHON, named_package

Proof = list[Premise] | None
_ProofOfUse = Callable[[str, Symbol, Symbol, Bindings], Proof]
_FILLERS = ("_replace", "assign", "format", "render", "replace", "substitute", "update")  # of templates and records
_NUMBERING = ("diffusers", "sentence_transformers", "torch", "transformers")  # to others, `device=1` may be any gadget


def only_picks_device(symbol: Symbol, bindings: Bindings) -> Proof:
    """Of a text such as "cuda:1"."""
    return _of_each_use(symbol, bindings, _use_of_text)


def only_numbers_device(symbol: Symbol, bindings: Bindings) -> Proof:
    """Of a rank, as in `f"cuda:{rank}"`, `torch.device("cuda", rank % count)` and `tensor.to(int(rank))`."""
    return _of_each_use(symbol, bindings, _use_of_number) if symbol.uses else None


def all_of(proofs: Iterable[Proof]) -> Proof:
    relied_on: list[Premise] = []
    for proof in proofs:
        if proof is None:
            return None
        relied_on += proof
    return relied_on


def _of_each_use(symbol: Symbol, bindings: Bindings, prove: _ProofOfUse) -> Proof:
    def of_use(how: str, other: Symbol) -> Proof:
        if how == "none":
            return []
        if how == "escape":
            return _of_choices(symbol, bindings, prove)
        if how == "index":
            return _names_own_entry(other, bindings)
        if how == "pass" and other.called() == "get" and other.base and other.args == [symbol]:
            return _names_own_entry(other.base.base, bindings)
        if how == "pass" and (found := handed(symbol, other, bindings)):
            return all_of([found.premises, *(_of_each_use(*site, prove) for site in found.parameters)])
        return prove(how, symbol, other, bindings)

    return None if symbol.attrs or symbol.items else all_of(of_use(*use) for use in symbol.uses)


def _of_choices(symbol: Symbol, bindings: Bindings, prove: _ProofOfUse) -> Proof:
    """As in `device if has_gpu else "cpu"`. The analysis takes each such use for an escape."""
    operands = {operand for action in bindings.analysis.actions for operand in action.operands}
    choices = [operand for operand in operands if operand.made == "merge" and symbol in operand.args]
    if len(choices) != sum(how == "escape" for how, _ in symbol.uses):
        return None
    return all_of(_of_each_use(choice, bindings, prove) for choice in choices)


def _use_of_text(how: str, symbol: Symbol, other: Symbol, bindings: Bindings) -> Proof:
    if how == "store" and other.kind == "local":  # one that is assigned in each branch of an `if`
        is_copied = bool(other.hows() - {"pass", "none", "index"})
        return None if is_copied else only_picks_device(other, bindings)
    return [_is_not_users(other)] if how == "pass" and _takes_device(symbol, other, bindings) else None


def _use_of_number(how: str, symbol: Symbol, other: Symbol, bindings: Bindings) -> Proof:
    if how == "pass" and bindings.value(other.base) is int and other.args == [symbol]:
        return only_numbers_device(other, bindings)
    if how == "pass":
        return _takes_number(symbol, other, bindings)
    if how == "operand" and other.name == "%" and other.args[1] is not symbol:
        return only_numbers_device(other, bindings)
    if how != "operand" or other.name != "format" or other.hows() != {"operand"}:
        return None
    texts = [text for _, text in other.uses]
    are_devices = all(text.name == "concat" and len(text.args) == 2 and is_kind(text.args[0], ":") for text in texts)
    return all_of(only_picks_device(text, bindings) for text in texts) if are_devices else None


def _takes_number(symbol: Symbol, call: Symbol, bindings: Bindings) -> Proof:
    if not _takes_device(symbol, call, bindings):
        return None
    names_kind = call.called() == "cuda" or (call.called() == "device" and bool(call.args) and is_kind(call.args[0]))
    if names_kind or _library_of(call.base, bindings) in _NUMBERING:
        return [_is_not_users(call)]
    return [_is_not_users(call), Premise(library="torch")] if call.called() == "to" else None


def _library_of(callee: Symbol | None, bindings: Bindings) -> str:
    """Going by the first name in such as `torch.cuda.set_device`, or by where that is imported from."""
    while callee and callee.kind == "attr":
        callee = callee.base
    if callee and callee.kind == "import":
        return str(callee.name[0]).partition(".")[0]
    value = bindings.value(callee)
    if issubclass(type(value), ModuleType):
        return str(value.__name__).partition(".")[0]
    return str(getattr(value, "__module__", "")).partition(".")[0] if callable(value) else ""


def _is_not_users(call: Symbol) -> Premise:
    """A method of an object that is not known may be any of that name."""
    return Premise(unless=lambda bindings: bindings.function.__name__ == call.called())


def _takes_device(symbol: Symbol, call: Symbol, bindings: Bindings) -> bool:
    """Only a library's function does. Python's own, such as `dict`, keep an option of any name as data."""
    callee = bindings.value(call.base)
    is_pythons = callee is not MISSING and named_package(str(getattr(callee, "__module__", ""))) is PYTHON
    keeps_it = is_pythons or call.called() in _FILLERS or is_users_call(call, bindings)
    return not keeps_it and is_given_as_device(symbol, call)


def _names_own_entry(symbol: Symbol | None, bindings: Bindings) -> Proof:
    """As in `MODELS[rank]`. Any key will do for an empty dict that one function fills and reads by it alone."""
    table = bindings.value(symbol)
    if symbol is None or type(table) is not dict or not any(item.stored for item in symbol.items.values()):
        return None
    return [Premise(empty=table, unless=partial(_may_tell_keys_apart, table, bindings.function))]


def _may_tell_keys_apart(table: object, filler: object, bindings: Bindings) -> bool:
    found = bindings.analysis
    symbols = (*found.captured(), *found.attributes, *found.parameters.values())
    uses = [symbol for symbol in symbols if bindings.value(symbol) is table]
    if any(use.hows() - {"contains"} or use.attrs.keys() - {"get"} for use in uses):
        return True
    keys = {key for use in uses for key in _keys_given_to(use)}
    return len(keys) > 1 if bindings.function is filler else bool(keys)


def _keys_given_to(table: Symbol) -> list[Symbol]:
    """A `get` that is not simply called stands for the keys that are not known."""
    keys = [*(key for _, key in table.uses), *(item.args[0] for item in table.items.values())]
    if get := table.attrs.get("get"):
        keys += [key for call in get.calls() for key in call.args[:1]] if get.only_called() else [get]
    return keys
