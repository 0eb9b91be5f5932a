"""One round of a stream's map: a map over the next few rows, which keeps its calls and no whole result."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from oncemap._digests import digest_of
from oncemap._errors import TransformError
from oncemap.cache import History, Manifest, Reason
from oncemap.cache.passing import Passing
from oncemap.engine.call.streamed import Streamed
from oncemap.engine.map.calls import Calls
from oncemap.engine.map.files import Digests
from oncemap.engine.map.kept import Kept
from oncemap.engine.map.miss import Miss
from oncemap.engine.map.results import Result
from oncemap.engine.map.step import Map
from oncemap.engine.outside.watcher import News
from oncemap.engine.stream.cutting import cut_where_wider
from oncemap.engine.stream.progress import Pass
from oncemap.engine.stream.route import Leg
from oncemap.table import Positions


class Round(Map):
    """It ends before the first missing call that is beyond its ``budget``."""

    is_recorded = False  # the pass is, as one run
    store: Passing

    def __init__(self, of: Pass, table: pa.Table, budget: int) -> None:
        self._pass, self._budget = of, budget
        self.error: TransformError | None = None  # what ends the pass, after this round's rows
        self._rows = len(table)  # how many of them it has dealt with, in the end
        self._followed: list[Leg] | None = None
        self._set_up(of.home, of.kind, of.function, of.options, of.report)
        self.store = Passing(self.store)
        self.original = self.store.manifest_of(table)

    def advance(self) -> tuple[Result, int]:
        """Its result, and how many of the table's rows it has dealt with."""
        try:
            with self.cycle():
                self._compute()
        except TransformError as error:
            if not self._miss.end_before_failure():
                raise
            self.error = error
        with self.store.in_memory():
            result = self._miss.result
        if (stop := self._miss.horizon) is not None:
            self._rows = int(self._places[stop * self.job.rows_per_call])
        self._hand_on(result)
        return result, self._rows

    def let_go(self) -> None:
        """Free its rows, once its tables have been taken."""
        self.store.forget_tables()

    def take_key(self) -> None:
        self._make_job()
        of, rows = self._pass, np.arange(self._rows)
        of.pace = of.pace or self.job.pace
        streamed = Streamed(of.rows + rows, of.invocations, of.failed_calls, of.has_drifted)
        limit = of.options["limit"] and max(0, of.options["limit"] - of.calls_tried)
        options = self.job.options | {"limit": limit}
        self.job = self.job._replace(streamed=streamed, pace=of.pace, options=options)
        self._places = rows  # of its input's rows, in the table
        self.files = self._file_digests(first=not of.rows)

    def recall(self) -> bool:
        return False

    def prepare(self) -> str:
        """Passes that are at the same row do each other's work."""
        of = self._pass
        calls: Calls | Kept | None = self._follow_route() if of.share.count == 1 else None
        self._named = calls = calls or Calls(self.job, self.files, of.occurrences)
        if of.share.count > 1 and isinstance(calls, Calls):
            calls = self._take_share(calls)
        skipped = set() if of.options["distinct"] else of.segments
        self._miss = Miss(self.job, self.original, calls, self.mode, self.report, skipped=skipped, crew=of.crew)
        self._miss.forgets_results = not of.has_computed
        self._miss.own_segments = of.segments if of.options["distinct"] else None
        return digest_of(self._miss.calls.scopes.single, self._miss.calls.high[:1].tolist())

    def _follow_route(self) -> Kept | None:
        """The calls of its first rows, if an earlier pass had those and the calls still hold. It ends with them."""
        route = self._pass.route
        route.begin(self.job, may_follow=self.mode.reuses and not self._needs_each_call)
        if (ahead := route.ahead(self.job, self._pass.step)) is None:
            return None
        legs, placed = ahead
        self._rows = sum(leg.rows for leg in legs)
        self._keep_only(np.arange(self._rows))
        kept = Kept(self.job)
        kept.take(placed)
        self._followed = legs if kept.has_all else None
        return kept if kept.has_all else None

    def _keep_only(self, rows: Positions) -> None:
        job, self._places = self.job, rows
        assert job.streamed
        with self.store.in_memory():
            self.original = self.original.select(rows)
        streamed = job.streamed._replace(row_numbers=job.row_numbers(rows))
        self.job = job._replace(input=self.original.only(job.input.columns), streamed=streamed)
        self.files = None if self.files is None else self.files[rows]

    def _take_share(self, calls: Calls) -> Calls:
        share, size = self._pass.share, self.job.rows_per_call
        turns = self.job.row_numbers(self._places) // self._pass.step
        self._keep_only(np.flatnonzero(turns % share.count == share.index))
        if self.job.options["distinct"]:
            return Calls(self.job, self.files, self._pass.occurrences)
        return calls.only(self._places[::size] // size, self.files)

    def take_claim(self) -> None:
        """After a wait it only takes what the other pass has stored, so that their next rounds start together."""
        if self.job.options["limit"] != 0 and not self._followed and not self.claim.take():
            super().take_claim()
            self._budget = 0

    def plan(self, history: History) -> Reason | None:
        together = self._pass.step // self.job.rows_per_call
        self._miss.end_after(self._budget, together)
        reason = super().plan(history)
        if self._pass.crews_news and self._pass.crew.serves(self.job):
            self._miss.collector.usage.add(self._pass.crews_news, is_from_worker=True)
        return reason._replace(is_news=False) if reason and self._pass.has_computed else reason

    def keep(self) -> bool:
        return True

    def _names(self) -> Digests:
        """Those of the calls for the rows that it has dealt with, in its share or not."""
        if isinstance(self._named, Kept):
            return self._named.all_names()
        return np.array(self._named.high[: -(-self._rows // self.job.rows_per_call)])

    def _hand_on(self, result: Result) -> None:
        of, collector = self._pass, self._miss.collector
        if not of.options["distinct"]:
            of.occurrences.add(self._names())
        if of.share.count == 1:
            is_kept = collector.publishes_each_call and not self.error
            of.route.add(self.job, self._miss.found, self._rows, self._followed, is_kept)
        of.route.era = self._miss.new_era or of.route.era
        of.rows += self._rows
        self._warn_of_shared_samples()
        of.invocations += result.invocations
        of.calls_tried += self.rows_tried // self.job.rows_per_call
        of.failed_calls += len(collector.failures)
        of.errors += [] if self.error else result.errors
        of.has_computed |= bool(result.invocations)
        of.has_drifted |= bool(collector.state.drift and collector.state.drift.state)
        made = self._miss.found.uses(np.flatnonzero(collector.computed))
        of.segments.update(os.path.basename(name) for at, (name, _) in self._miss.found.segments.items() if made[at])
        if collector.has_started_again:  # as every later round would
            of.options = of.options | {"workers": 1}
            of.crew.close()
        elif of.crew.serves(self.job) and result.invocations:
            usage = collector.usage
            of.crews_news = News(list(usage.shared), set(), usage.self_seeded, usage.uses_network)

    def _warn_of_shared_samples(self) -> None:
        of, usage = self._pass, self._miss.collector.usage
        may_sample = usage.uses_network or any(seen.aspect == "generator" for seen in usage.shared)
        if of.is_part and may_sample and of.occurrences.has_repeats and not of.has_warned_of_samples:
            of.has_warned_of_samples = True
            self.job.warn(
                f"{self.name} sees only its own shard of a stream that has equal rows, so equal rows in two shards may"
                " share one call.\n  If each needs a sample of its own, let the function read a column that tells them"
                " apart, such as an id."
            )

    def tables(self, result: Result, earlier: pa.Schema | None) -> Iterator[pa.Table]:
        if self.kind == "filter":
            return iter([result.manifest.to_arrow()])
        calls = self.job.calls if self._miss.horizon is None else self._miss.horizon
        return cut_where_wider(result.manifest, calls, self._rows_before, earlier)

    def _rows_before(self, call: int) -> Manifest:
        with self.store.in_memory():
            return self._miss.rows_before(call)

    @property
    def rows_tried(self) -> int:
        collector = self._miss.collector
        return (int(collector.computed.sum()) + len(collector.failed_calls())) * self.job.rows_per_call

    @property
    def rows_in_share(self) -> int:
        """How many rows its result answers for."""
        stop = self._miss.horizon
        return self.original.length if stop is None else stop * self.job.rows_per_call

    @property
    def calling_seconds(self) -> float:
        """For the calls that failed, it is a guess from the others."""
        computed = np.flatnonzero(self._miss.collector.computed)
        return self._miss.found.seconds(computed) * self.rows_tried / max(1, len(computed) * self.job.rows_per_call)

    @property
    def carried(self) -> int:
        return self._miss.found.carried
