"""The walk over an object graph: breadth first, without recursion, and each thing once.

A rule is a function `(walk, node, ...)` that fills in one node and links its children, which other rules fill later.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from types import BuiltinFunctionType, FunctionType
from typing import Any

from oncemap._errors import InputError, UnhashableError
from oncemap._wording import type_name
from oncemap.fingerprint.code.symbols import Symbol
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.premises import Premise
from oncemap.fingerprint.reach import Reach
from oncemap.fingerprint.scope import Entry, Scope, package_entry
from oncemap.fingerprint.slots.tables import Fills, Unfilled
from oncemap.fingerprint.tree import path_text
from oncemap.inputs import project
from oncemap.inputs.input import UNKNOWN, Aspect, Input, look
from oncemap.inputs.packages import ONCEMAP, Package

Rule = Callable[..., None]


class Walk:
    """The state of one walk. A lenient one refuses nothing. A survey also skips bulk data and `ignore`.

    It takes the word of `assumed` for some files, and of `generator_states` for the generators with those identities.
    It sees the slots of `fills` as they were before they were filled, and takes `ranks` for the values of variables
    that only number a device.
    """

    def __init__(
        self,
        survey: bool = False,
        lenient: bool = False,
        assumed: Iterable[Input] = (),
        generator_states: Mapping[int, Any] | None = None,
        project_folder: str = "",
        fills: Fills | None = None,
        ranks: Mapping[str, str | None] | None = None,
    ) -> None:
        self.survey, self.lenient = survey, lenient
        self.has_passed_over = False  # anything that has no key
        self.reach = Reach()
        self.reach.project = project_folder
        self.unfilled = Unfilled(fills or {}, self.reach.tables, self.reach.fills)
        self.generator_states, self.ranks = generator_states or {}, ranks or {}
        self._inputs: dict[tuple[Aspect, str], Input] = {}
        self._assumed = {(known.aspect, known.path): known for known in assumed}
        self.root = Node(None, "", None, Scope(lenient=lenient))
        self.entries: dict[Entry, str] = {}  # each `ignore` entry, and how it was written
        self.matched: set[Entry] = set()
        # Attributes that the user's code reads from values it was handed, and those of them not read from `self`.
        self.mentions: set[str] = set()
        self.foreign_mentions: set[str] = set()
        self.handed: dict[str, list[Any]] = {}  # where it reads each attribute and key, as a symbol and its bindings
        self.searched: dict[str, int] = defaultdict(int)  # how many words of each name were tried as parts of paths
        self.opens_any = False  # whether it opens a file by a name that it is handed
        self.assigned: set[str] = set()  # names that it may rebind; "*" for any
        self.module_values: dict[tuple[int, str], tuple[object, str]] = {}
        self.readers: dict[Hashable, Node] = {}  # by the identity of the object read, alone or with an attribute
        self.asked: dict[int, set[str]] = {}  # attributes read from an object, if that is all that befalls it
        self.escaped = self.reach.handed_on
        self.written: set[int] = set()
        self.parts: set[int] = set()  # what lies within a value that counts in whole, and so may be seen through it
        self.cells: dict[int, list[tuple[Node, FunctionType, Symbol]]] = {}  # who uses each, by its identity
        self.facts_of_types: dict[type, Any] = {}
        self.sentinels = self.shared_cells = 0
        self._queue: deque[tuple[Rule, Node, tuple[Any, ...]]] = deque()
        self._known: dict[Hashable, Node] = {}
        self._alive: list[object] = []  # an identity is only good while its object lives
        self._later: list[Callable[[], bool]] = []

    def run(self, rule: Rule, *args: object) -> Node:
        self._queue.append((rule, self.root, args))
        while self._queue:
            while self._queue:
                rule, node, args = self._queue.popleft()
                rule(self, node, *args)
            self._later = [attempt for attempt in self._later if not attempt()]
        self._later, self._alive, self._known = [], [], {}
        return self.root

    def look(self, aspect: Aspect, path: str) -> Input:
        if (aspect, path) not in self._inputs:
            self._inputs[aspect, path] = self._assumed.get((aspect, path)) or look(aspect, path)
            self.reach.inputs.append(self._inputs[aspect, path])
        return self._inputs[aspect, path]

    def state_of(self, aspect: Aspect, path: str) -> str:
        """The state of a file that code may use. A check that fails gives no key, rather than a wrong one."""
        if self.survey:
            return ""
        if (seen := self.look(aspect, path)).state == UNKNOWN:
            raise InputError(f"cannot make a key for {self.root.label}: {seen.note}. Try again once it can be read.")
        return seen.state

    @property
    def project(self) -> str:
        self.reach.project = self.reach.project or project.roots()[0]
        return self.reach.project

    def holds(self, premises: Iterable[Premise]) -> bool:
        """Whether all the code that has been walked keeps to these."""
        return not any(map(self._breaks, premises))

    def _breaks(self, premise: Premise) -> bool:
        if premise.unless and any(map(premise.unless, self.reach.functions)):
            return True
        if premise.library and premise.library not in self.reach.libraries:
            return True
        if premise.empty is not None and (id(premise.empty) in self.parts or self.unfilled.entries(premise.empty)):
            return True
        is_assigned = bool(premise.name) and not self.assigned.isdisjoint((premise.name, "*"))
        return is_assigned or self._may_change(premise.obj)

    def _may_change(self, obj: object) -> bool:
        """Other than by assigning an attribute by name."""
        if obj is None:
            return False
        return id(obj) in self.escaped or id(obj) in self.written or bool(self.asked.get(id(obj), set()) - {"__iter__"})

    def assume(self, premises: list[Premise], otherwise: Callable[[], object]) -> None:
        """Rely on some premises, and count more should any code turn out to break them."""

        def attempt() -> bool:
            if is_broken := not self.holds(premises):
                otherwise()
            return is_broken

        if premises:
            self.later(attempt)

    def later(self, attempt: Callable[[], bool]) -> None:
        """Try something whenever the queue runs dry, until it returns True."""
        self._later.append(attempt)

    def enter(self, parent: Node, label: str, name: str, variable: bool = False) -> Scope | None:
        """The scope beneath a named child, or None if it is ignored."""
        scope = parent.scope
        if scope.entries:
            for part in name.split("."):
                scope, ended = scope.step(part, variable)
                if ended:
                    self.matched.update(ended)
                    self.reach.hides_state = True
                    parent.notes.append((label, ...))
                    return None
                variable = False
        return scope

    def link(
        self,
        parent: Node,
        label: str,
        rule: Rule,
        *args: object,
        name: str | None = None,
        variable: bool = False,
        same: Hashable = None,
        scope: Scope | None = None,
    ) -> bool:
        """Give a node a child, unless it is ignored. Links with equal `same` share one child."""
        scope = scope or (parent.scope if name is None else self.enter(parent, label, name, variable))
        if scope is None:
            return False
        node = None if same is None else self._known.get((same, scope))
        if node is None:
            node = Node(parent, label, name, scope)
            self._queue.append((rule, node, args))
            self._alive.append(args)
            if same is not None:
                self._known[same, scope] = node
        parent.edges.append((label, node))
        return True

    def package(self, parent: Node, package: Package, loaded: bool = True) -> None:
        """Count a package's version. If its code is loaded, that may be older than what is now installed."""
        if package is ONCEMAP:
            return
        entries = parent.scope.entries
        if ignored := entries and entries & {(package_entry(name),) for name in (package.name, package.top)}:
            self.matched |= ignored
            return
        if package.top:
            self.reach.libraries.add(package.top)
        running = getattr(sys.modules.get(package.top), "__dict__", {}).get("__version__") if loaded else None
        if type(running) is str and not package.version.startswith(running):
            package = package._replace(version=f"{package.version} ({running})")
        name = f"package:{package.name}"
        self.link(parent, f"package {package.name}", _version, package, name=name, same=package, scope=Scope())

    def note_value(self, owner: object, name: str) -> None:
        if self.survey:
            self.module_values[id(owner), name] = (owner, name)

    def refuse(self, node: Node, obj: object, problem: str, cause: Exception | None = None) -> None:
        """Raise for a value that has no key, with the path to it and the ways out."""
        if node.scope.lenient:
            self.has_passed_over = True
            node.say("opaque", type(obj).__name__)
            return
        lineage = node.lineage()
        steps = [(step.label, step.text) for step in lineage]
        path = path_text(steps if len(steps) < 24 else [*steps[:12], ("(and so on)", ""), *steps[-8:]])
        lines = [f"cannot make a key for {self.root.label}: {path} {problem}."]
        if name := _name_for_ignore(node):
            lines.append(f'  If it cannot change the result:  ignore=["{name}"]')
            lines.append(f'  If its data can:                 ignore=["{name}"], depends_on=["path/to/its/data"]')
        else:
            lines.append("  Give the function plain data instead, or the path or address to open it by.")
        if type(obj) not in (dict, FunctionType, BuiltinFunctionType):
            lines.append(f'  For every value of this type:    oncemap.register_reducer("{type_name(type(obj))}", ...)')
        raise UnhashableError("\n".join(lines)) from cause


def variable_path(node: Node) -> list[Node]:
    """The nodes from the nearest variable down to this one."""
    labelled = [step for step in node.lineage()[1:] if step.label]
    start = max((place for place, step in enumerate(labelled) if not step.label.startswith((".", "["))), default=0)
    return labelled[start:]


def _name_for_ignore(node: Node) -> str:
    """The name that reaches this value and no more, if there is one. What a step is given as a whole has none."""
    path = variable_path(node)
    is_given = len(path) == 1 and not path[0].label.startswith(("global ", "closure ", "default ", "import "))
    is_nameable = all(step.name and not step.name.startswith("(") for step in path)
    return ".".join(str(step.name) for step in path) if is_nameable and not is_given else ""


def _version(walk: Walk, node: Node, package: Package) -> None:
    node.say("package", package.name, package.version, text=f"= {package.version}")
