"""What the processes that do one piece of work tell each other, in the names of files in ``locks/``.

To have something alone, post it and then read the board. Of two that do so at once, at least one sees the other.

    lead    it does the work, or will find it done        front   the lead keeps the calls before `stop`
    helper  it would like some of the calls               back    a helper has taken a range of them

In a folder a post is a claim, and ends with its process. At a URL it is renewed, and expires when that stops.
"""

import math
import os
import re
import threading
import time
from contextlib import suppress
from random import SystemRandom
from typing import ClassVar, Literal, NamedTuple

from oncemap._errors import CacheError
from oncemap.cache.claims import POLL_SECONDS, Claim, folder_of_claims
from oncemap.cache.store.files import Info
from oncemap.cache.store.store import Store, checked
from oncemap.inputs.watch import listeners

Role = Literal["lead", "helper", "front", "back"]
RENEWAL_SECONDS, EXPIRY_SECONDS = 5.0, 30.0
_NAME = re.compile(r"[0-9a-f]{32}-[0-9a-f]{12}-(lead|helper|front|back)-(\d+)-(\d+)")
_SIZES = 64
chance = SystemRandom()  # the user may have seeded the global one


class Post(NamedTuple):
    name: str
    role: str
    start: int  # of a range of calls
    stop: int


def is_led(posts: list[Post]) -> bool:
    return any(post.role == "lead" for post in posts)


def is_open(posts: list[Post]) -> bool:
    """Whether a lead has made calls, and has found that they hold alone."""
    return any(post.role == "front" for post in posts)


class Board:
    """One process's view. It has at most one post in each role. Nothing here raises, since posts only save work."""

    poll_seconds = POLL_SECONDS

    def __init__(self, store: Store, work: str) -> None:
        self._folder = folder_of_claims(store)
        self._work = f"{checked(work)}-"
        self._signature = f"{self._work}{os.urandom(6).hex()}"
        self._mine: dict[Role, tuple[str, Claim]] = {}
        self._has_seen_others, self._read_at = False, 0.0

    def post(self, role: Role, start: int = 0, stop: int = 0) -> None:
        """It takes the place of the earlier post in that role, with no gap between them."""
        name, earlier = f"{self._signature}-{role}-{start}-{stop}", self._mine.get(role)
        if earlier and earlier[0] == name:
            return
        claim = self._claim(name)
        while not claim.take():  # a reader is seeing whether it is alive
            time.sleep(0.001)
        self._mine[role] = name, claim
        self._put_up(name)
        if earlier:
            self._take_down(*earlier)

    def withdraw(self, role: Role) -> None:
        if posted := self._mine.pop(role, None):
            self._take_down(*posted)

    def close(self) -> None:
        for role in list(self._mine):
            self.withdraw(role)

    def read(self) -> list[Post]:
        """The posts of the others that are alive."""
        for _ in range(2):  # one that has gone since it was listed may have been replaced
            listed = self._listed()
            alive = [post for post in listed if not self._is_dead(post.name)]
            if alive == listed:
                break
        self._has_seen_others |= bool(alive)
        self._read_at = time.monotonic()
        return alive

    def _listed(self) -> list[Post]:
        names = (name for name in self._names() if name.startswith(self._work) and not name.startswith(self._signature))
        matches = filter(None, map(_NAME.fullmatch, names))
        return [Post(match[0], match[1], int(match[2]), int(match[3])) for match in matches]

    def has_company(self) -> bool:
        """Whether another process has come. It is cheap enough to ask often."""
        if not self._has_seen_others and time.monotonic() - self._read_at > self.poll_seconds:
            self.read()
        return self._has_seen_others

    def pause(self) -> None:
        """For a random while, so that two who keep meeting fall out of step."""
        time.sleep(self.poll_seconds * chance.uniform(0.5, 1.5))

    def _claim(self, name: str) -> Claim:
        return Claim(f"{self._folder}{os.sep}{name}")

    def _put_up(self, name: str) -> None:
        return None

    def _take_down(self, name: str, claim: Claim) -> None:
        claim.release()

    def _names(self) -> list[str]:
        with suppress(OSError):
            return os.listdir(self._folder)
        return []

    def _is_dead(self, name: str) -> bool:
        return self._claim(name).clear_if_free()


class RemoteBoard(Board):
    """The claims in the local tier still show at once that a process of this machine has died."""

    poll_seconds = 0.25

    def __init__(self, store: Store, work: str) -> None:
        super().__init__(store, work)
        self._files = store.files
        self._standing: set[str] = set()
        self._writing = threading.Lock()  # or a renewal could bring back a post that has just been taken down
        self._closed = threading.Event()
        self._renewer: threading.Thread | None = None
        self._clock_offset = -math.inf  # from this machine's steady clock to the server's, at the least
        self._renewed: dict[tuple[str, int], float] = {}  # by name and size

    def has_company(self) -> bool:
        """The thread that renews its posts does the looking, so that no call waits for the server."""
        return self._has_seen_others

    def close(self) -> None:
        self._closed.set()
        super().close()

    def _put_up(self, name: str) -> None:
        with self._writing:
            self._standing.add(name)
            self._write(name, size=0)
        if self._renewer is None:
            self._renewer = threading.Thread(target=self._renew, name="oncemap-claims", daemon=True)
            with listeners.reporting_to(()):
                self._renewer.start()

    def _take_down(self, name: str, claim: Claim) -> None:
        with self._writing:
            self._standing.discard(name)
            self._delete(name)
        claim.release()

    def _renew(self) -> None:
        """The size changes too, for the servers that tell no times."""
        renewals, pause = 0, self.poll_seconds  # short at first, when the others are most likely to come
        with listeners.reporting_to(()):
            while not self._closed.wait(pause):
                if not self._has_seen_others:
                    self.read()
                renewals, pause = renewals + 1, min(2 * pause, RENEWAL_SECONDS)
                with self._writing:
                    for name in self._standing if pause == RENEWAL_SECONDS else ():
                        self._write(name, size=renewals % _SIZES)

    def _write(self, name: str, size: int) -> None:
        with suppress(CacheError):
            self._files.write(f"locks/{name}", [bytes(size)])

    def _delete(self, name: str) -> None:
        with suppress(CacheError):
            self._files.delete(f"locks/{name}")

    def _names(self) -> list[str]:
        """It removes the posts that have expired, whatever their work."""
        try:
            posts = [info for info in self._files.list("locks") if _NAME.fullmatch(info.name)]
        except CacheError:
            return []
        expired = self._expired(posts) - self._standing
        for name in expired:
            self._delete(name)
        return [post.name for post in posts if post.name not in expired]

    def _expired(self, posts: list[Info]) -> set[str]:
        """By the server's clock alone, since those of machines differ."""
        steady = time.monotonic()
        self._clock_offset = max([self._clock_offset, *(post.modified - steady for post in posts)])
        self._renewed = {post[:2]: self._renewed.get(post[:2], post.modified) for post in posts}
        now = steady + self._clock_offset
        return {name for (name, _), renewed in self._renewed.items() if now - renewed > EXPIRY_SECONDS}

    def _is_dead(self, name: str) -> bool:
        is_dead = os.access(f"{self._folder}{os.sep}{name}", os.F_OK) and super()._is_dead(name)
        if is_dead:
            self._delete(name)
        return is_dead


class SharedClaim(Claim):
    """The lead in work that other processes may help with. If it ``posts``, it holds among machines too."""

    _turns: ClassVar[dict[tuple[int, str], "SharedClaim"]] = {}  # by process and path

    def __init__(self, store: Store, work: str, posts: bool) -> None:
        super().__init__(f"{folder_of_claims(store)}{os.sep}{checked(work)}")
        self._posts = posts
        self.board = RemoteBoard(store, work) if store.files.remote and posts else Board(store, work)

    def take_turn(self) -> bool:
        """Threads share the function's state, so only one of a process may lead or help."""
        return self._turns.setdefault((os.getpid(), self._path), self) is self

    def take(self) -> bool:
        if not (self.take_turn() and super().take()):
            return False
        if self._posts and not self._win_lead():
            super().release()
            return False
        return True

    def _win_lead(self) -> bool:
        self.board.post("lead")
        has_won = not is_led(self.board.read())
        if not has_won:
            self.board.withdraw("lead")
        return has_won

    def release(self) -> None:
        try:
            self.board.close()
        finally:
            super().release()
            if self.take_turn():
                del self._turns[os.getpid(), self._path]
