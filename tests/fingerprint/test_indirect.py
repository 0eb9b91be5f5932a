"""What a function reaches without naming it: through a joined path, a setting, a listing or a library."""

from .laws import suite

observed, test_case = suite(r"""
=== differ: the order of slots
class Row:
    __slots__ = <<("a", "b")|("b", "a")>>
def f(n):
    return Row().__slots__
=== differ: the order of a class's members
from rules import f
--- rules.py
class Columns:
    <<a = 1; b = 2|b = 2; a = 1>>
def f(n):
    return [name for name in Columns.__dict__ if name[0] != "_"]
=== differ: the order of a module's members
import rules
def f(n):
    return [name for name in vars(rules) if name[0] != "_"]
--- rules.py
<<a = 1; b = 2|b = 2; a = 1>>
=== differ: the docstring of a module that is passed on
import inspect, prompt
def f(n):
    return inspect.getdoc(prompt)
--- prompt.py
"Be <<brief|kind>>."
=== same: the docstring and parameter names of functions that builtins apply
def size(<<word|text>>):
    "<<One|Two>>."
    return len(<<word|text>>)
def f(n):
    return list(map(size, sorted("ab", key=lambda <<a: a|b: b>>)))
=== differ, stays: a command line that the function parses
import argparse, sys
saved, sys.argv = sys.argv, ["job", "--width", "<<1|2>>"]
def f(n):
    parser = argparse.ArgumentParser()
    parser.add_argument("--width")
    return parser.parse_args().width
def probe():
    found, sys.argv = f(3), saved
    return found
=== differ: an environment variable that a path expands
import os
os.environ["STAGE"] = "<<a|b>>"
def f(n):
    return os.path.expandvars("$STAGE/words")
=== differ: an environment variable read by a getenv that is held
import functools, os
os.environ["STAGE"] = "<<a|b>>"
stage = functools.partial(os.getenv, "STAGE")
def f(n):
    return stage()
=== differ, stays: a context variable's default
import contextvars
width = contextvars.ContextVar("width", default=<<1|2>>)
def f(n):
    return width.get()
=== differ, stays: a module in a folder that the function adds to the path
def f(n):
    import sys
    sys.path.insert(0, SOURCE)
    import rules
    return rules.K
SOURCE = __file__.replace("main.py", "src")
OPTIONS = {"ignore": "SOURCE"}
--- src/rules.py
K = <<1|2>>
=== differ, stays: a method put in a class that a library's function makes
import json
stock, json.JSONEncoder.default = json.JSONEncoder.default, lambda self, value: <<1|2>>
def f(n):
    return json.dumps({n})
def probe():
    found, json.JSONEncoder.default = f(3), stock
    return found
=== differ, stays: an attribute that a subclass adds to something that counts for nothing
from concurrent.futures import ThreadPoolExecutor
class Pool(ThreadPoolExecutor):
    def run(self):
        return self.width
POOLS = [Pool()]
POOLS[0].width = <<1|2>>
def f(n):
    return [pool.run() for pool in POOLS]
=== differ, stays: a number in shared memory
import multiprocessing
width = multiprocessing.Value("i", <<1|2>>)
def f(n):
    return width.value
=== same: a decimal context, after use
import decimal
context = decimal.Context(prec=3)
def f(n):
    return context.divide(1, n)
<<|f(3)>>
=== differ: a decimal context's traps
import decimal
context = decimal.Context(traps=[<<|decimal.DivisionByZero>>])
def f(n):
    try:
        return context.divide(n, 0)
    except ZeroDivisionError:
        return None
=== differ: a file whose name is formatted with a percent sign
DATA = "data"
def f(n):
    return open("%s/words" % DATA).read()
--- data/words
<<one|two>>
=== differ: a file whose name is formatted by a method
DATA = "data"
def f(n):
    return open("{}/words".format(DATA)).read()
--- data/words
<<one|two>>
=== differ: a file below a folder that the environment names
import os
os.environ["DATA"] = "data"
def f(n):
    return open(os.path.join(os.environ.get("DATA"), "words")).read()
--- data/words
<<one|two>>
=== same: a file that an ignored variable names
import os
os.environ["LOGIN"] = "login.txt"
OPTIONS = {"ignore": "LOGIN"}
def f(n):
    return bool(open(os.getenv("LOGIN")).read())
--- login.txt
<<one|two>>
=== differ: a file below the working folder
from pathlib import Path
def f(n):
    return (Path.cwd() / "data" / "words").read_text()
--- data/words
<<one|two>>
=== differ: a file among the values of a dict
FILES = {3: "words.txt"}
def f(n):
    return open(FILES[n]).read()
--- words.txt
<<one|two>>
=== differ: a file below a folder in an object that is passed on
import pathlib, types
config = types.SimpleNamespace(data=pathlib.Path("data"))
def load(options):
    return (options.data / "words").read_text()
def f(n):
    return load(config)
--- data/words
<<one|two>>
=== differ: a file below a folder in a dict that is passed on
import os
CONFIG = {"data": "data"}
def load(options):
    return open(os.path.join(options.get("data"), "words")).read()
def f(n):
    return load(CONFIG)
--- data/words
<<one|two>>
=== differ: a path in an object whose attributes are listed
import pathlib, types
config = types.SimpleNamespace(words=pathlib.Path("words"))
def f(n):
    return [path.read_text() for path in vars(config).values()]
--- words
<<one|two>>
=== same: a log in an object that is passed on, and is named in a message
import logging, pathlib, types
config = types.SimpleNamespace(log=pathlib.Path("calls.log"))
def note(options):
    logging.getLogger("notes").debug("adding to %s", options.log)
    with open(options.log, "a") as file:
        file.write("x")
def f(n):
    note(config)
<<|f(1)>>
=== same: a log and an output that a dataclass names
import dataclasses, pathlib
@dataclasses.dataclass(frozen=True, order=True)
class Config:
    log: pathlib.Path
    output: str
    def describe(self):
        return {"output": self.output}
config = Config(pathlib.Path("calls.log"), "out.txt")
def note(options):
    with options.log.open("a") as file:
        file.write("x")
def f(n):
    note(config)
<<|f(1)>>
--- out.txt
<<one|two>>
=== same: a file beside the script that is tested for, when the project has moved
from pathlib import Path
WORDS = Path(__file__).parent / "words"
def f(n):
    return WORDS.read_text() if WORDS.exists() else ""
--- words
one
=== same: tallies in plain dicts, and a buffer that is printed to
import io
tally, groups, log = {}, {}, io.StringIO()
def f(n):
    tally[n] = tally.get(n, 0) + 1
    groups.setdefault(n, []).append(n)
    print(n, file=log)
<<|f(1)>>
=== differ: a tally in a plain dict that is returned
tally = {3: <<1|2>>}
def f(n):
    tally[n] = count = tally.get(n, 0) + 1
    return count
=== differ: a group in a plain dict that is measured
groups = {3: [<<|0>>]}
def f(n):
    return len(groups.setdefault(n, []))
""")
