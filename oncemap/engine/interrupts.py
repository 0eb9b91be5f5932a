"""Ctrl-C stops the user's function at once, but waits while finished calls are being saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    def __init__(self) -> None:
        self.pending = self._open = False

    def handle(self, *_: object) -> None:
        self.pending = True
        if self._open:
            self._open = False
            raise KeyboardInterrupt

    def _handle_or_insist(self, *_: object) -> None:
        self._open |= self.pending  # a second Ctrl-C does not wait
        self.handle()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Hold Ctrl-C back until the block ends, unless the program handles it in a way of its own."""
        ours = threading.current_thread() is threading.main_thread()
        if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._handle_or_insist)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.pending:
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._open = True
        try:
            if self.pending:
                raise KeyboardInterrupt
            yield
        finally:
            self._open = False
