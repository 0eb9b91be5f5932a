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
from oncemap.cache.mapping.compute import check_budget, compute, invocations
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
    saving = mode() not in ("off", "verify")
    with exclusive(
        job.store, calls.whole, lambda: report.say("waiting for another process that is making the same calls")
    ):
        history = History(job.store, job.name, job.key)
        found, reason, expected = make_plan(job, whole, calls, history)
        collector = Collector(job, calls, found, report, publishing=saving and job.options.unit != "dataset")
        if reason:
            check_budget(job, invocations(job, found.missing()), reason)
            if not expected:
                report.say(f"recomputing, since {reason}")
            history.begin(reason, columns=calls.columns, whole=calls.whole, scope=calls.scope)
            if saving and (job.options.refresh or mode() == "refresh"):
                _forget(job, calls)
            compute(collector, report)
            if mode() == "verify":
                verify.compare(job, whole, stored_calls(job, calls), found)
            compact(job.store, calls, found, collector.keeps_calls)
            saving = saving and not collector.failures and not collector.state.files_changed()
            if saving and not collector.keeps_calls:
                index.publish_all(job.store, overlapped(calls) if job.overlaps else calls.whole, calls, found)
        made = Assembly(job, whole, found).made()
        result = Result(merge(job, whole, made), found.seconds())
        if saving and found.scope != overlapped(calls):  # an entry would serve any kind of worker
            uses = found.uses()
            segments = [name for number, (name, _) in found.segments.items() if uses[number]]
            results.remember(job, whole, entry, made, result, calls.scope, segments)
    computed = np.flatnonzero(collector.computed & (found.shard >= 0))
    spent = float(np.array([shard.seconds for shard in found.shards])[found.shard[computed]].sum())
    counts = job.count_rows(computed), collector.invocations
    return Result(result.frame, result.seconds - spent, *counts, _errors(collector), reason)


def _forget(job: Job, calls: Calls) -> None:
    """Drop all that would be served in preference to refreshed calls."""
    results.forget(job)
    for scope in (calls.whole, overlapped(calls)):
        index.clear(job.store, scope)


def _errors(collector: Collector) -> list[Failure]:
    job, errors = collector.job, []
    for failed in collector.failures:
        error = as_error(job, failed) if isinstance(failed.error, Mismatch) else failed.error
        errors += [Failure(row, error) for row in job.rows_of(failed.calls).tolist()]
    return sorted(errors, key=lambda failure: failure.row)
