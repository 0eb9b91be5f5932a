"""What of a function's code and captured values is in its key."""

from .laws import suite

observed, test_case = suite(r'''
=== same: comments, blank lines and line breaks
<<|# about f

>>def f(n):
    a = n; b = a<<; |
    >>c = b
    return divmod(a,<< |
        >>b), c
=== same: a docstring and hints on a helper that is only called
def half(n<<|: int>>)<<| -> float>>:
    <<pass|"""Halve it.""">>
    return n / 2
def f(n):
    return half(n)
=== same: a docstring and hints on a nested function that is only called
def f(n):
    def scale(a<<|: dict[str, abs(1)]>>, b=2, *, c<<|: int>>=1)<<| -> int>>:
        <<pass|"""Scale it.""">>
        return a * b * c * n
    return scale(n)
=== differ: the hints of a nested function that is passed on
import typing
def f(n):
    def tool(a: <<int|str>>): ...
    return typing.get_type_hints(tool)
=== same: a function's own name, and its first parameter's
def <<old|new>>(<<row|example>>):
    return <<old|new>>(<<row|example>> - 1) if <<row|example>> else "done"
f = <<old|new>>
=== same: locals that a closure holds, renamed into another order
def f(n):
    <<a|z>>, m = n + 1, n + 2
    def <<inner|other>>(k):
        return <<a|z>> - m + k
    return [<<inner|other>>(<<i|j>>) for <<i|j>> in range(2)]
=== same: a module bound by an import or by an assignment
<<import math|math = __import__("math")>>
def f(n):
    return math.sqrt(n) if n else math.floor(n)
=== same: a class defined inside the function, moved down the file
<<|

>>def f(n):
    class Box:
        size = n
    return Box.size
=== same: a logger named after the module
import logging
<<|__name__ = "__mp_main__">>
def f(n):
    logging.getLogger(__name__).debug("got %s", n)
    return n
=== same: code that has run often enough to be specialised
def f(n):
    return sum(i * i for i in range(n))
<<|for _ in range(3000): f(2)>>
=== same: an unused global and an unused function of a module
import tools
RUN = <<1|2>>
def f(n):
    return tools.used(n)
--- tools.py
def used(n):
    return -n
def spare():
    return <<1|2>>
=== same: sets, whatever the hash seed
from typing import NamedTuple
class Pair(NamedTuple):
    left: str
    right: str = "r"
KNOWN = {"ant", "bee", 1.5, b"x", ("cat", None), Pair("dog"), Pair("eel"), frozenset({"fox", "gnu"})}
def f(n):
    return n in KNOWN or str(n) in {"hen", "ibis", "jay"}
=== same: a cycle that is entered through a set
class Town:
    def __init__(self, name):
        self.name, self.roads = name, set()
    def __hash__(self):
        return hash(getattr(self, "name", ""))
towns = [Town(name) for name in "abcdefg"]
for one, two in zip(towns, towns[1:] + towns[:1]):
    one.roads |= {two, towns[3]}
ALL = set(towns)
def f(n):
    return len(ALL)
=== same: a shared list or two equal ones
part = [1, "two"]
BOTH = [part, <<part|list(part)>>]
def f(n):
    return list(BOTH)
=== same, stays: a chain far deeper than the recursion limit
CHAIN = ()
for i in range(30_000):
    CHAIN = {"rest": CHAIN}
def f(n):
    return len(CHAIN)
=== same: mutual recursion
def even(n):
    return n == 0 or odd(n - 1)
def odd(n):
    return n != 0 and even(n - 1)
f = even
=== same, stays: a cache that has been filled
from functools import cache
@cache
def square(n):
    return n * n
def f(n):
    return square(n)
<<|f(7)>>
=== same, stays: locks, pools and loggers
import logging, threading
from concurrent.futures import ThreadPoolExecutor
guard, gate, pool, log = threading.RLock(), threading.Semaphore(<<1|2>>), ThreadPoolExecutor(1), logging.getLogger("k")
def f(n):
    with guard, gate:
        log.info("working")
        return pool.submit(abs, n).result()
<<|log.setLevel("ERROR"); f(1)>>
=== same: enums, flags, abstract classes, protocols and dataclasses, after use
import abc, copy, dataclasses, enum, typing
T = typing.TypeVar("T")
class Colour(enum.StrEnum):
    RED = enum.auto()
    def loud(self):
        return self.upper()
class Access(enum.IntFlag):
    READ, WRITE = 1, 2
class Sized(typing.Protocol):
    def size(self) -> int: ...
class Shape(abc.ABC, typing.Generic[T]):
    @abc.abstractmethod
    def area(self): ...
@dataclasses.dataclass(order=True, slots=True)
class Square(Shape[int]):
    side: int
    tags: list[str] = dataclasses.field(default_factory=list)
    mark: object = object()
    link: typing.Optional["Square"] = None
    def area(self):
        return self.side ** 2
class Row(typing.TypedDict):
    text: str
UNIT = Square(1)
def f(n):
    both = Access.READ | Access.WRITE
    return Square(n).area(), Colour("red").loud(), int(both), isinstance(UNIT, Shape), len([Sized, Row, Square])
<<|f(1); copy.copy(UNIT); ~Access.READ>>
=== same, stays: the process's own random state
import random
from random import choice
def f(n):
    return choice([n]), random.choice([n]), random.Random(n).random()
<<|random.random()>>
=== same: a module that the function imports, before and after it has
def f(n):
    import pkg.deep as deep
    from pkg import other
    return deep.K + other.K + n
<<|f(0)>>
--- pkg/__init__.py
--- pkg/deep.py
K = 1
UNUSED = <<1|2>>
--- pkg/other.py
K = 2
=== differ: a constant
def f(n):
    return n * <<10|100>>
=== differ: equal numbers of different types
UNIT = <<1|True>>
def f(n):
    return UNIT
=== differ: the sign of zero in a constant
def f(n):
    return (<<0.0|-0.0>>, n)
=== differ: a comparison
def f(n):
    return n <<<|<=>> 3
=== differ: two globals swapped
A, B = 1, 2
def f(n):
    return <<A - B|B - A>>
=== differ: two builtins swapped
def f(n):
    return <<min(1, max(2, 3))|max(1, min(2, 3))>>
=== differ: a builtin shadowed
<<|def abs(n): return 0>>
def f(n):
    return abs(n)
=== differ: two locals swapped
def f(n):
    a, b = n, 1
    return (lambda: <<a - b|b - a>>)()
=== differ: a statement moved into a try
def f(n):
    out = []
    <<out.append(1 // (n - 3))
    try:|try:
        out.append(1 // (n - 3))>>
        out.append(2)
    except ZeroDivisionError:
        return "handled"
def probe():
    try:
        return f(3)
    except ZeroDivisionError:
        return "raised"
=== differ: a statement moved out of a loop
def f(n):
    total = 0
    for i in range(n):
        total += 1
    <<    |>>total *= 2
    return total
=== differ: the name of a keyword
def f(n):
    return dict(<<a|b>>=n)
=== differ: parameters renamed under a call by keyword
def ratio(<<top, bottom|bottom, top>>):
    return <<top / bottom|bottom / top>>
def f(n):
    return ratio(**{"top": n, "bottom": 2})
=== differ: a nested function's parameters renamed under a call by keyword
def f(n):
    ratio = lambda <<a, b: a / b|b, a: b / a>>
    return ratio(a=n, b=2)
=== differ: where one string ends and the next begins
PARTS = <<("x", "yz")|("xy", "z")>>
def f(n):
    return "-".join(PARTS)
=== differ: the order of a dict
RANKS = <<{"a": 1, "b": 2}|{"b": 2, "a": 1}>>
def f(n):
    return list(RANKS)
=== differ: one entry of a large table
TABLE = [(str(i), i) for i in range(5000)]
TABLE[4321] = ("4321", <<0|1>>)
def f(n):
    return sum(count for _, count in TABLE)
=== differ: a closure, a default and a partial's arguments together
from functools import partial
def make(a):
    def inner(b, n, c=3, *, d):
        return a, b, c, d
    return inner
f = partial(make(1), <<2|5>>, d=4)
=== differ: a default
def f(n, *, step=<<1|2>>):
    return n + step
=== differ: a value in a closure
f = (lambda k: lambda n: n % k)(<<2|3>>)
=== differ: which sentinel is the default
ABSENT, OTHER = object(), object()
def f(n, given=<<ABSENT|OTHER>>):
    return given is ABSENT, OTHER is None
=== differ: a global named only in a generator inside a class inside the function
STEP = <<1|2>>
def f(n):
    class Local:
        values = list(i * STEP for i in range(3))
    return Local.values
=== differ: a constant three modules away, by relative imports
from shop.api import f
--- shop/__init__.py
--- shop/api.py
def f(n):
    from .inner import rules
    return rules.apply(n)
--- shop/inner/__init__.py
--- shop/inner/rules.py
def apply(n):
    from ..rates import VAT
    return n * VAT
--- shop/rates.py
VAT = <<20|21>>
=== differ: a module's value set at run time
import settings
from settings import scaled as f
settings.SCALE = <<2|3>>
--- settings.py
SCALE = 1
def scaled(n):
    return n * SCALE
=== differ: a module in a namespace package, imported in the function
def f(n):
    from space import rules
    return rules.K
--- space/rules.py
K = <<1|2>>
=== differ: a module imported by name
import importlib
NAME = "plugin"
def f(n):
    return importlib.import_module(NAME).run(n)
--- plugin.py
def run(n):
    return n + <<1|2>>
=== refused: a module imported by a computed name
import importlib
def f(n):
    return importlib.import_module(f"plugin{n}").run(n)
=== differ: the code of a decorator
import functools
def shifted(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) + <<1|2>>
    return wrapper
@shifted
def f(n):
    return n
=== differ: a function under a library's decorator
from tools import opened
def f(n):
    with opened(n) as value:
        return value
--- tools.py
from contextlib import contextmanager
@contextmanager
def opened(n):
    yield n + <<1|2>>
=== differ: a method under lru_cache
from steps import Step
f = Step().run
--- steps.py
import functools
class Step:
    k = <<1|2>>
    @functools.lru_cache
    def slow(self, n):
        return n + self.k
    def run(self, n):
        return self.slow(n)
=== differ: a branch of singledispatch
from kinds import show as f
--- kinds.py
from functools import singledispatch
@singledispatch
def show(value):
    return "other"
show.register(int, lambda value: <<"int"|"number">>)
=== differ, stays: a branch of singledispatchmethod
from kinds import Printer
f = Printer().show
--- kinds.py
from functools import singledispatchmethod
class Printer:
    @singledispatchmethod
    def show(self, value):
        return "other"
    @show.register(int)
    def number(self, value):
        return <<"int"|"number">>
=== differ: an async function's helper
import asyncio
async def fetch(n):
    await asyncio.sleep(0)
    return n + <<1|2>>
async def f(n):
    return [await fetch(i) for i in range(n)]
probe = lambda: asyncio.run(f(3))
=== differ: a function's attribute
def helper():
    return helper.limit
helper.limit = <<1|2>>
def f(n):
    return helper()
=== differ: the docstring of a function that is passed on
import inspect
def lookup(city):
    "Find the <<weather|time>>."
TOOLS = [lookup]
def f(n):
    return [inspect.getdoc(tool) for tool in TOOLS]
=== differ: the hints of a function that is passed on
import inspect
def lookup(city: <<str|int>>): ...
def f(n):
    return str(inspect.signature(lookup))
=== differ: the docstring of a nested function that is passed on
def f(n):
    def tool():
        "<<Add|Subtract>>."
    return getattr(tool, "__doc__")
=== differ: the docstring of an instance's class
class Prompt:
    "Be <<brief|kind>>."
def f(n):
    return Prompt().__doc__
=== same: the docstrings of a class that is only called
class Step:
    "<<One|Two>>."
    def run(self, n):
        "<<One|Two>>."
        return n
def f(n):
    return Step().run(n)
=== differ: an enum's order
import enum
Level = enum.Enum("Level", <<[("LOW", 1), ("HIGH", 2)]|[("HIGH", 2), ("LOW", 1)]>>)
def f(n):
    return [level.name for level in Level]
=== differ: a dataclass's default
import dataclasses
@dataclasses.dataclass
class Options:
    sizes: list = dataclasses.field(default_factory=lambda: [<<1|2>>])
def f(n):
    return Options().sizes
=== differ: a class that a library made
import dataclasses
Options = dataclasses.make_dataclass("Options", [("size", int, <<1|2>>)])
def f(n):
    return Options().size
=== differ: a regular expression's flags
import re
WORD = re.compile("^b", <<0|re.M>>)
def f(n):
    return WORD.findall("a\nb")
=== differ: a seeded generator that has advanced
import random
dice = random.Random(0)
<<|dice.random()>>
def f(n):
    return dice.random()
=== differ: an iterator's position
letters = iter("abc")
<<|next(letters)>>
def f(n):
    return next(letters)
=== differ: values of the standard library
import collections, datetime, decimal, fractions, json, operator, string, uuid
HELD = [
    collections.deque([1]), collections.defaultdict(list), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC),
    decimal.Decimal("1.<<0|00>>"), fractions.Fraction(1, 3), operator.itemgetter(1), string.Template("$a"), range(3),
    json.JSONEncoder(),
    uuid.UUID(int=1), str.lower, "-".join, dict.fromkeys, slice(1), ..., NotImplemented, int | None, KeyError("k"),
]
def f(n):
    return str(HELD[:4])
=== differ, stays: a JSON decoder's hook
import json
decoder = json.JSONDecoder(parse_int=<<int|float>>)
def f(n):
    return decoder.decode("1")
=== refused: a generator
numbers = (i for i in range(5))
def f(n):
    return next(numbers)
=== refused: a database connection inside an object
import sqlite3, types
context = types.SimpleNamespace(db=sqlite3.connect(":memory:"))
def f(n):
    return context.db.execute("select 1").fetchall()
=== refused: a socket
import socket
channel = socket.socket()
def f(n):
    return channel.recv(n)
''')
