"""Looking for drift while a map runs, since its calls are published as they are made."""

import time

from oncemap.engine.call.job import Job
from oncemap.engine.drift import Drift


class StateCheck:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.drift: Drift | None = None  # once there is any, no call is published alone
        self.has_new_calls = False  # since the last look
        self.last_seconds = self.total_seconds = 0.0  # what looking took
        self.consequence = ""  # what a change of state means for the workers in use

    def look(self) -> Drift | None:
        if self.has_new_calls and not self.drift and self._job.unit != "dataset":
            started, self.has_new_calls = time.monotonic(), False
            drift = self._job.drift()
            self.last_seconds = time.monotonic() - started
            self.total_seconds += self.last_seconds
            self.note(drift)
        return self.drift

    def note(self, drift: Drift | None) -> None:
        """The warning comes at once, so that the user can answer it before paying for the whole run."""
        if not drift or (self.drift and (self.drift.files or not drift.files)):
            return
        self.drift, name = drift, self._job.name
        if drift.files:
            self._job.warn(f"a file changed while {name} ran, so the result is not kept: {drift}.")
        elif self._job.unit != "dataset":
            self._job.warn(
                f"{name} changed its own state, so only its whole result is kept{self.consequence}: {self.advice()}"
            )

    def files_changed(self) -> bool:
        """Then the calls saw some mixture of old and new, which no key describes. Ask once they are all made."""
        if self.drift or self._job.unit == "dataset":  # nobody has been looking
            self.note(self._job.drift())
        return bool(self.drift and self.drift.files)

    def advice(self) -> str:
        assert self.drift
        if not self.drift.state:
            return f"{self.drift}. Run again once the files are still."
        return (
            f'{self.drift.state[0]}.\n  If that cannot change the result:  ignore=["{self.drift.state[0].variable}"]'
            '\n  If rows depend on earlier rows:    reuse="dataset"'
        )
