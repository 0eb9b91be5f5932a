"""The time zone, which is a setting of the process that local times are reckoned by."""

import os
import time
from functools import lru_cache

LOCAL_TIME = "local time"  # stands where a module's name would, for all code that names one of these:
LOCAL_TIME_NAMES = frozenset({"astimezone", "ctime", "fromtimestamp", "localtime", "mktime", "tzlocal", "tzname"})
_HALF_YEAR = 15_778_800


def zone() -> list[tuple[str, int]] | None:
    """Its names and offsets in each summer and winter from 1970 to 2050, whatever it is called. None for UTC."""
    return _zone(os.environ.get("TZ"), time.tzname)


@lru_cache(maxsize=1)
def _zone(*signs_of_a_change: object) -> list[tuple[str, int]] | None:
    moments = map(time.localtime, range(0, 160 * _HALF_YEAR, _HALF_YEAR))
    offsets = [(moment.tm_zone, moment.tm_gmtoff) for moment in moments]
    return offsets if any(offset for _, offset in offsets) else None
