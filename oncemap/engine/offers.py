"""What a miss says when much of its work is there already, under an earlier key."""

import os
import shlex
from collections.abc import Callable

from oncemap._wording import counted
from oncemap.cache import History, Home, Record
from oncemap.cache.store import root
from oncemap.fingerprint import Key
from oncemap.inputs.names import public

LEAST_SECONDS = 60.0
_DIGITS = 12
Work = tuple[int, float]  # some calls, and the seconds that they took


def offer(home: Home, history: History, key: Key, work_under: Callable[[Key, Record], Work]) -> str:
    """The command that would keep the work of the nearest earlier key that has enough, or nothing."""
    for earlier, run in history.earlier(lambda run: run.get("work", LEAST_SECONDS) >= LEAST_SECONDS):
        calls, seconds = work_under(earlier, run)
        if seconds > LEAST_SECONDS:
            history.store_key()
            is_default = home.place == os.path.abspath(root.user_folder()) and not os.environ.get("ONCEMAP_CACHE")
            where = "" if is_default else f" --cache {shlex.quote(public(home.place))}"
            command = f"oncemap accept {str(earlier)[:_DIGITS]} {str(key)[:_DIGITS]}{where}"
            work = f"{counted(calls, 'earlier call')} ({_duration(seconds)} of work)"
            return f"to keep {work}, if their results still stand:  {command}"
    return ""


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds >= 5400 else f"{seconds / 60:.0f} min"
