"""Environment variables: those read by a known name, or all of them when a name is computed."""

import os

from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import Frame
from oncemap.fingerprint.symbols import Symbol
from oncemap.fingerprint.walk import Walk

# When all variables count, these do not: they describe the shell or the process, and differ in a run's own workers.
_INCIDENTAL = ("_", "OLDPWD", "PYTHONFAULTHANDLER", "PYTHONHASHSEED", "SHLVL", "TOKENIZERS_PARALLELISM")
_PER_WORKER = ("_THREADS", "_VISIBLE_DEVICES")


def environ(walk: Walk, node: Node, symbol: Symbol, frame: Frame) -> None:
    names = [item.args[0] for item in symbol.items.values() if item.loaded]
    names += [key for how, key in symbol.uses if how == "contains"]
    known = symbol.hows() <= {"contains"}
    for method, member in symbol.attrs.items():
        known = known and method in ("get", "setdefault") and _reads(member, names)
    _link(walk, node, names if known else None, frame)


def getenv(walk: Walk, node: Node, symbol: Symbol, frame: Frame) -> None:
    names: list[Symbol] = []
    _link(walk, node, names if _reads(symbol, names) else None, frame)


def everything(walk: Walk, node: Node) -> None:
    node.say("all environment variables")
    for name in sorted(os.environ):
        if name not in _INCIDENTAL and not name.startswith("ONCEMAP_") and not name.endswith(_PER_WORKER):
            walk.link(node, f"environment {name}", _variable, name, name=name, variable=True)


def _reads(function: Symbol, names: list[Symbol]) -> bool:
    names += [call.args[0] for call in function.calls() if call.args]
    return function.only_called() and all(call.args for call in function.calls())


def _link(walk: Walk, node: Node, symbols: list[Symbol] | None, frame: Frame) -> None:
    names = {frame.value(symbol) if type(frame.value(symbol)) is str else None: symbol for symbol in symbols or ()}
    if symbols is None or None in names:
        everything(walk, node)
        return
    node.say("environment")
    for number, (name, symbol) in enumerate(names.items()):
        shown = name if symbol.kind == "const" else f"variable {number + 1}"  # a captured string is never shown
        walk.link(node, f"environment {shown}", _variable, name, name=name, variable=True)


def _variable(walk: Walk, node: Node, name: str) -> None:
    node.say("variable", name, os.environ.get(name), text="str" if name in os.environ else "unset")
