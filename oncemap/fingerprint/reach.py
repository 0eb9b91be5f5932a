"""What a key's walk met, beside what it digested. The watch starts from this. None of it is stored."""

from types import CodeType
from typing import Any

from oncemap.fingerprint.constants import Constants
from oncemap.fingerprint.graph import Node
from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.slots.tables import Fill, Table
from oncemap.inputs.input import Input
from oncemap.inputs.variables import ALL


class Reach:
    def __init__(self) -> None:
        self.inputs: list[Input] = []  # a captured string that was tried as a path may be a secret
        self.project = ""  # the folder that some paths count relative to, if any do
        self.codes: set[CodeType] = set()  # of the user's functions, and all that is nested in them
        self.functions: list[Bindings] = []  # the user's
        self.classes: list[type] = []
        self.handed_on: set[int] = set()  # the identities of functions and other things that code passes around
        self.tables: dict[int, Table] = {}  # where it read values from, by identity
        self.fills: list[Fill] = []  # the slots that it counted as if they were still empty
        self.met_live_value = False  # such as a generator, which a lenient walk passes over
        self.libraries: set[str] = set()  # by the names that they are imported by
        self.modules: set[str] = set()  # of Python's own
        self.caches: dict[Any, CodeType | None] = {}  # each with the user's code that fills it, if any
        self.hides_state = False  # whether `ignore` or a reducer of the user's left something out
        self.names_native_reader = False
        self.generators: list[Any] = []  # of random numbers
        self.filled: list[str] = []  # the counters and containers that code only adds to
        self.library_objects: dict[str, object] = {}  # behind the bound methods that code calls
        self.settings: dict[str, object] = {}  # each a scalar or a digest
        self.constants = Constants()
        self.placements: dict[Node, tuple[str, ...]] = {}  # what is on a device, with the members that a move changes
        self.graph: Node | None = None  # kept only if there are any
        self.ranks: dict[str, str | None] = {}  # the variables that some code only numbers a device by, as they count
        self.variables: set[str] = set()  # those that code may use in other ways

    def only_numbers_device(self, variable: str) -> bool:
        return variable in self.ranks and self.variables.isdisjoint((variable, ALL))

    def add_code(self, code: CodeType) -> None:
        if code not in self.codes:
            self.codes.add(code)
            for constant in code.co_consts:
                if isinstance(constant, CodeType):
                    self.add_code(constant)
