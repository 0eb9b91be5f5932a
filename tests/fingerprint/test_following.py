"""Values that are followed into helpers, and spellings that leave a key as it is. Each rule has its ways around."""

from .laws import suite

BAG = "from types import SimpleNamespace as Bag"

observed, test_case = suite(
    r"""
=== same: a config that helpers read, by position, by name, and two deep
BAG
config = Bag(data=Bag(width=4, note=<<1|2>>), depth=2, rate=<<1|2>>)
def inner(n, *, section):
    return n * section.width
def outer(n, options=None):
    if options is None:
        return n
    return inner(n, section=options.data) + options.depth
f = lambda n: outer(n, config) + outer(n, options=config)
=== same: a dict that a method, a partial and a callable object read
import functools
CONFIG = {"a": 1, "b": 2, "c": 3, "run": <<"monday"|"tuesday">>}
class Tools:
    def first(self, config):
        return config["a"]
    def __call__(self, config):
        return config.get("b")
tools = Tools()
third = functools.partial(lambda name, config: config[name], "c")
def f(n):
    return tools.first(CONFIG), tools(CONFIG), third(CONFIG)
=== same: a helper that is itself handed on
BAG
config = Bag(a=1, b=<<1|2>>)
def apply(function, options):
    return function(options)
def read(options):
    return options.a
f = lambda n: apply(read, config)
=== same: a list that a helper only adds to
calls = <<[]|[1]>>
def note(log, n):
    log.append(n)
def f(n):
    note(calls, n)
    return n
=== differ: what the second of two helpers reads
BAG
config = Bag(data=Bag(a=1, b=<<1|2>>))
one, two = (lambda it: it.data.a), (lambda it: it.data.b)
f = lambda n: (one(config), two(config))
=== differ: a config that a helper returns
BAG
config = Bag(a=1, b=<<1|2>>)
def checked(options):
    assert options.a
    return options
f = lambda n: checked(config).b
=== differ: a config that a helper takes among its other arguments
BAG
config = Bag(a=1, b=<<1|2>>)
def read(first, *rest, **named):
    return first.a, [it.b for it in (*rest, *named.values())]
f = lambda n: (read(config, config), read(config, other=config))
=== differ: a config that is spread
BAG
config = Bag(a=1, b=<<1|2>>)
def read(one, two):
    return two.b
f = lambda n: read(*[0], two=config)
=== differ: a config that a helper keeps for later
BAG
config, kept = Bag(a=1, b=<<1|2>>), Bag()
def keep(options):
    kept.options = options
def f(n):
    keep(config)
    found = kept.options.b
    del kept.options
    return found
=== differ: a helper under a decorator that reads more
import functools
BAG
config = Bag(a=1, b=<<1|2>>)
def tagged(function):
    @functools.wraps(function)
    def wrapper(options):
        return function(options), options.b
    return wrapper
@tagged
def read(options):
    return options.a
f = lambda n: read(config)
=== differ: a helper that other code replaces
BAG
config = Bag(a=1, b=<<1|2>>)
def read(options):
    return options.a
def switch():
    global read
    read = lambda options: options.b
def f(n):
    switch()
    return read(config)
=== differ: a helper in a table that other code changes
BAG
config = Bag(a=1, b=<<1|2>>)
STEPS = {"read": lambda options: options.a}
def switch():
    STEPS.update(read=lambda options: options.b)
def f(n):
    switch()
    return STEPS["read"](config)
=== differ: a helper that is only a default
BAG
config = Bag(a=1, b=<<1|2>>)
def apply(options, read=lambda it: it.a):
    return read(options)
f = lambda n: apply(config, (lambda it: it.b) if n else None)
=== differ: a helper that the argument chooses
BAG
config = Bag(a=1, b=<<1|2>>)
READERS = [lambda it: it.a, lambda it: it.b]
f = lambda n: READERS[n % 2](config)
=== differ: the method of a subclass
BAG
config = Bag(a=1, b=<<1|2>>)
class Base:
    def run(self, n):
        return self.read(config)
    def read(self, options):
        return options.a
class Child(Base):
    def read(self, options):
        return options.b
f = Child().run
=== differ: the end of a ring that a helper goes round
BAG
ring = Bag(value=0, next=Bag(value=0, next=Bag(value=<<1|2>>)))
ring.next.next.next = ring
def last(node, n):
    return last(node.next, n - 1) if n > 1 else node.value
f = lambda n: last(ring, n)
=== differ: a helper's parameter that is assigned again
BAG
config = Bag(a=1, inner=Bag(a=<<1|2>>))
def read(options):
    options = options.inner
    return options.a
f = lambda n: read(config)
=== differ: a helper that formats its locals
BAG
config = Bag(a=1, b=<<1|2>>)
def read(options):
    return "{options.b}".format(**locals())
f = lambda n: read(config)
=== differ, stays: a helper whose frame is looked into
import sys
BAG
config = Bag(a=1, b=<<1|2>>)
def peek():
    return sys._getframe(1).f_locals["options"].b
def read(options):
    return peek()
f = lambda n: read(config)
=== differ: a list that one helper adds to and another reads
seen = <<[]|[1]>>
def note(log):
    log.append(0)
def count(log):
    return len(log)
f = lambda n: (note(seen), count(seen))
=== differ: a value that is None or is not
BAG
config = <<None|Bag()>>
def read(options):
    return 1 if options is None else 2
f = lambda n: read(config)
=== differ: a file that a helper opens by a config's attribute
import os
BAG
config = Bag(folder=".", other=1)
def read(options, name):
    with open(os.path.join(options.folder, name)) as file:
        return file.read()
f = lambda n: read(config, "words.txt")
--- words.txt
<<one|two>>

=== same: an attribute that no method above super() reads
class Base:
    @property
    def double(self):
        return 2 * self.width
    def run(self, n):
        return n * self.width
    def unused(self):
        return <<1|2>>
class Middle(Base):
    def run(self, n):
        return super(Middle, self).run(n)
class Child(Middle):
    def run(self, n):
        return super().run(n) + super().double
step = Child()
step.width, step.rate = 2, <<1|2>>
f = step.run
=== differ: the mixin that super() reaches
class Base:
    def run(self, n):
        return n
class Mixin(Base):
    def run(self, n):
        return self.k
class Left(Base):
    def run(self, n):
        return super().run(n)
class Child(Left, Mixin):
    pass
step = Child()
step.k = <<1|2>>
f = step.run
=== differ: the code that super() reaches in a class method
class Base:
    @classmethod
    def run(cls, n):
        return n + <<1|2>>
class Child(Base):
    @classmethod
    def run(cls, n):
        return super().run(n)
f = Child.run
=== differ: what a builtin base holds
class Table(dict):
    def run(self, n):
        return super().get(n)
f = Table({3: <<1|2>>}).run
=== differ: super() that is handed on
class Base:
    def run(self, n):
        return self.k
class Child(Base):
    def run(self, n):
        return getattr(super(), "r" + "un"[:n])(n)
step = Child()
step.k = <<1|2>>
f = step.run

=== same: an attribute that getattr and hasattr do not name
BAG
config, NAME = Bag(a=1, b=2, rate=<<1|2>>), "b"
def option(options, name):
    return getattr(options, name, None)
def f(n):
    return getattr(config, "a"), getattr(config, NAME), hasattr(config, "c"), option(config, "d")
=== differ: an attribute that appears for getattr
BAG
config = Bag(<<|a=1>>)
f = lambda n: getattr(config, "a", 0)
=== differ: an attribute that appears for hasattr
BAG
config = Bag(<<|a=None>>)
f = lambda n: hasattr(config, "a")
=== differ: an object that is getattr's default
BAG
config = Bag(b=<<1|2>>)
f = lambda n: getattr(config, "inner", config).b
=== differ: an attribute that __getattr__ makes
class Config:
    def __getattr__(self, name):
        if name != "a":
            raise AttributeError(name)
        return self.b
config = Config()
config.b = <<1|2>>
f = lambda n: getattr(config, "a", 0)
=== differ: getattr by a name that other code assigns
BAG
config, name = Bag(a=1, b=<<1|2>>), "a"
def switch():
    global name
    name = "b"
f = lambda n: (switch(), getattr(config, name))

=== same: an entry that no captured key names
BAG
PROMPTS, SIZES = {"a": "one", "b": "two", "c": <<"x"|"y">>}, [1, 2, <<3|4>>]
task, args, place = "a", Bag(task="b"), 1
def pick(table, key):
    return table[key]
f = lambda n: (PROMPTS[task], PROMPTS.get(args.task), pick(PROMPTS, task), SIZES[place])
=== differ: the entry that a captured key names
PROMPTS, task = {"a": <<1|2>>, "b": 0}, "a"
f = lambda n: PROMPTS[task]
=== differ: an entry by a key that a helper assigns
PROMPTS, task = {"a": 0, "b": <<1|2>>}, "a"
def pick(table, key):
    return table[key]
def switch():
    global task
    task = "b"
f = lambda n: (switch(), pick(PROMPTS, task))
=== differ: an entry by a key in an object that a library changes
import argparse
PROMPTS, args = {"a": 0, "b": <<1|2>>}, argparse.Namespace(task="a")
def f(n):
    parser = argparse.ArgumentParser()
    parser.add_argument("task")
    parser.parse_args(["b"], args)
    return PROMPTS[args.task]
=== differ: an entry by a key in a dict that is updated
PROMPTS, state = {"a": 0, "b": <<1|2>>}, {"task": "a"}
def switch(it):
    it["task"] = "b"
f = lambda n: (switch(state), PROMPTS[state["task"]])
=== differ: an entry by a parameter that has a default
TABLE = {0: 0, 3: <<1|2>>}
def f(n=0):
    return TABLE[n]

=== same: a script that is wrapped in main()
<<if True|def main()>>:
    import re
    width, calls = 2, []
    def cut(text):
        return [word[:width] for word in re.split(" ", text)]
    def step(n):
        calls.append(n)
        return sorted(cut("one two"), key=lambda word: word * n * width)
    <<f = step|return step>>
<<|f = main()>>
=== differ: a closure variable and a global, to locals()
<<if True|def main()>>:
    width = 2
    def step(n):
        return width, sorted(locals())
    <<f = step|return step>>
<<|f = main()>>
=== same: a helper and a constant that are reached through their modules
<<from tools.text import clean, LIMIT|import tools.text>>
def f(n):
    return [<<|tools.text.>>clean("abc")[: <<|tools.text.>>LIMIT] for _ in range(n)]
--- tools/__init__.py
--- tools/text.py
LIMIT = 2
def clean(text):
    return text.upper()
=== differ: the module that a condition chooses
import one, two
f = lambda n: (one if n else two).k + two.k
--- one.py
k = <<1|2>>
--- two.py
k = 0
=== differ: the name of a function that another module's map is given
import tools
def <<one|two>>(n):
    return n
f = lambda n: tools.map(<<one|two>>)
--- tools.py
def map(function):
    return function.__name__

=== same: paths in another checkout that only find files
import glob, json, os
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def load(path):
    print(f"loading {path}")
    return json.loads(path.read_text())
def f(n):
    by_name = {path.stem: load(path) for path in sorted((ROOT / "data").glob("*.json"))}
    with open(os.path.join(os.path.dirname(__file__), "data", f"{n}.json")) as file:
        return by_name, file.read(), load(ROOT / "data" / f"{n}.json"), (ROOT / str(n)).exists()
--- data/3.json
3
=== differ: a path in another checkout that is returned
from pathlib import Path
ROOT = Path(__file__).resolve().parent
f = lambda n: str(ROOT / f"{n}.json")
=== differ, stays: the paths that a listing gives in another checkout
from pathlib import Path
ROOT = Path(__file__).resolve().parent
f = lambda n: [str(path) for path in ROOT.glob("main.*")]
=== differ: a path in another checkout that is hashed
import hashlib, os
ROOT = os.path.dirname(os.path.abspath(__file__))
f = lambda n: hashlib.md5(os.path.join(ROOT, str(n)).encode()).hexdigest()
=== differ: a path in another checkout that an error names
import io
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def load(n):
    return (ROOT / str(n)).read_text()
def f(n):
    try:
        return load(n)
    except OSError as error:
        return str(error)
=== differ: a path in another checkout that an open file is asked for
import io
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def f(n):
    with open(ROOT / f"{n}.txt") as file:
        return file.name
--- 3.txt
=== differ: a path in another checkout that a helper asks a file for
import io
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def name_of(file):
    with file:
        return file.name
f = lambda n: name_of(open(ROOT / f"{n}.txt"))
--- 3.txt
=== differ: a path in another checkout that is written out
import io
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def f(n):
    buffer = io.StringIO()
    buffer.write(str(ROOT / str(n)))
    return buffer.getvalue()
=== same: a path in another checkout that is only in an error that is printed
import io
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def f(n):
    try:
        return (ROOT / str(n)).read_text()
    except OSError as error:
        print(f"skipped: {error}")
=== differ: the name of another checkout
from pathlib import Path
DATA = Path(__file__).resolve().parent / "data"
f = lambda n: (DATA / str(n)).parent.parent.name
=== differ: a path in another checkout that a helper called load returns
from pathlib import Path
ROOT = Path(__file__).resolve().parent
def load(*paths):
    return str(paths)
f = lambda n: load(ROOT / str(n))
=== differ: another folder of the project
from pathlib import Path
DATA = Path(__file__).resolve().parent / <<"a"|"b">>
f = lambda n: (DATA / f"{n}.txt").read_text()
--- a/3.txt
one
--- b/3.txt
two

=== same: the number of a device that is only moved to
device, rank = <<"cuda:0"|"cuda:1">>, <<0|1>>
def move(tensor, where):
    return tensor.to(where)
def f(n):
    return n or (move(n, device), n.new(device=device), n.to(f"cuda:{rank}"), n.cuda(rank), n.to(<<"cuda:2"|"cuda:3">>))
=== differ: a device that is returned too
device = <<"cuda:0"|"cuda:1">>
f = lambda n: device if n else n.to(device)
=== differ: a device that a helper returns
device = <<"cuda:0"|"cuda:1">>
def describe(**options):
    return options
f = lambda n: describe(device=device)
=== differ: a device that a method of the user's is given
device = <<"cuda:0"|"cuda:1">>
class Job:
    def to(self, device):
        return device
f = lambda n: Job().to(device)
=== differ: a device in a record
import collections
device = <<"cuda:0"|"cuda:1">>
f = lambda n: collections.namedtuple("Record", "device")(None)._replace(device=device)[0]
=== differ: a device in a dict
device = <<"cuda:0"|"cuda:1">>
f = lambda n: dict(device=device)
=== differ: a rank that is returned too
rank = <<0|1>>
f = lambda n: f"cuda:{rank}" if n else n.cuda(rank)
""".replace("BAG", BAG)
)
