"""A map without a whole result: find the stored calls, make the others, and put the result together."""

import numpy as np

from oncemap.cache import segments
from oncemap.cache.history import History, Reason
from oncemap.cache.manifest import Manifest
from oncemap.engine.call.failures import as_error
from oncemap.engine.call.job import Job
from oncemap.engine.map import index, plan, results, verify
from oncemap.engine.map.assemble import Assembly
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.collector import Collector
from oncemap.engine.map.columns import NewColumns, merge
from oncemap.engine.map.compact import compact
from oncemap.engine.map.compute import compute
from oncemap.engine.map.files import Digests
from oncemap.engine.map.results import Result
from oncemap.engine.modes import Mode
from oncemap.engine.report import Report
from oncemap.engine.run import Failure
from oncemap.table.types import Mismatch


class Miss:
    def __init__(self, job: Job, original: Manifest, files: Digests | None, mode: Mode, report: Report) -> None:
        self._job, self._original, self._mode, self._report = job, original, mode, report
        self.calls = Calls(job, files)
        self._new_columns: NewColumns | None = None
        self._result: Result | None = None

    def plan(self, history: History) -> Reason | None:
        self.found, reason = plan.make_plan(self._job, self._original, self.calls, self._mode, history)
        publishes = self._mode.keeps and self._job.unit != "dataset"
        self.collector = Collector(self._job, self.calls, self.found, self._report, publishes)
        self._makes_calls = reason is not None
        return reason

    def compute(self) -> None:
        if not self._makes_calls:
            return
        if self._mode.keeps and (self._job.options["refresh"] or not self._mode.reuses):
            # These would be served in preference to the refreshed calls.
            results.forget(self._job.store, str(self._job.key))
            segments.clear(self._job.store, self.calls.joint_scope)
            segments.clear(self._job.store, self.calls.overlapped_scope)
        compute(self.collector, self._report)
        compact(self._job.store, self.calls, self.found, self.collector.publishes_each_call)

    def check_drift(self) -> bool:
        return not self._makes_calls or not self.collector.state.files_changed()

    def compare(self) -> None:
        verify.compare(self._job, self._original, plan.stored_calls(self._job, self.calls), self.found)

    def publish(self) -> bool:
        """Publish the calls that hold only together, and say whether the result holds for any kind of worker."""
        if self._makes_calls and not self.collector.publishes_each_call:
            scope = self.calls.overlapped_scope if self._job.overlaps else self.calls.joint_scope
            index.publish_all(self._job.store, scope, self.calls, self.found)
        return self.found.scope != self.calls.overlapped_scope

    @property
    def new_columns(self) -> NewColumns:
        self._new_columns = self._new_columns or Assembly(self._job, self._original, self.found).new_columns()
        return self._new_columns

    @property
    def result(self) -> Result:
        """It is put together last, so that the calls are kept even if their outputs do not fit the input."""
        if self._result is None:
            computed = np.flatnonzero(self.collector.computed & (self.found.shard >= 0))
            saved = self.found.seconds() - self.found.seconds(computed)
            manifest = merge(self._job, self._original, self.new_columns).held()
            rows = self._job.count_rows(computed)
            self._result = Result(manifest, saved, rows, self.collector.invocations, self._errors())
        return self._result

    def _errors(self) -> list[Failure]:
        errors = []
        for failed in self.collector.failures:
            error = as_error(self._job, failed) if isinstance(failed.error, Mismatch) else failed.error
            errors += [Failure(row, error) for row in self._job.rows_of(failed.calls).tolist()]
        return sorted(errors, key=lambda failure: failure.row)
