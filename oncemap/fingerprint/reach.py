"""What a key's walk met, beside what it digested. The watch starts from this. None of it is stored."""

from types import CodeType
from typing import Any

from oncemap.fingerprint.constants import Constants
from oncemap.fingerprint.lookup import Bindings
from oncemap.fingerprint.slots.tables import Fill, Table
from oncemap.inputs.input import Input


class Reach:
    def __init__(self) -> None:
        self.inputs: list[Input] = []  # a captured string that was tried as a path may be a secret
        self.project = ""  # the folder that some paths count relative to, if any do
        self.variables: set[str] = set()  # of the environment, by name; among them `variables.ALL`, if all count
        self.codes: set[CodeType] = set()  # of the user's functions, and all that is nested in them
        self.functions: list[Bindings] = []  # the user's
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

    def add_code(self, code: CodeType) -> None:
        if code not in self.codes:
            self.codes.add(code)
            for constant in code.co_consts:
                if isinstance(constant, CodeType):
                    self.add_code(constant)
