"""Who is writing a snapshot, so that others can pass through. Like a lock, a claim only saves duplicate work.

It is a file in the cache, since locks do not reach other machines. Its writer renews it while it makes progress.
"""

import json
import os
import platform
import time
from contextlib import suppress
from typing import Any

from oncemap._errors import CacheError
from oncemap.cache.store.files import Files

EXPIRY_SECONDS = 120.0


class Claim:
    def __init__(self, files: Files, entry: str) -> None:
        self._files, self._name = files, f"tmp/{entry}"  # where clean-up finds those of dead writers
        self._owner = {"token": os.urandom(16).hex(), "host": platform.node(), "pid": os.getpid()}
        self._renewed = -EXPIRY_SECONDS

    def is_anothers(self) -> bool:
        """A claim of this process does not count: it is most likely a peek whose iterator is still alive."""
        claim = self._read()
        if not claim or claim["expires"] < time.time():
            return False
        return claim["host"] != self._owner["host"] or (claim["pid"] != os.getpid() and _is_alive(claim["pid"]))

    def renew(self) -> None:
        if time.time() - self._renewed > EXPIRY_SECONDS / 4:
            self._renewed = time.time()
            with suppress(CacheError):
                claim = self._owner | {"expires": self._renewed + EXPIRY_SECONDS}
                self._files.write(self._name, [json.dumps(claim).encode()])

    def release(self) -> None:
        with suppress(CacheError):
            if self._read().get("token") == self._owner["token"] and self._owner["pid"] == os.getpid():
                self._files.delete(self._name)

    def _read(self) -> dict[str, Any]:
        with suppress(CacheError, ValueError, KeyError, TypeError):
            claim = json.loads(self._files.read(self._name) or b"")
            kinds = {"token": str, "host": str, "pid": int, "expires": float}
            return {name: kind(claim[name]) for name, kind in kinds.items()}
        return {}


def _is_alive(pid: int) -> bool:
    if os.name == "posix":  # elsewhere signal 0 is no mere question, and the claim is left to expire
        try:
            os.kill(pid, 0)
        except (ProcessLookupError, OverflowError):
            return False
        except PermissionError:
            return True
    return True
