"""A map without a whole result: find the stored calls, make the others, and put the result together."""

import numpy as np

from oncemap.cache.cache import mode
from oncemap.cache.frame import Frame
from oncemap.cache.history import History
from oncemap.cache.mapping import index, results, verify
from oncemap.cache.mapping.assemble import Assembly
from oncemap.cache.mapping.calls import Calls
from oncemap.cache.mapping.collector import Collector
from oncemap.cache.mapping.compact import compact
from oncemap.cache.mapping.compute import check_budget, compute
from oncemap.cache.mapping.failures import as_error
from oncemap.cache.mapping.job import Job
from oncemap.cache.mapping.made import merge
from oncemap.cache.mapping.plan import make_plan, overlapped, stored_calls
from oncemap.cache.mapping.report import Report
from oncemap.cache.mapping.results import Result
from oncemap.cache.run import Failure
from oncemap.cache.store.locks import exclusive
from oncemap.cache.types import Mismatch


def resolve(job: Job, whole: Frame, calls: Calls, entry: str, report: Report) -> Result:
    waiting = "waiting for another process that is making the same calls"
    with exclusive(job.store, calls.whole, lambda: report.say(waiting)):
        history = History(job.store, job.name, job.key)
        found, reason, expected = make_plan(job, whole, calls, history)
        saving = mode() not in ("off", "verify")
        collector = Collector(job, calls, found, report, publishing=saving and job.options.unit != "dataset")
        concurrent = False
        if reason:
            check_budget(job, found.missing(), reason)
            if not expected:
                report.say(f"recomputing, since {reason}")
            history.begin(reason, columns=calls.columns, whole=calls.whole, scope=calls.scope)
            if saving and (job.options.refresh or mode() == "refresh"):
                results.forget(job)
            concurrent = compute(collector, report) and bool(collector.changes)
        if mode() == "verify":
            verify.compare(job, whole, stored_calls(job, calls), found)
        saving &= not collector.failures and not collector.moved_files()
        together = bool(collector.changes) or job.options.unit == "dataset"
        if reason:
            compact(job.store, calls, found, collector.publishing and not together)
        if reason and saving and together:
            index.publish_all(job.store, overlapped(calls) if concurrent else calls.whole, calls, found)
        made = Assembly(job, whole, found).made()
        result = Result(merge(job, whole, made), found.seconds())
        if saving and not concurrent and not any(overlapped(calls) in name for name, _ in found.segments.values()):
            uses = found.uses()
            segments = [name for number, (name, _) in found.segments.items() if uses[number]]
            results.remember(job, whole, entry, made, result, calls.scope, segments)
    computed = np.flatnonzero(collector.computed & (found.shard >= 0))
    saved = found.seconds() - float(np.array([shard.seconds for shard in found.shards])[found.shard[computed]].sum())
    return result._replace(
        seconds=saved,
        computed=job.count_rows(computed),
        invocations=collector.invocations,
        errors=_errors(collector),
        reason=reason,
    )


def _errors(collector: Collector) -> list[Failure]:
    job, errors = collector.job, []
    for failed in collector.failures:
        error = as_error(job, failed) if isinstance(failed.error, Mismatch) else failed.error
        errors += [Failure(row, error) for row in job.rows_of(failed.calls).tolist()]
    return sorted(errors, key=lambda failure: failure.row)
