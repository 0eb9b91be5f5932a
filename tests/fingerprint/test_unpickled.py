"""A pickle is not the whole object."""

from .laws import suite

observed, test_case = suite("""
=== differ: a state that is a pair, and not of attributes and slots
class Ruler:
    def __init__(self, name="", rules=None): self.name, self.rules = name, rules
    def __reduce__(self): return Ruler, (), (self.name, self.rules)
    def __setstate__(self, state): self.name, self.rules = state
rulers = [Ruler("ruler", {"a": <<1|2>>})]
def f(n):
    return [ruler.rules for ruler in rulers]
=== differ: a state that is a pair of dicts with the same keys
class Change:
    def __init__(self, *pair): self.pair = pair
    def __reduce__(self): return Change, (), self.pair
    def __setstate__(self, state): self.pair = state
changes = [Change({"a": <<1|2>>}, {"a": 3})]
def f(n):
    return [change.__reduce__()[2] for change in changes]
=== differ, stays: an attribute that __getstate__ drops, deep in a container
class Scaler:
    def __init__(self, scale): self.scale = scale
    def __getstate__(self): return {}
steps = {"all": [(Scaler(<<1|2>>),)]}
def f(x): return [step.scale * x for (step,) in steps["all"]]

=== differ, stays: one that it replaces
class Scaler:
    def __init__(self, scale): self.scale = scale
    def __getstate__(self): return {**self.__dict__, "scale": None}
    def apply(self, x): return self.scale * x
steps = [Scaler(<<1|2>>)]
def f(x): return [step.apply(x) for step in steps]

=== differ, stays: a slot that __reduce__ forgets
class Scaler:
    __slots__ = ("scale",)
    def __reduce__(self): return Scaler, ()
steps = [Scaler()]
steps[0].scale = <<1|2>>
def f(x): return [step.scale * x for step in steps]

=== differ, stays: one on an object of a library
import collections
counts = [collections.Counter()]
counts[0].scale = <<1|2>>
def f(x): return [each.scale * x for each in counts]

=== same: one that is dropped and that no code reads
class Scaler:
    def __getstate__(self): return {"scale": self.scale}
steps = [Scaler()]
steps[0].scale, steps[0].handle = 2, <<1|2>>
def f(x): return [step.scale * x for step in steps]

=== differ, stays: whether two closures share a cell
def counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    def get(): return count
    return add, get
add, get = <<counter()|(counter()[0], counter()[1])>>
def f(x): return add(), get()

=== differ, stays: which closures share which cell
def counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    def get(): return count
    return step, get
(one, get_one), (two, get_two) = counter(), counter()
get, other = <<(get_one, get_two)|(get_two, get_one)>>
def f(x): return one(), one(), two(), get(), other()

=== same: a shared cell that nothing assigns
def pair(scale): return (lambda x: x * scale), (lambda x: x + scale)
times, plus = <<pair(2)|(pair(2)[0], pair(2)[1])>>
def f(x): return plus(times(x))

=== differ: the name of a file that is written
from pathlib import Path
OUT = Path("<<one|two>>.txt")
def f(x): return OUT.write_text("a"), sorted(path.name for path in Path().glob("[ot][nw]?.tx[t]"))
""")
