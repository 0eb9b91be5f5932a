"""oncemap stats"""

from oncemap._wording import counted
from oncemap.cli import layout
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output


@command("stats", "stats --json")
def stats(cache: Cache, out: Output) -> None:
    """Print the size, hit rate and time saved.

    A hit is a run that computed nothing. Time saved is what the reused calls took when they were made.
    """
    totals = cache.stats()
    about = {
        "entries": f"{totals.entries:,}",
        "size": layout.size(totals.size),
        "hit rate": _share(totals.hits, totals.runs, "run"),
        "rows reused": _share(totals.rows_reused, totals.rows_reused + totals.rows_computed, "row"),
        "calls saved": f"{totals.calls_saved:,}",
        "time saved": layout.duration(totals.seconds_saved),
    }
    hit_rate = totals.hits / totals.runs if totals.runs else None
    out.result(totals._asdict() | {"hit_rate": hit_rate}, layout.fields(about))


def _share(part: int, whole: int, unit: str) -> str:
    return f"{100 * part // whole}% ({part:,} of {counted(whole, unit)})" if whole else "-"
