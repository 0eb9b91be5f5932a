"""What each step of the last script did, and which changes set that work off."""

from typing import NamedTuple

from oncemap._api import inspecting
from oncemap._api.cache import Cache
from oncemap._lazy import lazy
from oncemap.cache import Record, entries
from oncemap.cache.upkeep.reports import Entry


class Stage(NamedTuple):
    """All the runs of one name in a script."""

    name: str
    unit: str  # "row" or "call"
    computed: int
    reused: int
    seconds: float
    finished: bool
    cause: str | None


class Cause(NamedTuple):
    stages: list[str]  # that it reached directly
    text: str


class LastScript:
    """It has no stages if the last run was made by release 0.1.0, which noted no script."""

    def __init__(self, cache: Cache) -> None:
        self._cache, histories = cache, inspecting.histories(cache)
        script = histories[0]["last"].get("script") if histories else None
        own = (one for one in histories if script and one["last"].get("script") == script and "stage" in one)
        self._histories = sorted(own, key=lambda one: one["stage"]["started"])

    def stages(self) -> list[Stage]:
        return list(map(_stage, self._histories))

    def root_causes(self) -> list[Cause]:
        """A stage whose input changed is not one, if a file or an earlier stage explains that."""
        found: dict[str, list[str]] = {}
        for history in self._histories:
            if not (miss := history["stage"]["miss"]):
                continue
            if miss["origin"] == "first run":
                found.setdefault("a first run", []).append(history["name"])
            elif miss["origin"] != "input":
                found.setdefault(miss["reason"], []).append(history["name"])
            elif source := self._new_source(history):
                found.setdefault(f"new or changed rows in {source.name}", [history["name"]])
            elif not found:
                found[miss["reason"]] = [history["name"]]
        return [Cause(names, text) for text, names in found.items()]

    def _new_source(self, history: Record) -> Entry | None:
        """What a map's rows were read from, if that was first read after the map's previous script."""
        stage = history["stage"]
        name = stage["miss"].get("entry")
        if not name or not stage["ran_before"] or "rows" not in stage["miss"]:
            return None
        entry = next((one for one in self._entries if one.id in (name, entries.watched(name))), None)
        first = entry and inspecting.lineage(self._cache, entry, self._entries)[-1]
        is_new = first and first.entry and first.files and first.entry.created > stage["ran_before"]
        return first.entry if first and is_new else None

    @lazy
    def _entries(self) -> list[Entry]:
        return self._cache.entries()


def _stage(history: Record) -> Stage:
    stage, totals = history["stage"], history["totals"]

    def gain(name: str) -> float:
        return totals.get(name, 0) - stage["totals_before"].get(name, 0)  # type: ignore[no-any-return]

    if "rows" in history["last"] or gain("rows"):
        unit, computed, reused = "row", gain("rows_computed"), gain("rows_reused")
    else:
        unit, computed, reused = "call", gain("runs") - gain("hits"), gain("hits")
    cause = stage["miss"] and stage["miss"]["reason"]
    return Stage(history["name"], unit, int(computed), int(reused), gain("seconds"), history["last"]["finished"], cause)
