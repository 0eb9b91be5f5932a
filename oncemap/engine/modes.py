"""What each ``ONCEMAP_MODE`` allows. No other code reads the variable, or knows a mode by its name."""

import os
from typing import NamedTuple

from oncemap._errors import InputError
from oncemap.cache.home import Access, Home
from oncemap.cache.store.store import Store


class Mode(NamedTuple):
    access: Access = "write"
    reuses: bool = True  # whether stored results are served
    keeps: bool = True  # whether new results are stored
    compares: bool = False  # whether a new result must equal the stored one
    reason: str = ""  # for not reusing


_MODES = {
    "on": Mode(),
    "off": Mode("none", reuses=False, keeps=False),
    "readonly": Mode("read"),
    "refresh": Mode(reuses=False),
    "verify": Mode(reuses=False, keeps=False, compares=True),
}


def current_mode() -> Mode:
    name = os.environ.get("ONCEMAP_MODE", "").strip().lower() or "on"
    if name not in _MODES:
        raise InputError(f"ONCEMAP_MODE is {name!r}. Set it to one of: {', '.join(_MODES)}.")
    return _MODES[name]._replace(reason=f"ONCEMAP_MODE is {name}")


def open_store(home: Home) -> Store:
    return home.open(current_mode().access)


def stop_writes() -> Mode:
    """Keep this process and its children from writing to any cache. It gives the mode that was in force."""
    before = current_mode()
    os.environ["ONCEMAP_MODE"] = "off" if before.access == "none" else "readonly"
    return before
