"""oncemap dir"""

from oncemap.cli.command import Cache, command
from oncemap.cli.output import Output, say


@command("dir", "dir --json")
def dir(cache: Cache, out: Output) -> None:
    """Print where the cache is, and what chose it.

    --cache comes first, then $ONCEMAP_CACHE, then the platform's folder for a user's caches.
    """
    setting = "--cache" if cache.chosen_by == "argument" else cache.chosen_by
    out.result({"url": cache.url, "chosen_by": setting}, [cache.url])
    hint = "; --cache or $ONCEMAP_CACHE chooses another" if setting == "default" else ""
    say(f"chosen by {setting}{hint}")
