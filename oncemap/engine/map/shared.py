"""A map that shares its calls with any other process that starts it, on this machine or another.

take the claim --+-- won: lead the work, from the first call on                          front.py
                 +-- lost: help, from the last call back, then recall the lead's result  helping.py
                           If the lead leaves none, one of the helpers takes the claim.
"""

from oncemap._errors import TransformError
from oncemap.cache import History, Reason
from oncemap.cache.board import Board, SharedClaim, is_led, is_open
from oncemap.engine.map.step import Map
from oncemap.engine.report import Run
from oncemap.inputs import stamps

_HELPED = "another process was making the same calls, and this one helped"


class SharedMap(Map):
    claim: SharedClaim
    _helped_rows = _helped_invocations = 0
    _helped_seconds = 0.0
    _has_given_up = False
    _has_used_job = False  # whether it has made calls since it took the key
    has_lost_state = False  # whether those have changed the state that the key describes

    def claim_for(self, work: str) -> SharedClaim:
        return SharedClaim(self.store, work, posts=self.mode.access == "write")

    @property
    def board(self) -> Board | None:
        """``rate`` and ``limit`` are promises about all the calls, which only one process can keep."""
        can_reuse = self.mode.reuses and self.mode.access == "write" and not self._needs_each_call
        is_limited = self._options["rate"] or self._options["limit"] is not None
        return self.claim.board if can_reuse and not is_limited and self.job.unit != "dataset" else None

    def recall(self) -> bool:
        return self._stored is not None or super().recall()

    def wait_for_claim(self) -> None:
        """It also ends, without the claim, once the lead's result has been recalled."""
        claim = self.claim
        while True:
            posts = claim.board.read()
            if not is_led(posts):
                if self.mode.reuses and self.recall():
                    return
                if claim.take():
                    break
            if self.board and not self._has_given_up and claim.take_turn():
                claim.board.post("helper")
                if is_open(posts):
                    self._help()
            claim.board.pause()
        claim.board.withdraw("helper")
        if self._has_used_job and not self.recall():
            self._start_afresh()

    def _help(self) -> None:
        from oncemap.engine.map.helping import help_lead

        if self._has_used_job:
            self._start_afresh()
        self._miss.plan(History(self.store, self.name, self.key))
        self._has_used_job = True
        done = help_lead(self.claim.board, self._miss.collector, self.report)
        self._helped_rows += done.rows
        self._helped_invocations += done.invocations
        self._helped_seconds += done.seconds
        if done.has_given_up:
            self._has_given_up = True
            self.claim.board.withdraw("helper")

    def _start_afresh(self) -> None:
        """A job tells of what its calls have read only once, so it serves one set of calls."""
        self._has_used_job = False
        with stamps.kept_by(self.stamps):
            drift = self.job.drift()
            self.has_lost_state = bool(drift and drift.state)
            if not self.has_lost_state:
                self.take_key()
        self.prepare()

    def plan(self, history: History) -> Reason | None:
        reason = super().plan(history)
        if reason and self.has_lost_state:
            raise TransformError(
                f"{self.name} changed its own state while it helped another process, which has left no result. So this"
                " process cannot make the calls in order.\n"
                '  Run it again. If rows depend on earlier rows, reuse="dataset" keeps their calls in one process.'
            )
        return reason

    @property
    def _summary(self) -> Run:
        run = super()._summary
        helped = min(self._helped_rows, run.rows_reused)
        return run._replace(
            rows_computed=run.rows_computed + helped,
            rows_reused=run.rows_reused - helped,
            calls=run.calls + self._helped_invocations,
            reason=run.reason or (_HELPED if self._helped_invocations else None),
        )

    def counts(self) -> dict[str, float]:
        return self.counts_of(self._summary, max(0.0, self._result.seconds_saved - self._helped_seconds))
