"""Rate limiters, like semaphores, only make calls wait. They count for nothing, unless code reads their rate."""

from typing import Any

from oncemap.fingerprint.recipe import Recipe
from oncemap.fingerprint.reducers.parts import Parts, hide

_RATES = ("max_rate", "time_period", "rate", "rate_limit", "requests_per_second", "total_tokens", "amount", "limit")
_LIMITERS = (
    *("aiolimiter.AsyncLimiter", "asyncio_throttle.Throttler", "asynciolimiter._BaseLimiter"),
    *("anyio.CapacityLimiter", "anyio.Lock", "anyio.Semaphore"),
    *("limits.RateLimiter", "limits.RateLimitItem", "limits.Storage"),
    *("pyrate_limiter.Limiter", "pyrate_limiter.AbstractBucket", "pyrate_limiter.Rate"),
    *("throttler.Throttler", "throttler.ThrottlerSimultaneous"),
)


def limiter(obj: object) -> Parts:
    return Parts({}, hide(obj, (name for name in _RATES if hasattr(obj, name))), typed=False)


def _limited(function: Any) -> Any:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if cells.keys() != {"func", "self"}:
        return NotImplemented
    policy = cells["self"].cell_contents
    if not policy.raise_on_limit:  # a call over the limit gives None, so the count of calls decides results
        return NotImplemented
    return Parts({"function": Recipe(cells["func"].cell_contents)})


REDUCERS = {**dict.fromkeys(_LIMITERS, limiter), "function of ratelimit": _limited}
