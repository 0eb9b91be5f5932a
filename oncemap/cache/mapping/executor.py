"""One map or filter, from top to bottom. All that only a miss needs is imported then: a hit should start quickly."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_hexdigest

from oncemap.cache.cache import mode
from oncemap.cache.frame import Frame
from oncemap.cache.history import History
from oncemap.cache.mapping import results
from oncemap.cache.mapping.job import Job, make_job
from oncemap.cache.mapping.paths import file_digests
from oncemap.cache.mapping.report import Report
from oncemap.cache.options import Codec, MapOptions
from oncemap.cache.run import Run

if TYPE_CHECKING:
    from oncemap.cache.mapping.calls import Words


class Forecast(NamedTuple):
    name: str
    key: str
    rows: int
    rows_to_compute: int
    calls: int
    reason: str | None


def execute(
    whole: Frame, kind: str, function: Callable[..., Any], options: MapOptions, codec: Codec
) -> tuple[Frame, Run]:
    started = time.monotonic()
    job = make_job(whole, kind, function, options, codec)
    report = Report(job.label, job.options.progress)
    files, entry, result = _whole_result(job, whole)
    if result is None:
        from oncemap.cache.mapping.calls import Calls
        from oncemap.cache.mapping.miss import resolve

        result = resolve(job, whole, Calls(job, files), entry, report)
    frame, saved, computed, invocations, errors, reason = result
    reused = whole.length - computed - len(errors)
    seconds = time.monotonic() - started
    run = Run(job.label, str(job.key), whole.length, computed, reused, invocations, list(errors), reason, seconds)
    counts = {"rows_computed": computed, "rows_reused": reused, "rows_failed": len(errors), "calls": invocations}
    savings = {"calls_saved": -(-reused // (job.span * job.pack)), "seconds_saved": saved}
    History(job.store, job.name, job.key).end(reason, counts | savings, entry=entry, rows=run.rows, seconds=seconds)
    if errors:
        report.say(f"left out row {errors[0].row}{' and others' if len(errors) > 1 else ''}: {errors[0].error!r}")
    report.say(str(run).removeprefix(f"{job.label}: "))
    return frame, run


def forecast(whole: Frame, kind: str, function: Callable[..., Any], options: MapOptions, codec: Codec) -> Forecast:
    """What ``execute`` would compute, and why, without a call."""
    from oncemap.cache.mapping.calls import Calls
    from oncemap.cache.mapping.compute import invocations
    from oncemap.cache.mapping.plan import make_plan

    job = make_job(whole, kind, function, options, codec)
    files, _, result = _whole_result(job, whole)
    if result is not None:
        return Forecast(job.name, str(job.key), whole.length, 0, 0, None)
    found, reason, _ = make_plan(job, whole, Calls(job, files), History(job.store, job.name, job.key))
    todo = found.missing()
    return Forecast(job.name, str(job.key), whole.length, job.count_rows(todo), invocations(job, todo), reason)


def _whole_result(job: Job, whole: Frame) -> tuple["Words | None", str, results.Result | None]:
    files = file_digests(job, np.arange(whole.length), first=True) if job.options.file_columns else None
    entry = results.entry_name(job, "" if files is None else xxh3_128_hexdigest(files.tobytes()))
    usable = mode() in ("on", "readonly") and not job.options.refresh
    return files, entry, results.recall(job, whole, entry) if usable else None
