"""Functions that a library compiles or generates: Numba's, and the wrappers that check hints."""

from .lifetimes import suite

CHECKED = """def f(text):
    try:
        return double(numpy.ones(2)).tolist()
    except Exception as error:
        return type(error).__name__
"""
PREAMBLE = """import numba, numpy
from beartype import BeartypeConf, beartype
from jaxtyping import Float, Int, jaxtyped
from typeguard import typechecked
"""

observed, test_case = suite(
    f"""
=== same: a function that has been compiled for other types
@numba.njit
def scale(x):
    return 2 * x
<<|scale(1.5)>>
def f(text):
    return scale(len(text))
=== differ: what a compiled function's helper captures
K = <<2|3>>
helper = numba.njit(lambda x: K * x)
scale = numba.njit(lambda x: helper(x))
def f(text):
    return scale(len(text))
=== differ, stays: a global that was assigned after compiling
K = 2
scale = numba.njit(lambda x: K * x)
<<scale(1)|>>
K = 3
def f(text):
    return scale(len(text))
=== differ: fastmath
is_nan = numba.njit(fastmath=<<True|False>>)(lambda x: x != x)
def f(text):
    return is_nan(numpy.nan)
=== differ: a signature
half = numba.njit(<<"i8(f8)"|"f8(f8)">>)(lambda x: x / 2)
def f(text):
    return half(3)
=== differ: the type of a local
@numba.njit(locals=dict(y=<<numba.float32|numba.float64>>))
def third(x):
    y = x / 3
    return y
def f(text):
    return third(1)
=== differ: a vectorised function
scale = numba.vectorize(lambda x: <<2|3>> * x)
def f(text):
    return scale(numpy.ones(2)).tolist()
=== differ: a vectorised function's signature
third = numba.vectorize([<<"f4(f8)"|"f8(f8)">>])(lambda x: x / 3)
def f(text):
    return third(numpy.ones(2)).tolist()
=== same: a generalised ufunc
@numba.guvectorize(["void(f8[:], f8[:])"], "(n)->()")
def total(x, out):
    out[0] = x.sum()
def f(text):
    return float(total(numpy.ones(2)))
=== same: jaxtyped with beartype
@jaxtyped(typechecker=beartype)
def double(x: Float[numpy.ndarray, "n ..."]) -> Float[numpy.ndarray, "n ..."]:
    return 2 * x
{CHECKED}
=== differ: a shape that is checked
@jaxtyped(typechecker=beartype)
def double(x: Float[numpy.ndarray, <<"2"|"3">>]):
    return 2 * x
{CHECKED}
=== differ: the body under the checks
@jaxtyped(typechecker=beartype)
def double(x: Float[numpy.ndarray, "n"]):
    return <<2|3>> * x
{CHECKED}
=== same: beartype on a method, with a name that is defined later
class Doubler:
    @beartype
    def __call__(self, x: "Array", extra: list[int] | None = None) -> numpy.ndarray:
        return 2 * x
Array, double = numpy.ndarray, Doubler()
{CHECKED}
=== differ: what a quoted hint names
Array = <<numpy.ndarray|list>>
@beartype
def double(x: "Array"):
    return 2 * x
{CHECKED}
=== differ: beartype's options
@beartype(conf=BeartypeConf(violation_type=<<KeyError|ValueError>>))
def double(x: str):
    return 2 * x
{CHECKED}
=== same: typeguard, in a script that has other globals
@typechecked
def double(x: numpy.ndarray) -> numpy.ndarray:
    return 2 * x
unrelated = <<1|2>>
{CHECKED}
=== differ: a hint that typeguard checks
Array = <<numpy.ndarray|list>>
@typechecked
def double(x: Array):
    return 2 * x
{CHECKED}
=== differ, stays: a global that a checked function looks up itself
K = <<2|3>>
@typechecked
def double(x: numpy.ndarray):
    return globals()["K"] * x
{CHECKED}
""",
    needs=["numba", "beartype", "jaxtyping", "typeguard"],
    preamble=PREAMBLE,
)
