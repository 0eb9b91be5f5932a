"""Watching for a function that changes what its key describes, by taking the key again."""

import re
import time

from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.report import warn
from oncemap.fingerprint import Change


class StateWatch:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.changes: list[Change] = []  # once there are any, no call is published alone
        self.unchecked = False  # whether calls were made in this process since the last look
        self.seconds = self.spent = 0.0  # what the last look took, and all of them
        self.consequence = ""  # what a change means for the workers in use

    def changed(self) -> bool:
        if self.unchecked and not self.changes and self._job.options.unit != "dataset":
            started, self.unchecked = time.monotonic(), False
            changes = self._job.changes()
            self.seconds = time.monotonic() - started
            self.spent += self.seconds
            self.note(changes)
        return bool(self.changes)

    def note(self, changes: list[Change]) -> None:
        """The warning comes at once, so that the user can answer it before paying for the whole run."""
        if changes and not self.changes:
            self.changes, name = changes, self._job.name
            if moved := _of_files(changes):
                warn(f"a file changed while {name} ran, so the result is not kept: {moved[0]}.")
            else:
                warn(
                    f"{name} changed its own state, so only its whole result is kept{self.consequence}: {self.advice()}"
                )

    def files_changed(self) -> bool:
        """Then the calls saw some mixture of old and new, which no key describes."""
        return bool((self.changes or self._job.options.unit == "dataset") and _of_files(self._job.changes()))

    def advice(self) -> str:
        step = self.changes[0].path.rpartition(" -> ")[2].removeprefix("global ").removeprefix("closure ")
        name = re.split(r"\[|\.\(", step)[0]  # the variable or attribute, not the item or the pickled part within it
        return (
            f'{self.changes[0]}.\n  If that cannot change the result:  ignore=["{name}"]'
            '\n  If rows depend on earlier rows:    reuse="dataset"'
        )


def _of_files(changes: list[Change]) -> list[Change]:
    return [change for change in changes if re.search(r"-> (file|depends_on) ", change.path)]
