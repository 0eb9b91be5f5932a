"""One map or filter. All that only a miss needs is imported then, since a hit should start quickly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oncemap._wording import counted
from oncemap.cache import History, Home, Manifest, Reason, Record, entries, get_positions, lineage, segments
from oncemap.cache.acceptances import Earlier, Reading
from oncemap.cache.board import Board
from oncemap.cache.positions import LEAST_AS_BITS
from oncemap.engine.call.job import make_job
from oncemap.engine.checked import CheckedStep, Unusable
from oncemap.engine.latest import set_last_run
from oncemap.engine.map import results
from oncemap.engine.map.files import Digests, file_digests
from oncemap.engine.map.results import Result
from oncemap.engine.offers import Work
from oncemap.engine.options import MapOptions, updated
from oncemap.engine.report import Report, Run
from oncemap.engine.wrapper import configuration, name_of
from oncemap.fingerprint import Key
from oncemap.table import Positions


class Forecast(NamedTuple):
    name: str
    key: str
    rows: int
    rows_to_compute: int
    calls: int
    reason: str | None


class Map(CheckedStep):
    """``original`` is the input with all its columns. A map that is ``nested`` leaves warning to the step around it."""

    def __init__(
        self,
        home: Home,
        original: Manifest,
        kind: str,
        function: Callable[..., Any],
        given: MapOptions,
        nested: bool = False,
    ) -> None:
        function, attached = configuration(function, kind)
        options = updated(attached, given)
        self._set_up(home, kind, function, options, Report(options["desc"] or name_of(function), options["progress"]))
        self.original, self._nested = original.moved(self.store), nested

    def _set_up(self, home: Home, kind: str, function: Callable[..., Any], options: MapOptions, report: Report) -> None:
        super().__init__(home, name_of(function), report)
        self.kind, self._function, self._options, self._nested = kind, function, options, False
        self._stored: Result | None = None
        self.uses_network, self.self_seeded = False, set[str]()
        if self._options["refresh"] is True and self.mode.access != "none":
            self.mode = self.mode._replace(reuses=False, reason="refresh was asked for")

    def run(self) -> tuple[Manifest, Run]:
        with self.cycle() as missed:
            if missed:
                self._compute()
        self.tell_of(run := self._summary)
        return self._result.manifest, run

    def tell_of(self, run: Run) -> None:
        set_last_run(run)
        if run.errors:
            others = " and others" if len(run.errors) > 1 else ""
            self.report.say(f"left out row {run.errors[0].row}{others}: {run.errors[0].error!r}")
        self.report.say(run._outcome())
        if run.errors and not run.rows_computed and not run.rows_reused:
            self.job.warn(f"every call of {self.name} failed, so its result has no rows: {run.errors[0].error!r}")

    @property
    def left_out(self) -> Positions:
        """The input rows that have no result."""
        return self._result.left_out

    def dropped_rows(self) -> Positions:
        """Those, and the rows that a filter did not keep."""
        if self.kind == "map":
            return self.left_out
        kept = self._kept_rows if self._stored else self._miss.new_columns.input_rows
        assert kept
        return np.delete(np.arange(self.original.length), get_positions(self.store, kept))

    @property
    def board(self) -> Board | None:
        """Where other processes may offer to make some of its calls."""
        return None

    def _compute(self) -> None:
        miss = self._miss
        miss.compute(self.board)
        self.inputs = miss.inputs()
        self.uses_network, self.self_seeded = miss.collector.usage.uses_network, miss.collector.usage.self_seeded
        if not miss.collector.computed.any():
            self.reuse(self.inputs)
            return
        self.pass_on(only_to_enclosing=True)
        if (~miss.collector.computed & (miss.found.shard >= 0)).any():
            self.tell_of_skipped()

    def forecast(self) -> Forecast:
        """What ``run`` would compute, and why, without a call."""
        self.take_key()
        about = self.name, str(self.key), self.original.length
        if self.mode.reuses and self.recall():
            return Forecast(*about, 0, 0, None)
        self.prepare()
        reason = self._miss.plan(History(self.store, self.name, self.job.key))
        todo = self._miss.collector.missing()
        return Forecast(*about, self.job.count_rows(todo), self.job.count_invocations(todo), reason and reason.text)

    def take_key(self) -> None:
        self._make_job()
        self.files = self._file_digests(first=True)
        self.entry = results.entry_name(self.job, self.files)

    def _make_job(self) -> None:
        self.job = make_job(self.original, self.kind, self.name, self._function, self._options, self._nested)
        self.key, self.checker = self.job.key, self.job.checker

    def _file_digests(self, first: bool) -> Digests | None:
        has_files = self.job.options["file_columns"]
        return file_digests(self.job, np.arange(self.original.length), first) if has_files else None

    @property
    def _needs_each_call(self) -> bool:
        return bool(self._options["refresh"] or self._options["verify"])

    def recall(self) -> bool:
        return not self._needs_each_call and super().recall()

    def load(self, record: Record) -> None:
        if entries.is_unwatched(record) and segments.any_marked(segments.listed(self.store, record["scope"])):
            raise Unusable("release 0.1 stored its result, and did not watch the calls")
        self._stored = results.load(self.job, self.original, record)
        self._kept_rows = results.kept_rows(record)
        if record["input"] != self.original.digest:
            lineage.note(self._stored.manifest.digest, self.entry, self.original.digest)

    def prepare(self) -> str:
        from oncemap.engine.map.calls import Calls
        from oncemap.engine.map.kept import Kept
        from oncemap.engine.map.miss import Miss
        from oncemap.engine.map.placement import era_of, is_worthwhile

        self._era = era_of(self.job) if is_worthwhile(self.job) else None
        may_keep = self.mode.reuses and not self._needs_each_call and is_worthwhile(self.job)
        kept = Kept.from_recent(self.job) if may_keep else None
        self._miss = Miss(self.job, self.original, kept or Calls(self.job, self.files), self.mode, self.report)
        return self._miss.calls.scopes.joint

    def take_claim(self) -> None:
        if self._options["limit"] != 0:  # a look at what is done need not wait for the run that is doing it
            super().take_claim()

    def plan(self, history: History) -> Reason | None:
        calls, reason = self._miss.calls, self._miss.plan(history)
        self.has_carried = bool(self._miss.found.carried)
        if not self.job.streamed:
            self.tell_of_carried(self._miss.found.carried)
        if reason:
            reason = self.with_offer(reason, history)
            self.job.check_budget(self.job.count_invocations(self._miss.collector.missing()), reason.text, reason.offer)
        self.about = {
            "columns": calls.columns,
            "whole_row": self.job.is_given_whole_row,
            "whole": calls.scopes.joint,
            "scope": calls.scopes.single,
        }
        return reason

    def tell_of_carried(self, calls: int) -> None:
        if calls:
            self.report.say(f"carried over {counted(calls, 'call')} from an earlier key")

    def work_under(self, earlier: Key, run: Record) -> Work:
        return self._miss.work_under(Earlier(str(earlier), [Reading.of(run)], []))

    def work_seconds(self) -> float:
        return self._stored.seconds_saved if self._stored else self._miss.found.seconds()

    def check_drift(self) -> bool:
        return self._miss.check_drift()

    def compare(self) -> None:
        self._miss.compare()

    def keep(self) -> bool:
        if len(self._miss.found.missing()):
            if self._miss.collector.computed.any() and not self._miss.collector.publishes_each_call:
                self.report.say("the calls are not kept, since they hold only together and some rows have no result")
            return False
        if self._miss.publish():
            self._remember_result()
        return True

    def _remember_result(self) -> None:
        from oncemap.engine.map import placement

        job, found, columns, scope = self.job, self._miss.found, self._miss.new_columns, self._miss.calls.scopes.single
        detail = results.describe(job, self.original, columns, found.seconds())
        detail |= {"scope": scope, "segments": found.segments_in_use(), "fills": self._miss.filled()}
        placed, its_refs = placement.describe(job, found, self._miss.new_era or self._era)
        manifest = self._result.manifest
        self.is_for_later_releases = manifest.length >= LEAST_AS_BITS
        self.remember_with_inputs(self.entry, manifest, [*columns.refs, *found.objects, *its_refs], **detail, **placed)
        if placed:
            placement.announce(job, scope, self.entry)

    @property
    def _result(self) -> Result:
        return self._stored or self._miss.result

    @property
    def _summary(self) -> Run:
        rows, (_, _, computed, invocations, errors, left_out) = self.original.length, self._result
        counts = rows, computed, rows - computed - len(left_out), invocations
        reason = self.reason and self.reason.text
        return Run(self.report.label, str(self.key), *counts, list(errors), reason, self.report.seconds)

    def counts(self) -> dict[str, float]:
        return self.counts_of(self._summary, self._result.seconds_saved)

    def counts_of(self, run: Run, seconds_saved: float) -> dict[str, float]:
        counts = {name: getattr(run, name) for name in ("rows", "rows_computed", "rows_reused", "rows_failed", "calls")}
        calls_saved = -(-run.rows_reused // (self.job.rows_per_call * self.job.calls_per_invocation))
        return counts | {"calls_saved": calls_saved, "seconds_saved": seconds_saved}
