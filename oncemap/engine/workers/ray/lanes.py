"""A lane for each actor. One whose actor has no place yet never gets ready, so the calls go to the others."""

import math
import pickle
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import ray

from oncemap._errors import InputError
from oncemap.engine.call.caller import Outcome
from oncemap.engine.call.job import Job
from oncemap.engine.options import Workers
from oncemap.engine.workers import shipping
from oncemap.engine.workers.foreign import leave_token
from oncemap.engine.workers.lane import DistantLane, Fate, Lane
from oncemap.engine.workers.processes import THREAD_COUNTS
from oncemap.engine.workers.ray.actor import ActorAssignment, HaltNote, OncemapWorker
from oncemap.engine.workers.ray.cluster import Needs, check_connection, check_room
from oncemap.engine.workers.ray.surroundings import Surroundings
from oncemap.table import Positions

_EXIT_SECONDS = 0.5
_ASKING_SECONDS = 1.0
_PATIENCE = 60.0  # how long an actor that has a place may take to start
_RemoteWorker = ray.remote(OncemapWorker)
_teams: "WeakSet[_Team]" = WeakSet()


def ray_lanes(job: Job, workers: Workers, most: int, stack: ExitStack) -> Iterator[Lane]:
    needs, count = Needs(workers.resources), min(most, workers.count)
    check_connection(job.name)
    has_node = check_room(job.name, needs)
    package = shipping.pack(job.for_processes(count), workers.init)
    team = _Team(job.name, needs, has_node, package, Surroundings.here(job.key._reach))
    stack.callback(_teams.discard, team)
    token = leave_token(job, stack)
    thread_counts = dict.fromkeys(THREAD_COUNTS, str(max(1, int(needs.amounts["CPU"]))))
    flags = {"PYTHONOPTIMIZE": str(sys.flags.optimize)} if sys.flags.optimize else {}  # it changes the bytecode
    for rank in range(count):
        env = flags | workers._variables(rank)
        yield RayLane(team, ActorAssignment(job.name, rank, workers.timeout, env, thread_counts, token))


class _Team:
    """The lanes of one map, and what each actor is given. Ray sends that to a node once."""

    def __init__(
        self, name: str, needs: Needs, has_node: bool, package: shipping.Package, surroundings: Surroundings
    ) -> None:
        self._name, self._has_node, self._asked_at = name, has_node, time.monotonic()
        self.needs, self.package, self.surroundings = needs, ray.put(package), surroundings
        self.lanes: WeakSet[RayLane] = WeakSet()
        self.note_activity()
        _teams.add(self)

    def note_activity(self) -> None:
        self.thread, self.waits_since = threading.current_thread(), time.monotonic()

    def placed(self) -> "list[RayLane]":
        return [lane for lane in self.lanes if lane.has_place]

    def ask_for_node(self) -> None:
        """While there is no node for an actor, see now and then whether the autoscaler has given up."""
        if not self._has_node and time.monotonic() > self._asked_at + _ASKING_SECONDS:
            self._has_node, self._asked_at = check_room(self._name, self.needs), time.monotonic()

    def make_room(self) -> None:
        """A stream's stages keep their actors while they take turns on one thread, so one could starve another."""
        resting = [team for team in list(_teams) if team is not self and team.thread is self.thread]
        rivals = [team for team in resting if self.needs.compete_with(team.needs)]
        most_placed = max((team.placed() for team in rivals), key=len, default=[])
        if most_placed and not self.placed() and self._is_kept_out_by(rivals):
            queued = [lane for team in rivals for lane in team.lanes if not lane.has_place]  # they would come first
            for lane in (*queued, most_placed[0]):
                lane.close()
            self.note_activity()

    def _is_kept_out_by(self, rivals: "list[_Team]") -> bool:
        """If they leave enough, an actor is probably starting. After a long wait, others must hold the rest."""
        if time.monotonic() > self.waits_since + _PATIENCE:
            return not self.needs.fit_in(ray.available_resources())
        left = Counter(ray.cluster_resources())
        for team in rivals:
            for _ in team.placed():
                left.subtract(team.needs.amounts)
        return not self.needs.fit_in(left)


class RayLane(DistantLane):
    """It starts an actor whenever it is given a unit and has none."""

    def __init__(self, team: _Team, assignment: ActorAssignment) -> None:
        self._team, self._assignment = team, assignment
        self._actor: Any = None
        self._placement: Future[object] = Future()
        self._future: Future[Outcome] = Future()
        self._calls_sent_at = math.inf  # if the latest unit has any
        self._note, self._posted_notes = HaltNote.new(), list[HaltNote]()
        team.lanes.add(self)

    @property
    def has_place(self) -> bool:
        return self._actor is not None and self._placement.done()

    def submit(self, calls: Positions, seconds: float) -> Future[Outcome]:
        check_connection(self._assignment.name)
        self._team.note_activity()
        package = None
        if self._actor is None:
            self._start()
            package = self._team.package
        elif not len(calls) and self._is_getting_ready():  # since an earlier round of a stream
            return self._future
        self._calls_sent_at = time.monotonic() if len(calls) else math.inf
        self._note, self._future = HaltNote.new(), Future()
        answer = self._actor.serve.remote(calls.tobytes(), seconds, self.rows_for(calls), self._note, package)
        answer.future().add_done_callback(partial(_relay, self._future))
        return self._future

    def _start(self) -> None:
        options = self._team.needs.as_options()
        if self._assignment.env:
            options["runtime_env"] = {"env_vars": dict(self._assignment.env)}
        try:
            self._actor = _RemoteWorker.options(**options).remote(self._assignment, self._team.surroundings)
        except ValueError as error:
            raise InputError(
                f"{self._assignment.name}: Ray refuses a worker that needs {self._team.needs}: {error}"
            ) from error
        self._placement = self._actor.__ray_ready__.remote().future()

    def _is_getting_ready(self) -> bool:
        return self._calls_sent_at == math.inf and not self._future.done()

    def overdue(self) -> bool:
        """Once this process has left the cluster, no answer will come."""
        if ray.is_initialized():
            self._team.ask_for_node()
            self._team.make_room()
        return not ray.is_initialized()

    def replace(self, error: Exception | None) -> Fate:
        """Ray does not say which signal ended an actor. One that died late enough is taken to have timed out."""
        timeout, seconds = self._assignment.timeout, time.monotonic() - self._calls_sent_at
        self.close()
        if timeout and seconds > timeout:
            return Fate.timed_out(timeout)
        return Fate(f"was lost ({_cause(error)})")

    def halt(self) -> None:
        if ray.is_initialized() and not self._future.done() and not self._is_getting_ready():
            self._note.post()
            self._posted_notes.append(self._note)

    def close(self) -> None:
        """An idle actor gets a moment to close its files, and any other is killed."""
        actor, self._actor = self._actor, None
        if actor is None or not ray.is_initialized():
            return
        with suppress(ValueError, ray.exceptions.RayError):  # it was on a cluster that this process has left
            if self._future.done() and self._future.exception() is None:
                ray.wait([actor.__ray_terminate__.remote()], timeout=_EXIT_SECONDS)
            ray.kill(actor)
            while self._posted_notes:
                self._posted_notes.pop().remove()


def _relay(future: Future[Outcome], answer: Future[bytes]) -> None:
    try:
        outcome = pickle.loads(answer.result())
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(outcome)


def _cause(error: Exception | None) -> str:
    """Ray's account is long. Where it holds a traceback, the last line says the most."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    if any("Traceback" in line or line.lstrip().startswith("File ") for line in lines):
        return lines[-1].strip()
    return lines[0].rstrip(".")
