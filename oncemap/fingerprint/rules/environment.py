"""Environment variables: those read by a known name, or all of them when a name is computed."""

import os

from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.devices import all_of, only_numbers_device
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.rules.paths import link_files
from oncemap.fingerprint.walk import Walk
from oncemap.inputs.variables import ALL, is_schedulers

# When all variables count, these do not: they describe the shell or the process, and differ in a run's own workers.
_INCIDENTAL = ("_", "OLDPWD", "PYTHONFAULTHANDLER", "PYTHONHASHSEED", "SHLVL", "TOKENIZERS_PARALLELISM")
_PER_WORKER = ("_THREADS", "_VISIBLE_DEVICES")


def environ(walk: Walk, node: Node, symbol: Symbol, bindings: Bindings) -> None:
    reads = [item for item in symbol.items.values() if item.loaded]
    reads += [call for member in symbol.attrs.values() for call in member.calls()]
    getters = all(name in ("get", "setdefault") and member.only_called() for name, member in symbol.attrs.items())
    tested = [key for how, key in symbol.uses if how == "contains"]
    _link(walk, node, reads, tested, getters and symbol.hows() <= {"contains"}, bindings)


def getenv(walk: Walk, node: Node, symbol: Symbol, bindings: Bindings) -> None:
    _link(walk, node, symbol.calls(), [], symbol.only_called(), bindings)


def everything(walk: Walk, node: Node) -> None:
    node.say("all environment variables")
    walk.reach.variables.add(ALL)
    for name in all_that_count():
        walk.link(node, f"environment {name}", _variable, name, name=name, variable=True)


def all_that_count() -> list[str]:
    """If the code does read one of the others, the watch sees it."""
    return [name for name in sorted(os.environ) if not _is_incidental(name) and not is_schedulers(name)]


def _is_incidental(name: str) -> bool:
    return name in _INCIDENTAL or name.startswith("ONCEMAP_") or name.endswith(_PER_WORKER)


def _link(walk: Walk, node: Node, reads: list[Symbol], tested: list[Symbol], known: bool, bindings: Bindings) -> None:
    keys = [(read.args[0] if read.args else read, read) for read in reads] + [(key, None) for key in tested]
    named = [(name, key, read) for key, read in keys if type(name := bindings.value(key)) is str]
    node.say("environment")
    for number, (name, key) in enumerate({name: key for name, key, _ in named}.items()):
        shown = name if key.kind == "const" else f"variable {number + 1}"  # a captured string is never shown
        uses = [(read, bindings) for each, _, read in named if read and each == name]
        walk.link(node, f"environment {shown}", _variable, name, *uses, name=name, variable=True)
    if not known or len(named) < len(keys):
        everything(walk, node)


def _variable(walk: Walk, node: Node, name: str, *uses: tuple[Symbol, Bindings]) -> None:
    def count(value: str | None) -> None:
        node.facts.clear()
        node.say("variable", name, value, text="unset" if value is None else "str")

    def count_as_it_is() -> None:
        walk.reach.variables.add(name)
        count(os.environ.get(name))

    value = os.environ.get(name)
    is_rank = is_schedulers(name) and (value is None or value.isdigit())
    proofs = [only_numbers_device(*use) for use in uses if is_rank]
    if proofs and (relied_on := all_of(proofs)) is not None:
        walk.reach.ranks[name] = walk.ranks.get(name, value and "0")
        count(walk.reach.ranks[name])
        walk.assume(relied_on, otherwise=count_as_it_is)
    else:
        count_as_it_is()
    for read, bindings in uses if name in os.environ else ():  # it may name a file
        link_files(walk, node, os.environ[name], read, bindings)
