"""The files in a cache's root: the marker of its format, and the tags that keep backups and git away."""

import os
import re
from contextlib import suppress

from oncemap._errors import CacheError
from oncemap.cache.store.files import Files

FORMAT = 1
FOLDER = f"v{FORMAT}"
MARKER = "/oncemap.json"
MARKER_TEXT = b'{"format": %d, "folder": "%s"}\n' % (FORMAT, FOLDER.encode())
TAGS = {
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n# A cache made by oncemap.\n",
    ".gitignore": b"# A cache made by oncemap.\n*\n",
}


def user_folder() -> str:
    import platformdirs  # only when it is needed: it would take a third of a hit's time

    return platformdirs.user_cache_dir("oncemap")


def is_marked(files: Files) -> bool:
    """Whether the marker is there and sound. The marker of a newer format raises."""
    text = files.read(MARKER) or b""
    if text == MARKER_TEXT:
        return True
    if not text and not files.remote:
        _require_folder(os.path.dirname(files.folder))
    found = re.search(rb'"format":\s*(\d{1,9})', text)
    if found and int(found[1]) > FORMAT and not _is_one_bit_off(text):
        raise CacheError(
            f"the cache at {files.url[: -len(FOLDER) - 1]} has format {int(found[1])}, and this version of oncemap"
            f" knows only format {FORMAT}.\n  Upgrade oncemap, or choose another cache with cache= or $ONCEMAP_CACHE."
        )
    return False


def _require_folder(path: str) -> None:
    """Nothing can be read under a file, which would pass for an empty cache."""
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    if os.path.isfile(path):
        raise CacheError(f"{path} is a file, and a cache needs a folder. Choose one with cache= or $ONCEMAP_CACHE.")


def _is_one_bit_off(text: bytes) -> bool:
    """Damage must not lock anyone out. A real marker gives its number twice, and so differs by more."""
    return len(text) == len(MARKER_TEXT) and (int.from_bytes(text) ^ int.from_bytes(MARKER_TEXT)).bit_count() == 1


def strangers(files: Files) -> list[str]:
    """What a local root holds besides a cache."""
    with suppress(OSError):
        if not files.remote:
            return sorted(set(os.listdir(files.path("/"))) - {FOLDER, MARKER[1:], "remote", *TAGS})
    return []


def mark(files: Files) -> None:
    """A root that holds other things too is not tagged, or backups and git would pass over those."""
    if not files.remote:
        place = "" if strangers(files) else "/"
        for name, text in TAGS.items():
            if files.size(place + name) is None:
                files.write(place + name, [text])
    files.write(MARKER, [MARKER_TEXT])
