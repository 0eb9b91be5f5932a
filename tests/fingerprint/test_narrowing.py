"""Each rule that leaves something out of a key, and the ways in which code can reach around it."""

from .laws import suite

observed, test_case = suite(r"""
=== same: an attribute that is not read, two levels down and through a local
from types import SimpleNamespace as Bag
config = Bag(model=Bag(width=4, seed=<<1|2>>), folder=<<"a"|"b">>)
def f(n):
    model = config.model
    return max(model.width if n else 0, config.model.width)
=== same: an attribute of self that no method on the path reads
class Trainer:
    def __init__(self):
        self.width, self.epoch = 4, <<0|9>>
    @property
    def double(self):
        return self.width * 2
    def pad(self, n):
        return [self.double for _ in range(n)]
    def __call__(self, n):
        return self.pad(n)
    def report(self):
        return <<1|2>>
f = Trainer()
=== same, stays: something with no key in an attribute that is not read
import types
context = types.SimpleNamespace(rows=(i for i in ()), width=2)
def f(n):
    return context.width
=== same: an entry of a dict that is not read
CONFIG = {"width": 4, "out": <<"a"|"b">>}
def f(n):
    return CONFIG["width"], CONFIG.get("depth", 1), "seed" in CONFIG
=== differ: an entry that appears
CONFIG = {<<|"depth": 2>>}
def f(n):
    return CONFIG.get("depth", 1)
=== differ: an entry read by a computed key as well
CONFIG = {"width": 4, 3: <<1|2>>}
def f(n):
    return CONFIG["width"], CONFIG[n]
=== differ: an attribute of an object chosen by a condition
from types import SimpleNamespace as Bag
one, two = Bag(k=<<1|2>>), Bag(k=0)
def f(n):
    return (one if n else two).k, (None or one).k
=== differ: an attribute read through a local that is assigned twice
from types import SimpleNamespace as Bag
one, two = Bag(k=0), Bag(k=<<1|2>>)
def f(n):
    chosen = one
    if n:
        chosen = two
    return chosen.k
=== differ: an attribute read through a local before its assignment in a loop
from types import SimpleNamespace as Bag
one = Bag(k=<<1|2>>)
def f(n):
    for i in range(n):
        if i:
            return last.k
        last = one
=== differ: an attribute read through a local that a nested function assigns
from types import SimpleNamespace as Bag
one, two = Bag(k=0), Bag(k=<<1|2>>)
def f(n):
    chosen = one
    def switch():
        nonlocal chosen
        chosen = two
    switch()
    return chosen.k
=== differ: an attribute read by a format string
from types import SimpleNamespace as Bag
config = Bag(a=1, b=<<1|2>>)
def f(n):
    return config.a, "{0.b}".format(config)
=== differ: an attribute read by a pattern
from types import SimpleNamespace as Bag
config = Bag(a=1, b=<<1|2>>)
def f(n):
    match config:
        case Bag(b=found):
            return config.a, found
=== differ: an attribute read through __dict__
from types import SimpleNamespace as Bag
config = Bag(a=1, b=<<1|2>>)
def f(n):
    return config.a, config.__dict__["b"]
=== differ: an attribute of self read through locals()
class Step:
    def run(self, n):
        return "{self.k}".format(**locals())
step = Step()
step.k = <<1|2>>
f = step.run
=== differ: an attribute of a local's value read through locals()
from types import SimpleNamespace as Bag
config = Bag(k=<<1|2>>)
def f(n):
    mine = config
    return "{mine.k}".format_map(locals())
=== differ: a local's name, seen through locals()
def f(n):
    <<a|b>> = n
    return sorted(locals())
=== differ, stays: a global read by eval
RATE = <<1|2>>
def f(n):
    return eval("RATE * n")
=== differ: a global read through globals()
from rules import f
--- rules.py
RATE_3 = <<1|2>>
def f(n):
    return globals()[f"RATE_{n}"]
=== differ: a global read from the caller's frame
from rules import f
--- rules.py
import sys
RATE = <<1|2>>
def f(n):
    return sys._getframe().f_globals["RATE"]
=== differ: a global read from the caller's frame by a helper in another module
from rules import f
--- rules.py
from magic import caller
RATE = <<1|2>>
def f(n):
    return caller("RATE")
--- magic.py
import sys
def caller(name):
    return sys._getframe(1).f_globals[name]
=== differ: a function found through sys.modules
from rules import f
--- rules.py
import sys
def step3():
    return <<1|2>>
def f(n):
    return getattr(sys.modules[__name__], f"step{n}")()
=== differ: a function found by getattr on a module
import rules
def f(n):
    return getattr(rules, f"step{n}")()
--- rules.py
def step3():
    return <<1|2>>
=== differ: a module's __getattr__
import rules
def f(n):
    return rules.anything
--- rules.py
def __getattr__(name):
    if name == "anything":
        return <<1|2>>
    raise AttributeError(name)
=== differ: __getattr__
class Config:
    def __getattr__(self, name):
        if name != "width":
            raise AttributeError(name)
        return self.values[name]
config = Config()
config.values = {"width": <<1|2>>}
def f(n):
    return config.width
=== differ: __getattribute__
class Doubling:
    k = 1
    def __getattribute__(self, name):
        return <<2|3>> if name == "k" else object.__getattribute__(self, name)
config = Doubling()
def f(n):
    return config.k
=== differ: a descriptor
class Scaled:
    def __get__(self, obj, cls):
        return obj.raw * 2 if obj else self
class Config:
    k = Scaled()
config = Config()
config.raw = <<1|2>>
def f(n):
    return config.k
=== differ: a setter that runs on assignment
class Config:
    def __setattr__(self, name, value):
        object.__setattr__(self, "k", value * <<1|2>>)
config = Config()
def f(n):
    config.other = n
    return config.k
=== differ: an attribute that only the base's method reads, through super()
class Base:
    def run(self, n):
        return self.hidden
class Step(Base):
    def run(self, n):
        return super().run(n)
step = Step()
step.hidden = <<1|2>>
f = step.run
=== differ: an override that a base's method calls
class Base:
    def run(self, n):
        return self.part()
    def part(self):
        return 0
class Step(Base):
    def part(self):
        return <<1|2>>
f = Step().run
=== differ: a method replaced on the instance
class Step:
    def part(self):
        return 0
    def run(self, n):
        return self.part()
step = Step()
<<|step.part = lambda: 1>>
f = step.run
=== differ: a class attribute through a classmethod, a staticmethod and slots
class Step:
    __slots__ = ("k",)
    RATE = <<1|2>>
    @classmethod
    def rate(cls):
        return cls.same(cls.RATE)
    @staticmethod
    def same(n):
        return n
step = Step()
step.k = 1
def f(n):
    return step.k * step.rate()
=== differ: a metaclass
class Meta(type):
    def __call__(cls):
        return <<1|2>>
class Thing(metaclass=Meta): ...
def f(n):
    return Thing()
=== differ: a metaclass's property
class Meta(type):
    @property
    def size(cls):
        return cls.RAW
class Thing(metaclass=Meta):
    RAW = <<1|2>>
def f(n):
    return Thing.size
=== differ: a class that is only in a registry
from plugins import Plugin
def f(n):
    return [plugin().run() for plugin in Plugin.registry]
--- plugins.py
class Plugin:
    registry = []
    def __init_subclass__(cls):
        Plugin.registry.append(cls)
class First(Plugin):
    def run(self):
        return <<1|2>>
=== differ: a class that is only among __subclasses__()
from plugins import Plugin
def f(n):
    return [plugin.RANK for plugin in Plugin.__subclasses__()]
--- plugins.py
class Plugin: ...
class First(Plugin):
    RANK = <<1|2>>
=== differ: a cached property that outlived its inputs
from steps import Step
step = Step()
<<|step.k = 5; step.table; step.k = 1>>
def f(n):
    return step.table
--- steps.py
import functools
class Step:
    k = 1
    @functools.cached_property
    def table(self):
        return [self.k]
=== differ: an attribute that a reducer drops and the function reads
class Model:
    def __oncemap_key__(self):
        return "v1"
model = Model()
model.threshold = <<1|2>>
def f(n):
    return model.threshold
=== differ: an attribute that a reducer drops and a helper reads
import oncemap
class Model: ...
oncemap.register_reducer(Model, lambda model: "v1")
model = Model()
model.threshold = <<1|2>>
def limit(of):
    return of.threshold
def f(n):
    return limit(model)
=== same: an attribute that a reducer drops and only the class's own methods read
class Model:
    def __oncemap_key__(self):
        return "v1"
    def __call__(self, n):
        return n + self.requests * 0
f = Model()
f.requests = <<1|2>>
=== differ: the code of a class that has a reducer
class Model:
    def __oncemap_key__(self):
        return "v1"
    def __call__(self, n):
        return <<1|2>>
f = Model()
=== differ, stays: an attribute that __getstate__ drops and a method reads
class Model:
    def __getstate__(self):
        return {}
    def run(self):
        return self.k
MODELS = [Model()]
MODELS[0].k = <<1|2>>
def f(n):
    return [model.run() for model in MODELS]
=== differ, stays: a logger's level, when the function asks for it
import logging
log = logging.getLogger("levels")
log.setLevel(<<10|30>>)
def f(n):
    return log.isEnabledFor(20)
=== same: lists, sets, counters and numbers that are only written
import collections, types
log, kinds, tally, groups = [], set(), collections.Counter(), collections.defaultdict(list)
stats, box, latest, total, state = {"calls": 0}, [0], {}, 0.0, types.SimpleNamespace(calls=0, k=1)
def f(n):
    global total, last
    log.append(n if n else [i for i in range(n)])
    kinds.add(n)
    tally[n] += 1
    groups[n].append(n)
    stats["calls"] += 1
    box[0] += 1
    latest[n] = last = n
    total = total + n
    state.calls += 1
    return state.k
<<|f(1); f(2)>>
=== same: a counter in a closure, on self and on the class
class Step:
    made = 0
    def __init__(self):
        self.calls, self.seen = 0, []
    def __call__(self, n):
        Step.made += 1
        self.calls += 1
        self.seen.append(n)
        return n
def counted(step):
    calls = 0
    def wrapper(n):
        nonlocal calls
        calls += 1
        return step(n)
    return wrapper
f = counted(Step())
<<|f(1)>>
=== same: a list that is passed by name and only written
calls = [<<|1>>]
OPTIONS = {"options": {"fn_kwargs": {"log": calls}}}
def f(n, log=None):
    log.append(n)
probe = lambda: f(3, calls)
=== differ: a written list that is read through an alias
log = [<<|0>>]
view = {"of": log}
def f(n):
    log.append(n)
    return len(view["of"])
=== differ: whether a written list and a read one are the same object
log = []
view = <<log|[]>>
def f(n):
    log.append(n)
    return len(view)
=== differ: whether an object that is assigned to and one that is read are the same
from types import SimpleNamespace as Bag
written = Bag(k=0)
read = <<written|Bag(k=0)>>
def f(n):
    written.k = n
    return read.k
=== differ: a written list that a helper reads
log = [<<|0>>]
def size():
    return len(log)
def f(n):
    log.append(n)
    return size()
=== differ: a counter read in the same expression
count = <<0|5>>
def f(n):
    global count
    return (count := count + 1)
=== differ: a counter read through a local
count = <<0|5>>
def f(n):
    global count
    before = count
    count = before + 1
    return before
=== differ: which of two globals is assigned
A = B = 0
def read():
    return A
def f(n):
    global A, B
    <<A|B>> = n
    return read()
=== differ: a number in a sum that is only tried
DIVISOR = <<0|1>>
def f(n):
    try:
        n / DIVISOR
    except ZeroDivisionError:
        return "undefined"
=== same: a list that is given an awaited value
import asyncio
log = [<<|0>>]
async def f(n):
    log.append(await asyncio.sleep(0, n))
probe = lambda: asyncio.run(f(3))
=== differ: a path that is given by name and only written
OPTIONS = {"options": {"arguments": {"path": <<"a.txt"|"b.txt">>}}}
def f(path):
    open(path, "w").close()
probe = lambda: OPTIONS
=== differ: a set that is written and tested
seen = {<<1|3>>}
def f(n):
    new = n not in seen
    seen.add(n)
    return new
=== differ: a tally whose missing key is noticed
tally = {<<1|3>>: 0}
def f(n):
    try:
        tally[n] += 1
    except KeyError:
        return "new"
=== differ: an append of the user's own
class Log(list):
    def append(self, n):
        return len(self)
log = Log([<<|1>>])
def f(n):
    return log.append(n)
=== same: an environment variable that is not read
import os
from os import environ, getenv
os.environ.update(WIDTH="2", JOB="<<a|b>>")
NAME = "WIDTH"
def f(n):
    return os.environ.get(NAME), getenv("WIDTH"), "DEPTH" in os.environ
=== differ: an environment variable, through an import in the function
import os
os.environ["WIDTH"] = "<<1|2>>"
def f(n):
    from os import environ
    return environ["WIDTH"]
=== differ: an environment variable that is empty or unset
import os
<<|os.environ["WIDTH"] = "">>
def f(n):
    return os.getenv("WIDTH")
=== differ: an environment variable with a computed name
import os
os.environ["WIDTH_3"] = "<<1|2>>"
def f(n):
    return os.getenv(f"WIDTH_{n}")
=== same: a worker's thread count, when a name is computed
import os
os.environ["OMP_NUM_THREADS"] = "<<1|2>>"
def f(n):
    return os.getenv(f"WIDTH_{n}")
=== differ: an environment variable read by a helper with a default
import os
os.environ["WIDTH"] = "<<1|2>>"
def setting(name="OTHER"):
    return os.environ[name]
def f(n):
    return setting("WIDTH")
=== differ: a file named by a constant, given to a library
import linecache
def f(n):
    return linecache.getline("words.txt", 1)
--- words.txt
<<one|two>>
=== differ: a file named by a captured string, through a helper
WORDS = "words"
def load(path):
    with open(path) as file:
        return file.read()
def f(n):
    return load(WORDS)
--- words
<<one|two>>
=== differ: a file below a captured folder
from pathlib import Path
DATA, NAME = Path("data"), "words"
def f(n):
    return (DATA / f"{NAME}.txt").read_text()
--- data/words.txt
<<one|two>>
=== same: a file beside the script, when the project has moved
import os
from pathlib import Path
WORDS = Path(__file__).parent / "data" / "words.txt"
def f(n):
    return WORDS.read_text(), open(os.path.join(os.path.dirname(__file__), "data", "words.txt")).read()
--- data/words.txt
one
--- data/other.txt
<<one|two>>
=== differ: a file named by an attribute of self
class Step:
    def __call__(self, n):
        return open(self.path).read()
f = Step()
f.path = "words.txt"
--- words.txt
<<one|two>>
=== differ: a file named by an attribute of an object that is passed on
import types
config = types.SimpleNamespace(path="words.txt")
def load(options):
    return open(options.path).read()
def f(n):
    return load(config)
--- words.txt
<<one|two>>
=== differ: a file among captured paths
from pathlib import Path
FILES = [Path("words.txt")]
def f(n):
    return [path.read_text() for path in FILES]
--- words.txt
<<one|two>>
=== differ: a file among captured names
FILES = ["words.txt"]
def f(n):
    return [open(name).read() for name in FILES]
--- words.txt
<<one|two>>
=== differ: a folder that is listed
from pathlib import Path
DATA = Path("data")
def f(n):
    return sorted(path.name for path in DATA.glob("*"))
--- data/<<a|b>>.txt
=== differ: a file that is tested for
import os
def f(n):
    return os.path.exists("flag")
--- <<flag|other>>
=== differ, stays: an open file's content
words = open("words.txt")
def f(n):
    return words.read()
--- words.txt
<<one|two>>
=== same, stays: files that are only written
import os
from pathlib import Path
LOG, NAME, handle = Path("logs/a.log").absolute(), "b.log", open("c.log", "a+")
def note(path):
    with open(path, mode="a") as file:
        file.write("x")
def f(n):
    LOG.parent.mkdir(exist_ok=True)
    with LOG.open("a") as one, open("d.log", "ab") as two:
        print(n, file=one)
    note(NAME)
    os.close(os.open(NAME, os.O_WRONLY | os.O_APPEND))
    handle.write("x")
    handle.flush()
    return n
<<|f(1)>>
=== differ: a file that is written and read
from pathlib import Path
LOG = Path("seen.txt")
def f(n):
    with open(LOG, "a+") as file:
        file.seek(0)
        return file.read()
--- seen.txt
<<one|two>>
""")
