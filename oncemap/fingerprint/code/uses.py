"""The use analysis: what a function does with each value that it names.

The bytecode runs once on a stack of symbols. Each instruction that the analysis knows records a use on the symbols
it takes. Any other lets everything on the stack escape, so an unknown pattern always means "all of it".
"""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from types import CodeType
from typing import Any

from oncemap.fingerprint.code.bytecode import Member, Op, read
from oncemap.fingerprint.code.flow import ENDS, Action
from oncemap.fingerprint.code.symbols import Symbol

_NESTED_STORES = ("STORE_DEREF", "DELETE_DEREF")
_STORES = ("STORE_FAST", "DELETE_FAST", *_NESTED_STORES)
# Names through which code can reach variables that it does not load.
_SEES_ALL = {"eval", "exec", "f_globals", "f_locals"}
# Instructions that take operands only from the top of the stack, by how many results they leave.
_NO_RESULT = (
    *("DICT_MERGE", "DICT_UPDATE", "END_FOR", "JUMP_", "LIST_APPEND", "LIST_EXTEND", "MAP_ADD", "POP_ITER"),
    *("POP_JUMP_", "SET_ADD", "SET_UPDATE", "STORE_NAME"),
)
_ONE_RESULT = (
    *("BINARY_SLICE", "BUILD_", "CALL_INTRINSIC_", "COMPARE_OP", "CONVERT_VALUE", "FORMAT_", "GET_AWAITABLE", "IS_OP"),
    *("LIST_TO_TUPLE", "LOAD_BUILTIN", "LOAD_CELLS", "TO_BOOL", "END_SEND", "UNARY_", "YIELD_VALUE"),
)
# A variable from outside the function is spelt alike, whether it is in a module or in an enclosing function.
_AS_GLOBAL = {f"{verb}_DEREF": f"{verb}_GLOBAL" for verb in ("LOAD", "STORE", "DELETE")}
_ONE_OPERAND = ("JUMP_IF_", "SEND", "UNPACK_")


class Analysis:
    """What one function's code, and the code nested in it, does."""

    def __init__(
        self,
        code: CodeType,
        unhinted: Container[int] = (),
        queried: Iterable[str] = (),
        members: Collection[Member] = (),
    ) -> None:
        self.unhinted, self.members = unhinted, members
        self.tokens: list[Any] = []  # the instructions, with variables by number
        self.numbers: dict[Symbol, int] = {}
        self.globals: dict[str, Symbol] = {}
        self.of_modules: dict[Member, Symbol] = {}
        self.imports: list[Symbol] = []
        self.literals: dict[str, Symbol] = {}
        self.attributes: list[Symbol] = []
        self.entries: list[Symbol] = []  # items that it reads
        self.calls: list[Symbol] = []
        self.targets: list[Symbol] = []  # the attributes and items that it assigns
        self.nested: list[Symbol] = []
        self.assigned: set[str] = set()  # the globals, closure variables and attributes that it may rebind
        self.closure = {name: Symbol("closure", name) for name in code.co_freevars}
        self.sees_globals = self.sees_locals = False
        self.actions: list[Action] = []  # of the function itself, without the code nested in it
        self.parameters = _Run(self, code, self.closure, outermost=True).parameters
        self._widen(queried)
        self._captured = [symbol for symbol in self.numbers if symbol.kind in ("global", "closure")]

    def variable(self, name: str) -> Symbol:
        return self.globals.setdefault(name, Symbol("global", name))

    def member(self, path: Member) -> Symbol:
        if len(path) == 2:
            return self.variable(path[1]) if path[0] == "global" else self.closure[path[1]]
        return self.of_modules.setdefault(path, Symbol("global", path[-1], self.member(path[:-1])))

    def global_names(self) -> set[str]:
        return {*self.globals, *(symbol.name for symbol in self.of_modules.values())}

    def captured(self) -> list[Symbol]:
        """The globals and closure variables, in order of first appearance."""
        return self._captured

    def _widen(self, queried: Iterable[str]) -> None:
        """Give up on narrowing where code reaches variables by other means than loading them."""
        named = {
            *self.global_names(),
            *(symbol.name for symbol in self.attributes if symbol.name not in ("eval", "exec")),
        }
        bare = {call.base.name for call in self.calls if call.base and call.base.kind == "global" and not call.args}
        self.sees_globals = bool(named & {"globals", *_SEES_ALL})
        self.sees_locals = bool(named & {"locals", *_SEES_ALL} or bare & {"vars", "dir"})
        for name in queried:
            self.numbers.setdefault(self.variable(name), len(self.numbers))
            self.sees_locals = True
            self.variable(name).escape()
        if self.sees_locals:
            for symbol in [*self.closure.values(), *self.numbers]:
                self.numbers.setdefault(symbol, len(self.numbers))
                if symbol.kind != "global":
                    for each in (symbol, *symbol.args):
                        each.escape()


_NULL = Symbol("null")


class _Run:
    """One pass over one code object. The methods in capitals are the instructions that it knows."""

    def __init__(self, found: Analysis, code: CodeType, outer: dict[str, Symbol], outermost: bool = False) -> None:
        self.found, self.outermost = found, outermost
        count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & 4) + bool(code.co_flags & 8)
        self.parameters = {name: Symbol("parameter", name) for name in code.co_varnames[:count]}
        self.variables = {name: outer[name] for name in code.co_freevars} | self.parameters
        if ".0" in outer and ".0" in self.parameters:  # a comprehension's first iterable is evaluated outside it
            self.parameters[".0"].args = [outer[".0"]]
        for symbol in self.parameters.values():
            found.numbers[symbol] = len(found.numbers)
        self.outside = {name for name in code.co_freevars if outer[name].kind == "closure" and name != "__class__"}
        ops, handlers = read(code, found.unhinted, self.outside, found.members)
        self.stores = Counter(op.arg for op in ops if op.name in _STORES)
        self.stores.update(_nested_stores(code))
        self.stack: list[Symbol] = []
        self.target: Symbol | None = None  # of the latest instruction, if it assigns
        self.names: tuple[str, ...] = ()
        self.nested: list[Symbol] = []
        self._run(ops, handlers)
        found.tokens.append((code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 0x3AC))
        if "super" in code.co_names and self.parameters and not found.globals.get("super", _NULL).only_called():
            next(iter(self.parameters.values())).escape()
        for symbol in self.nested:
            given = {arg for call in symbol.calls() for arg in call.args}
            iterator = {".0": given.pop()} if len(given) == 1 and symbol.only_called() else {}
            _Run(found, symbol.name, {name: self._local(name) for name in symbol.name.co_freevars} | iterator)
        found.nested += self.nested

    def _run(self, ops: list[Op], handlers: list[tuple[int, int, int, int]]) -> None:
        arriving = {target: [Symbol("unknown") for _ in range(depth)] for _, _, target, depth in handlers}
        covered = {place: target for start, end, target, _ in handlers for place in range(start, end)}
        places = [0]  # positions as they are without PUSH_NULL, which comes and goes with the way a name was bound
        for op in ops:
            places.append(places[-1] + (op.name != "PUSH_NULL"))
        targets = {op.target for op in ops}
        falls = True
        for place, op in enumerate(ops):
            if place in arriving:
                self.stack = _merge(self.stack, arriving[place]) if falls else arriving[place]
            elif not falls:
                self.stack = []
            if place in targets:
                arriving[place] = list(self.stack)
            if handler := covered.get(place):  # a comprehension's handler puts back the variables that it saved
                for slot, symbol in enumerate(self.stack[: len(arriving[handler]) - 1]):
                    arriving[handler][slot] = symbol if symbol.kind == "saved" else arriving[handler][slot]
            operands, self.target = self.stack[-2:], None
            token = getattr(self, op.name, self._other)(op)
            if self.outermost:
                result = next((symbol for symbol in reversed(self.stack) if symbol is not _NULL), _NULL)
                self.found.actions.append(Action(op, operands, self.target or result, handler))
            if op.target is not None:
                kept = self.stack[:-1] if op.name == "FOR_ITER" else self.stack  # at its end, a loop has no element
                depth = max(0, len(self.stack) + op.jump_effect - op.effect)
                leaving = kept[:depth] + [Symbol("unknown") for _ in range(depth - len(kept))]
                if op.target > place:
                    arriving[op.target] = _merge(arriving.get(op.target, leaving), leaving)
                else:  # a loop, or a handler that rejoins: what it brings, and was not there before, escapes
                    _merge([symbol for symbol in leaving if symbol not in arriving[op.target]], [])
                token = places[op.target]
            if op.name != "PUSH_NULL":
                self.found.tokens.append((self._spelling(op), token, handler and places[handler]))
            falls = op.name not in ENDS

    def _spelling(self, op: Op) -> str:
        if op.name in _AS_GLOBAL and op.arg in self.outside:
            return _AS_GLOBAL[op.name]
        return "LOAD_GLOBAL" if op.name == "LOAD_MEMBER" else op.name

    def _pop(self, count: int = 1) -> list[Symbol]:
        self.stack[:0] = [Symbol("unknown") for _ in range(count - len(self.stack))]
        taken = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return taken

    def _push(self, symbol: Symbol) -> None:
        symbol.loaded = True
        self.stack.append(symbol)

    def _other(self, op: Op) -> object:
        if op.name.startswith(_ONE_OPERAND):
            taken = 1
        elif op.name.startswith(_NO_RESULT):
            taken = -op.effect
        elif op.name.startswith(_ONE_RESULT):
            taken = 1 - op.effect
        else:
            taken = max(len(self.stack), -op.effect)
        how = "compare" if op.name.startswith(("COMPARE", "POP_JUMP", "TO_")) else "escape"
        operands = [symbol for symbol in self._pop(taken) if symbol is not _NULL]
        for symbol in operands:
            symbol.uses.append(("none" if op.name.endswith("_NONE") else how, symbol))
        self.stack += [_made(op.name, operands) for _ in range(taken + op.effect)]
        return op.arg

    def _local(self, name: str) -> Symbol:
        if name not in self.variables:
            self.variables[name] = Symbol("local", name)
            self.variables[name].stored = self.stores[name] != 1
        return self.variables[name]

    def _number(self, symbol: Symbol) -> int:
        return self.found.numbers.setdefault(symbol, len(self.found.numbers))

    def _store(self, target: Symbol, op: Op) -> None:
        self.target = target
        if target.kind in ("attr", "item"):
            self.found.targets.append(target)
        for value in self._pop(op.name.startswith("STORE")):
            target.sources.append(value)
            if target.kind == "local" and not target.stored and not target.loaded:
                target.args = [value]  # the only assignment, so the local is another name for the value
                return
            value.uses.append(("store", target))
        target.stored = True
        if target.kind in ("global", "closure", "attr"):
            self.found.assigned.add(target.name)

    def LOAD_FAST(self, op: Op) -> int:
        symbol = self._local(op.arg)
        self._push(symbol.args[0] if symbol.args else symbol)
        return self._number(symbol)

    def STORE_FAST(self, op: Op) -> int:
        self._store(self._local(op.arg), op)
        return self._number(self._local(op.arg))

    def LOAD_FAST_AND_CLEAR(self, op: Op) -> int:
        self._push(Symbol("saved"))  # put back in the same variable after a comprehension
        return self._number(self._local(op.arg))

    def LOAD_CLASSDEREF(self, op: Op) -> object:
        self._pop(1 - op.effect)
        self.LOAD_FAST(op)
        self.stack[-1].escape()
        return op.arg, self._number(self._local(op.arg))

    def LOAD_GLOBAL(self, op: Op) -> int:
        self._push(self.found.variable(op.arg))
        return self._number(self.stack[-1])

    def LOAD_MEMBER(self, op: Op) -> int:
        self._push(self.found.member(op.arg))
        return self._number(self.stack[-1])

    def STORE_GLOBAL(self, op: Op) -> int:
        self._store(self.found.variable(op.arg), op)
        return self._number(self.found.variable(op.arg))

    def LOAD_NAME(self, op: Op) -> object:
        self._pop(1 - op.effect)
        self.LOAD_GLOBAL(op)
        self._pop()[0].escape()
        self._push(Symbol("unknown"))
        return op.arg

    LOAD_DEREF = LOAD_FAST
    STORE_DEREF = DELETE_DEREF = DELETE_FAST = STORE_FAST
    DELETE_GLOBAL = STORE_GLOBAL
    LOAD_FROM_DICT_OR_DEREF = LOAD_CLASSDEREF
    LOAD_FROM_DICT_OR_GLOBALS = LOAD_NAME

    def LOAD_CONST(self, op: Op) -> object:
        if isinstance(op.arg, CodeType):
            self.nested.append(Symbol("code", op.arg))
            self._push(self.nested[-1])
            return None
        symbol = Symbol("const", op.arg)
        self._push(self.found.literals.setdefault(op.arg, symbol) if type(op.arg) is str else symbol)
        if type(op.arg) is tuple:
            for text in op.arg:
                if type(text) is str:
                    self.found.literals.setdefault(text, Symbol("const", text)).escape()
        return _constant(op.arg)

    def MAKE_FUNCTION(self, op: Op) -> object:
        *parts, function = self._pop(1 - op.effect)
        for part in parts:
            part.escape()
        self._push(function)
        return op.arg

    SET_FUNCTION_ATTRIBUTE = MAKE_FUNCTION

    def LOAD_ATTR(self, op: Op) -> object:
        self._push(self._pop()[0].attr(op.arg))
        self.found.attributes.append(self.stack[-1])
        return op.arg

    def LOAD_SUPER_ATTR(self, op: Op) -> object:
        self._push(self._called(*self._pop(3)).attr(op.arg[0]))
        self.stack += [_NULL] * (op.effect + 2)
        return op.arg

    def STORE_ATTR(self, op: Op) -> object:
        self._store(self._pop()[0].attr(op.arg), op)
        return op.arg

    def DELETE_ATTR(self, op: Op) -> object:
        self.found.assigned.add(op.arg)
        self._pop()[0].escape()
        return op.arg

    def BINARY_SUBSCR(self, op: Op) -> None:
        base, key = self._pop(2)
        self._push(base.item(key))
        self.found.entries.append(self.stack[-1])

    def STORE_SUBSCR(self, op: Op) -> None:
        base, key = self._pop(2)
        self._store(base.item(key), op)

    def CONTAINS_OP(self, op: Op) -> object:
        key, base = self._pop(2)
        key.uses.append(("index", base))
        base.uses.append(("contains", key))
        self._push(Symbol("unknown"))
        return op.arg

    def BINARY_OP(self, op: Op) -> object:
        self._operator(op.arg, 2)
        return op.arg

    def BUILD_STRING(self, op: Op) -> object:
        self._operator("concat", op.arg)
        return op.arg

    def FORMAT_SIMPLE(self, op: Op) -> object:
        if op.arg:  # a conversion or a format specification
            return self._other(op)
        self._operator("format", 1)
        return None

    FORMAT_VALUE = FORMAT_SIMPLE

    def _operator(self, name: str, count: int) -> None:
        result = Symbol("op", name, None, self._pop(count))
        for operand in result.args:
            operand.uses.append(("operand", result))
        self._push(result)

    def GET_ITER(self, op: Op) -> object:
        (base,) = self._pop()
        base.uses.append(("iterate", base))
        self.stack += [base if base.kind == "iterator" else Symbol("iterator", None, base)] * (1 + op.effect)
        return op.arg

    def FOR_ITER(self, op: Op) -> None:
        (iterator,) = self._pop()
        iterator.escape()
        self.stack.append(iterator)
        if iterator.kind == "iterator" and iterator.base:
            iterator.base.elements.append(Symbol("element", None, iterator.base))
            self._push(iterator.base.elements[-1])
        else:
            self._push(Symbol("unknown"))

    def KW_NAMES(self, op: Op) -> object:
        self.names = op.arg
        return op.arg

    def CALL_KW(self, op: Op) -> object:
        self.names = self._pop()[0].name
        return self.CALL(op)

    def CALL(self, op: Op) -> object:
        call = self._call(op.arg + 2)
        if self.names:
            call.keywords = dict(zip(self.names, call.args[-len(self.names) :], strict=True))
            del call.args[-len(self.names) :]
        self.names = ()
        return op.arg

    def CALL_FUNCTION_EX(self, op: Op) -> object:
        call = self._call(1 - op.effect)
        call.name, call.args = "spread", [Symbol("unknown")]
        return op.arg, op.effect

    def _call(self, count: int) -> Symbol:
        callee, *args = [symbol for symbol in self._pop(count) if symbol is not _NULL]
        if callee.is_global("super") and not args and self.parameters:  # it finds its arguments in the frame
            args = [self.variables.get("__class__", Symbol("unknown")), next(iter(self.parameters.values()))]
            args[1].loaded = True
        self._push(self._called(callee, *args))
        return self.stack[-1]

    def _called(self, callee: Symbol, *args: Symbol) -> Symbol:
        call = Symbol("call", None, callee, list(args))
        callee.uses.append(("call", call))
        for arg in args:
            arg.uses.append(("pass", call))
        self.found.calls.append(call)
        return call

    def IMPORT_NAME(self, op: Op) -> object:
        level, members = self._pop(2)
        self.found.imports.append(Symbol("import", (op.arg, level.name, members.name)))
        self._push(self.found.imports[-1])
        return op.arg

    def IMPORT_FROM(self, op: Op) -> object:
        (module,) = self._pop()
        self._push(module)
        self._push(module.attr(op.arg))
        return op.arg

    def PUSH_NULL(self, op: Op) -> None:
        self.stack.append(_NULL)

    def POP_TOP(self, op: Op) -> None:
        self._pop()

    def COPY(self, op: Op) -> object:
        taken = self._pop(op.arg)
        self.stack += [*taken, taken[0]]
        return op.arg

    def SWAP(self, op: Op) -> object:
        taken = self._pop(op.arg)
        taken[0], taken[-1] = taken[-1], taken[0]
        self.stack += taken
        return op.arg

    def RETURN_VALUE(self, op: Op) -> None:
        (value,) = self._pop()
        value.uses.append(("return" if self.outermost else "escape", value))


def _made(how: str, operands: list[Symbol]) -> Symbol:
    symbol = Symbol("unknown", None, None, operands)
    symbol.made = how
    return symbol


def _merge(one: list[Symbol], other: list[Symbol]) -> list[Symbol]:
    """The stack where two paths meet: a slot on which they disagree is unknown, and what it held escapes."""
    merged = []
    for place in range(max(len(one), len(other))):
        held = one[place : place + 1] + other[place : place + 1]
        if len(held) == 2 and held[0] is held[1]:
            merged.append(held[0])
        else:
            for symbol in held:
                if symbol is not _NULL:
                    symbol.escape()
            merged.append(_made("merge", held))
    return merged


def _nested_stores(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and inner.co_freevars:
            names = [op.arg for op in read(inner)[0] if op.name in _NESTED_STORES]
            for name in (*names, *_nested_stores(inner)):
                if name in inner.co_freevars:
                    yield from (name, name)  # never the only assignment


def _constant(value: object) -> object:
    if isinstance(value, frozenset):
        return ["frozenset", *sorted(map(_constant, value), key=repr)]
    if isinstance(value, slice):
        return ["slice", _constant((value.start, value.stop, value.step))]
    return tuple(map(_constant, value)) if isinstance(value, tuple) else value
