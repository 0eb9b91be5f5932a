"""NumPy and Arrow values count by what they hold, and not by how it is laid out."""

from .laws import suite

observed, test_case = suite(r"""
=== same: strides and order
import numpy as np
grid = np.arange(24.0).reshape(4, 6)
VIEW = <<grid[::-1, ::2]|np.asfortranarray(grid[::-1, ::2])>>
def f(n):
    return VIEW.tolist()
=== same: a large array that is copied in blocks
import numpy as np
BIG = np.arange(1_500_000).reshape(1, 1500, 1000)<<|.copy(order="F")>>
def f(n):
    return BIG.sum()
=== same: the padding between fields
import numpy as np
RECORDS = np.full(32, <<0|255>>, np.uint8).view(np.dtype([("a", "u1"), ("b", "f8")], align=True))
RECORDS["a"], RECORDS["b"] = 1, 2
def f(n):
    return RECORDS.tolist()
=== same: the global random state, and a masked array after use
import numpy as np
from numpy.random import default_rng
HOLES = np.ma.array([1, 2], mask=[0, 1])
def f(n):
    return np.random.choice([n]), default_rng(n).random(), HOLES.filled().tolist()
<<|f(1)>>
=== differ: one element of many
import numpy as np
BIG = np.ones(2_000_000, np.int8)
BIG[1_999_001] = <<1|2>>
def f(n):
    return BIG.sum()
=== differ: the same bytes as another type
import numpy as np
ZEROS = np.zeros(2, <<"i4"|"f4">>)
def f(n):
    return ZEROS.tolist()
=== differ: the same bytes in another shape
import numpy as np
ZEROS = np.zeros(<<(2, 3)|(3, 2)>>)
def f(n):
    return ZEROS.tolist()
=== differ: objects, strings and dates in arrays
import numpy as np
HELD = [np.array([{"k": <<1|2>>}]), np.array(["a"], "T"), np.array(["2020"], "M8[D]"), np.longdouble(1), np.float32(1)]
def f(n):
    return str(HELD)
=== differ: a mask
import numpy as np
HOLES = np.ma.array([1, 2], mask=[0, <<0|1>>])
def f(n):
    return HOLES.sum()
=== differ: a generator's seed
import numpy as np
dice = np.random.default_rng(<<1|2>>)
def f(n):
    return dice.random()
=== differ: a vectorised function
import numpy as np
shift = np.vectorize(lambda v: v + <<1|2>>)
def f(n):
    return shift([n]).tolist()
=== differ, stays: a function made into a ufunc
import numpy as np
shift = np.frompyfunc(lambda v: v + <<1|2>>, 1, 1)
def f(n):
    return shift(n)
=== differ: which ufunc is held
import numpy as np
combine = <<np.add|np.multiply>>
def f(n):
    return combine(n, n)
=== differ, stays: strides, when the function reads them
import numpy as np
GRID = np.zeros((2, 3), order=<<"C"|"F">>)
def f(n):
    return GRID.strides
=== same: a table's chunks and slices
import pyarrow as pa
whole = pa.table({"k": [[1], None, []], "v": ["a", "b", None]})
TABLE = <<whole|pa.concat_tables([whole[:1], pa.concat_tables([whole, whole]).combine_chunks()[4:]])>>
def f(n):
    return TABLE.to_pylist()
=== differ: two slices of one buffer
import pyarrow as pa
PART = pa.array(range(6))[<<0:3|1:4>>]
def f(n):
    return PART.to_pylist()
=== differ: a column's name
import pyarrow as pa
TABLE = pa.table({<<"a"|"b">>: [1]})
def f(n):
    return TABLE.to_pylist()
=== differ: a schema's metadata, a scalar and an expression
import pyarrow as pa, pyarrow.compute as pc
HELD = [pa.schema([("a", pa.int8())], {"unit": <<"m"|"s">>}), pa.scalar([1]), pc.field("a") > 1]
def f(n):
    return str(HELD)
=== differ: a dictionary's codes, when the function reads them
import pyarrow as pa
CODED = pa.DictionaryArray.from_arrays(<<[0, 1], ["a", "b"]|[1, 0], ["b", "a"]>>)
def f(n):
    return CODED.indices.to_pylist()
=== differ: the files behind a dataset
import pyarrow.dataset
ROWS = pyarrow.dataset.dataset("rows.csv", format="csv")
def f(n):
    return ROWS.to_table().to_pylist()
--- rows.csv
a
<<1|2>>
=== same, stays: a progress bar
import io, tqdm
bar = tqdm.tqdm(total=<<5|9>>, file=io.StringIO(), leave=False)
def f(n):
    bar.update()
<<|f(1)>>
=== differ, stays: a progress bar's count, when the function reads it
import io, tqdm
bar = tqdm.tqdm(initial=<<0|1>>, file=io.StringIO(), leave=False)
def f(n):
    return bar.n
=== differ, stays: what a progress bar iterates over
import io, tqdm
bar = tqdm.tqdm([<<0|1>>], file=io.StringIO(), leave=False)
def f(n):
    return [i for i in bar]
""")
