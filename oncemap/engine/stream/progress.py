"""How far one stage of a pass has come."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from oncemap.cache import Home
from oncemap.engine.call.pace import Pace
from oncemap.engine.options import MapOptions, unit_of
from oncemap.engine.outside.watcher import News
from oncemap.engine.report import Failure, Report
from oncemap.engine.stream.cursor import Share
from oncemap.engine.stream.occurrences import Occurrences
from oncemap.engine.stream.route import Route
from oncemap.engine.workers.crew import Crew


@dataclass
class Pass:
    """What the rounds of one pass hand on to each other."""

    home: Home
    kind: str
    function: Callable[..., Any]
    options: MapOptions
    share: Share
    report: Report
    is_part: bool  # whether other passes have the rest of its stream's rows, which it never sees
    rows: int = 0  # of the input, that earlier rounds have dealt with
    invocations: int = 0
    calls_tried: int = 0
    failed_calls: int = 0
    errors: list[Failure] = field(default_factory=list)
    has_drifted: bool = False
    has_computed: bool = False
    has_warned_of_samples: bool = False
    pace: Pace | None = None
    occurrences: Occurrences = field(default_factory=Occurrences)
    route: Route = field(default_factory=Route)
    segments: set[str] = field(default_factory=set)  # the files of its own, in which no later call of it can be
    crew: Crew = field(default_factory=Crew)
    crews_news: News | None = None  # a worker tells only once of what counts for all its calls

    @property
    def step(self) -> int:
        """How many rows are reused as one."""
        return self.options["batch_size"] or 1 if unit_of(self.options) == "batch" else 1
