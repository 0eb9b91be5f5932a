"""A quick way to record the commonest use: each of many fast calls opens a small file of its own, by the same route.

Once enough reads along a route have been judged to be their calls' own, the next are not judged again. Their digests
are taken as the file is opened, with no second look, which for so short a call could show nothing new.
"""

import os
import time
from types import FrameType

from xxhash import xxh3_128_hexdigest

from oncemap.inputs.databases import log_suffix_for
from oncemap.inputs.input import Input
from oncemap.inputs.local import READING, SMALL, trusted_stamp

_READS_TO_LEARN, _WITHIN_SECONDS = 32, 0.25
_MOST_ROUTES = 8
Route = list[object]  # the code and the instruction of each frame, from the use out to the call


def route_of(frame: FrameType | None, base: FrameType | None) -> Route:
    route: Route = []
    while frame is not base and frame is not None:
        route += frame.f_code, frame.f_lasti
        frame = frame.f_back
    return route


class Shortcuts:
    def __init__(self) -> None:
        self.known: list[Route] = []
        self._seen: list[tuple[Route, list[float]]] = []  # each with the times of its latest reads

    def learn(self, route: Route, read: Input) -> None:
        """Note a read that was its call's own."""
        times = next((times for seen, times in self._seen if seen == route), None)
        if times is None:
            self._seen = [*self._seen[-_MOST_ROUTES:], (route, times := [])]
        is_small = read.note and int(read.note[1:].partition(",")[0]) < SMALL
        times[:] = [*times[1 - _READS_TO_LEARN :], time.monotonic()] if is_small else []
        if len(times) == _READS_TO_LEARN and times[-1] - times[0] < _WITHIN_SECONDS and route not in self.known:
            self.known.append(route)


def small_file(path: str) -> Input | None:
    """A file's content, or None if it needs more care than this."""
    try:
        descriptor = os.open(path, READING)
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(descriptor)
        content = os.read(descriptor, SMALL) if 0 < status.st_size < SMALL else None
    except OSError:
        return None
    finally:
        os.close(descriptor)
    if content is None or len(content) != status.st_size or log_suffix_for(content):
        return None
    return Input("content", path, xxh3_128_hexdigest(content), trusted_stamp(status))
