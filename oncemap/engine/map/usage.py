"""What the calls of one run have in common, from whichever worker it is heard."""

from oncemap.engine.call.job import Job
from oncemap.engine.options import Workers
from oncemap.engine.outside.checker import AT_DEFAULTS
from oncemap.engine.outside.draws import GLOBAL
from oncemap.engine.outside.watcher import News
from oncemap.inputs.input import Input


class Usage:
    def __init__(self, job: Job) -> None:
        self._job, self._draws = job, job.checker.draws
        self.shared: list[Input] = list(job.checker.slots.inherited)  # it only grows
        self.in_order: set[str] = set()  # the generators by which each call depends on those before it
        self.lacking: Input | None = None  # a setting or slot that is not the same in every process
        self._known: set[tuple[str, str, str]] = set()
        self._drawn: set[str] = set()
        self.self_seeded: set[str] = set()
        self.uses_network = self.uses_scratch = False

    def add(self, news: News, is_from_worker: bool = False) -> None:
        self._drawn |= news.drawn
        self.self_seeded |= news.self_seeded
        self.uses_network |= news.uses_network
        self.uses_scratch |= news.uses_scratch
        # A client draws for the pauses between its retries. Calls that overlap count a captured generator as state.
        exempt = self.self_seeded | set(GLOBAL if self.uses_network else ())
        exempt |= self._drawn - set(GLOBAL) if self._job.overlaps else set()
        self.in_order |= self._draws.in_order(self._drawn, exempt)
        shared = map(self._as_here, news.shared) if is_from_worker else news.shared
        for seen in (*shared, *self._draws.unseeded(self._drawn - exempt)):
            if seen[:3] not in self._known:
                self._known.add(seen[:3])
                self.shared.append(seen)
                if seen.aspect == "slot" and not self._job.checker.slots.agrees(seen) and is_from_worker:
                    self.lacking = seen

    def forget_slots(self) -> None:
        """What workers filled theirs with says nothing of this process's."""
        slots = self._job.checker.slots
        slots.forget_workers()
        self.shared = [seen for seen in self.shared if seen.aspect != "slot" or seen in slots.inherited]
        self._known = {seen[:3] for seen in self.shared}

    def _as_here(self, seen: Input) -> Input:
        """Settings are this process's, but for those that a worker's ``init`` is there to make."""
        if seen.aspect != "settings":
            return seen
        here, workers = self._job.checker.at_first(seen), self._job.workers
        is_inits = here.state == AT_DEFAULTS and isinstance(workers, Workers) and workers.init
        if here.state != seen.state and not is_inits and not self._job.checker.is_ignored(seen):
            self.lacking = seen
        return here

    def finish(self) -> None:
        """Note where the generators have been left, once all the calls are made."""
        captured = self._drawn - set(GLOBAL)
        self.shared += self._draws.ends(self.in_order | captured)

    def self_seeded_ends(self) -> list[Input]:
        return self._draws.ends((), self._drawn & self.self_seeded)
