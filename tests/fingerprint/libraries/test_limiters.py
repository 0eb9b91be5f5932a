"""Rate limiters."""

from .lifetimes import suite

WAIT = """async def wait(text):
    async with limiter:
        return text
def f(text):
    return asyncio.run(wait(text))"""

observed, test_case = suite(
    f"""
=== same, stays: aiolimiter
import aiolimiter
limiter = aiolimiter.AsyncLimiter(<<100|200>>)
{WAIT}
=== same: asyncio-throttle
import asyncio_throttle
limiter = asyncio_throttle.Throttler(<<100|200>>)
{WAIT}
=== same: throttler
import throttler
limiter = throttler.Throttler(<<100|200>>)
{WAIT}
=== same, stays: anyio
import anyio
limiter = anyio.CapacityLimiter(<<1|2>>)
{WAIT}
=== same, stays: asynciolimiter
import asynciolimiter
limiter = asynciolimiter.Limiter(<<100|200>>)
async def wait():
    await limiter.wait()
def f(text):
    return asyncio.run(wait())
=== same: ratelimit
import ratelimit
@ratelimit.sleep_and_retry
@ratelimit.limits(calls=<<100|200>>, period=1)
def f(text):
    return text
=== differ: the function under ratelimit
import ratelimit
@ratelimit.limits(calls=100, period=1)
def f(text):
    return text[:<<1|2>>]
=== same: pyrate-limiter
from pyrate_limiter import Limiter, Rate
@Limiter(Rate(<<100|200>>, 1000)).as_decorator()
def f(text):
    return text
=== same: limits
import limits
limiter = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())
rate = limits.parse(<<"100/second"|"200/minute">>)
def f(text):
    return limiter.hit(rate)
=== differ: a rate that a helper reads
import aiolimiter
limiter = aiolimiter.AsyncLimiter(<<100|200>>)
def rate_of(limiter):
    return limiter.max_rate
def f(text):
    return rate_of(limiter)
""",
    needs=["aiolimiter", "asyncio_throttle", "asynciolimiter", "limits", "pyrate_limiter", "ratelimit", "throttler"],
    preamble="import asyncio\n",
)
