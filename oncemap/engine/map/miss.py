"""A map without a whole result: which calls it must make and why, and the result that comes of them."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from oncemap._errors import TransformError
from oncemap._wording import counted
from oncemap.cache import History, Manifest, Reason, get_positions, segments
from oncemap.cache.acceptances import Earlier
from oncemap.cache.board import Board
from oncemap.engine.call.job import Job
from oncemap.engine.call.outputs import as_error
from oncemap.engine.map import index, placement, results, verify
from oncemap.engine.map.assemble import Assembly
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.carrying import Carrier
from oncemap.engine.map.collector import Collector
from oncemap.engine.map.compaction import compact, gather_strays
from oncemap.engine.map.compute import compute
from oncemap.engine.map.found import Found
from oncemap.engine.map.kept import Kept
from oncemap.engine.map.results import NewColumns, Result, merge
from oncemap.engine.offers import Work
from oncemap.engine.report import Failure, Report
from oncemap.engine.step import Mode
from oncemap.engine.workers.crew import Crew
from oncemap.inputs.input import Input
from oncemap.table import Mismatch, Positions
from oncemap.table.columns import padding_warning

_SHOWN = 3


class Miss:
    """``skipped`` are the files of segments that cannot have its calls. It gets its workers from the ``crew``."""

    def __init__(
        self,
        job: Job,
        original: Manifest,
        calls: Calls | Kept,
        mode: Mode,
        report: Report,
        skipped: Collection[str] = (),
        crew: Crew | None = None,
    ) -> None:
        self._job, self._original, self._mode, self._report = job, original, mode, report
        self._kept = calls if isinstance(calls, Kept) else None
        self.calls = calls.name_the_rest() if isinstance(calls, Kept) else calls
        self._skipped, self._crew = skipped, crew
        self.forgets_results = True  # whether a refresh must still drop the function's whole results
        self.new_era: str | None = None  # if it has replaced calls
        self.own_segments: set[str] | None = None  # those to search even if nothing else is reused
        self.horizon: int | None = None  # only the calls before this one are wanted
        self._budget: tuple[int, int] | None = None
        self._new_columns: NewColumns | None = None
        self._result: Result | None = None

    def end_after(self, calls: int, together: int) -> None:
        """Before the plan: want no result beyond this many missing calls, but for the rest of a batch."""
        self._budget = calls, together

    def end_before_failure(self) -> bool:
        """After an error: want only the results before it, and say whether there are any."""
        self.horizon = self.collector.first_failure.horizon if hasattr(self, "collector") else None
        return bool(self.horizon)

    def plan(self, history: History) -> Reason | None:
        job, only = self._job, None
        self.found, reason = self._stored_calls(history)
        if self._budget and (horizon := self._horizon_for(*self._budget)) < job.calls:
            self.horizon, only = horizon, np.arange(horizon)
            self.found.end_at(horizon)
        is_scratch = self._mode.access == "none" and self.own_segments is not None
        publishes = (self._mode.keeps or is_scratch) and job.unit != "dataset"
        self.collector = Collector(job, self._original, self.calls, self.found, self._report, publishes, only)
        self.collector.crew = self._crew
        self._makes_calls = bool(len(self.collector.missing()))
        return reason if self._makes_calls else None

    def _stored_calls(self, history: History) -> tuple[Found, Reason | None]:
        """Those that will be reused, and why there are others, if there are."""
        job, original, calls, mode = self._job, self._original, self.calls, self._mode
        if not job.calls:
            return Found(calls), None
        if not mode.reuses:
            others = segments.files_of(job.store, calls.scopes.single) - (self.own_segments or set())
            found = index.stored_calls(job, calls, str(job.key), others) if self.own_segments else Found(calls)
            found.newest = max(found.newest, segments.newest_time(found.scope, others))
            return found, Reason(mode.reason, is_news=False)
        start = partial(self._kept.found, calls) if self._kept else None
        found = index.stored_calls(job, calls, str(job.key), self._skipped, start)
        found = Carrier(job, original, calls, mode.keeps).fill(found)
        if callable(test := job.options["refresh"]) and (chosen := _refresh(job, original, calls, found, test)):
            return found, Reason(f"the refresh test chose {counted(chosen, 'row')}", is_news=False)
        return found, _reason(job, calls, history, found) if len(found.missing()) else None

    def _horizon_for(self, budget: int, together: int) -> int:
        missing = self.found.missing()[: self._job.options["limit"]]
        return together * -(-int(missing[budget]) // together) if len(missing) > budget else self._job.calls

    def work_under(self, earlier: Earlier) -> Work:
        """How many of the missing calls another key has, and what they took."""
        missing, carrier = self.found.missing(), Carrier(self._job, self._original, self.calls, publishes=False)
        stored = [(int((it.shard[missing] >= 0).sum()), it.seconds(missing)) for it in carrier.stored_under(earlier)]
        return max(stored, default=(0, 0.0))

    def compute(self, board: Board | None = None) -> None:
        if self._job.options["verify"] and self.found.shards:
            self.collector.invocations += verify.spot_check(
                self._job, self._original, self.calls, self.found, self._report
            )
        if self._makes_calls:
            self._make_calls(board)
        if self._kept and self._job.unit == "row" and not self._job.streamed and self.collector.publishes_each_call:
            gather_strays(self._job.store, self.calls, self.found)

    def _make_calls(self, board: Board | None) -> None:
        replaces = self._mode.keeps and (self._job.options["refresh"] or not self._mode.reuses)
        if replaces and self.forgets_results:
            # These would be served in preference to the refreshed calls.
            results.forget(self._job.store, str(self._job.key))
            segments.clear(self._job.store, self.calls.scopes.joint)
            segments.clear(self._job.store, self.calls.scopes.overlapped)
        try:
            compute(self.collector, self._report, board)
            while len(undone := self._undone()):
                self.found.forget(undone)
                compute(self.collector, self._report)
        finally:
            self.new_era = placement.new_era(self._job) if replaces else None
        self.collector.usage.finish()
        compact(self._job.store, self.calls, self.found, self.collector.publishes_each_call)

    def _undone(self) -> Positions:
        """The reused calls that read a file which the new calls have since written, or a slot filled otherwise."""
        if not any(seen.aspect in ("left", "slot") for seen in self.found.all_inputs()):
            return np.empty(0, np.int64)
        reused = np.flatnonzero((self.found.shard >= 0) & ~self.collector.computed)
        self._job.checker.forget_files()
        return self.found.inputs.read_what_changed(self._job.checker, reused, self.found.shard[reused])

    def inputs(self) -> list[Input]:
        """Those of the whole result. A function that seeds itself left its generator as a loop would, if it was one."""
        collector = self.collector
        ended_as_a_loop = (collector.computed.all() or collector.is_last_call_last) and self._job.workers is None
        return self.found.all_inputs() + (collector.usage.self_seeded_ends() if ended_as_a_loop else [])

    def filled(self) -> list[str]:
        """The function's own variables that its calls changed."""
        drift = self.collector.state.drift
        return list(dict.fromkeys(change.variable for change in drift.state))[:_SHOWN] if drift else []

    def check_drift(self) -> bool:
        return not self._makes_calls or not self.collector.state.files_changed()

    def compare(self) -> None:
        self._job.checker.forget_files()
        stored = index.stored_calls(self._job, self.calls, str(self._job.key))
        beyond_limit = np.setdiff1d(self.found.missing(), self.collector.failed_calls())
        stored.forget(beyond_limit)
        verify.compare(self._job, self._original, stored, self.found)

    def publish(self) -> bool:
        """Publish the calls that hold only together, and say whether the result holds for any kind of worker."""
        if self._makes_calls and not self.collector.publishes_each_call:
            self.calls = self.calls if self.calls.are_all else Calls(self._job, None)
            has_overlapped = self._job.overlaps and self.collector.state.drift and not self.collector.has_started_again
            scope = self.calls.scopes.overlapped if has_overlapped else self.calls.scopes.joint
            index.publish_all(self._job.store, scope, self.calls, self.found)
        return not self.found.has_overlapped

    def _wanted(self) -> Found:
        found = self.found.with_repeats()
        return found if self.horizon is None else found.before(self.horizon)

    def rows_before(self, call: int) -> Manifest:
        """The result that just the earlier calls give, in the types that they alone need."""
        assembly = Assembly(self._job, self._original, self.found.with_repeats().before(call))
        return merge(self._job, self._original, assembly.new_columns())

    @property
    def new_columns(self) -> NewColumns:
        if self._new_columns is None:
            assembly = Assembly(self._job, self._original, self._wanted())
            self._new_columns = assembly.new_columns()
            if assembly.padded:
                self._job.warn(padding_warning(assembly.padded, self._job.name, "schema"))
        return self._new_columns

    @property
    def result(self) -> Result:
        """It is put together last, so that the calls are kept even if their outputs do not fit the input."""
        if self._result is None:
            computed = np.flatnonzero(self.collector.computed[: self.horizon])
            computed = computed[self.found.shard[computed] >= 0]
            saved = self.found.seconds() - self.found.seconds(computed)
            manifest = merge(self._job, self._original, self.new_columns).held()
            rows = self._job.count_rows(computed)
            left_out = self._job.rows_of(np.flatnonzero(self.found.with_repeats().shard[: self.horizon] < 0))
            self._result = Result(manifest, saved, rows, self.collector.invocations, self._errors(), left_out)
        return self._result

    def _errors(self) -> list[Failure]:
        by_call: dict[int, BaseException] = {}
        for failed in self.collector.failures:
            error = as_error(self._job, failed) if isinstance(failed.error, Mismatch) else failed.error
            by_call |= dict.fromkeys(failed.calls.tolist(), error)
        if by_call and (first := self.calls.first) is not None:  # the calls that would have shared its result
            by_call = {call: by_call[first[call]] for call in np.flatnonzero(np.isin(first, list(by_call))).tolist()}
        wanted = (call for call in by_call if self.horizon is None or call < self.horizon)
        errors = [
            Failure(int(self._job.row_numbers(row)), by_call[call]) for call in wanted for row in self._job.rows(call)
        ]
        return sorted(errors, key=lambda failure: failure.row)


def _refresh(job: Job, original: Manifest, calls: Calls, found: Found, test: Callable[..., object]) -> int:
    """Forget the calls with an output row that passes the test, and count those rows."""
    if not found.shards:
        return 0
    assembly = Assembly(job, original, found)
    new = assembly.new_columns()
    chosen = []
    for number, row in enumerate(merge(job, original, new).python_rows()):
        try:
            if test(row):
                chosen.append(number)
        except Exception as error:
            raise TransformError(f"{job.name}: the refresh test raised {error!r} on stored row {number}.") from error
    if chosen and found.hold_together:
        found.forget(np.s_[:])
    elif job.kind == "filter" and new.input_rows:
        found.forget(get_positions(job.store, new.input_rows)[chosen] // job.rows_per_call)
    else:
        found.forget(assembly.call_of_row[chosen])
    return len(chosen)


def _reason(job: Job, calls: Calls, history: History, found: Found) -> Reason:
    if changes := list(found.inputs.changes):
        more = f"; and {len(changes) - _SHOWN:,} more" if len(changes) > _SHOWN else ""
        return Reason("; ".join(changes[:_SHOWN]) + more)
    known = history.known
    if known is None and not found.shards:
        return history.reason()
    if known and known.get("whole") == calls.scopes.joint:
        carries_on = bool(found.shards) and not known.get("finished")
        return history.reason()._replace(is_news=not carries_on)
    if known and known.get("columns") != calls.columns and not found.shards:
        before, now = known.get("columns", {}), calls.columns
        changes = [
            f"input column {name!r} changed: {before.get(name, 'absent')} -> {now.get(name, 'absent')}"
            for name in before | now
            if before.get(name) != now.get(name)
        ]
        return Reason("; ".join(changes), origin="input")
    rows = counted(job.count_rows(found.missing()), "row")
    files = " or the files that they name" if calls.files is not None else ""
    where = {"row": rows, "batch": f"the batches of {rows}", "dataset": "some rows"}[job.unit]
    text = f"input columns {list(calls.columns)}{files} are new or changed in {where}"
    return Reason(text, is_news=False, origin="input")
