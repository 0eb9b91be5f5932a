"""``key``."""

from oncemap import fingerprint
from oncemap._errors import OncemapError
from oncemap.fingerprint import Key
from oncemap.fingerprint.recipe import Names, Paths
from oncemap.inputs import stamps


def key(obj: object, *, ignore: Names = (), depends_on: Paths = (), version: object = None) -> Key:
    """The key of a function, with all that it depends on, or of any other value.

    Args:
        obj: A function or any value.
        ignore: Names or dotted paths to leave out, as ``Key.explain`` prints them, or ``"package:NAME"``.
        depends_on: Files, folders, globs or URLs that count by content.
        version: Any value, which is added to the key.

    Example:
        >>> oncemap.key(lambda row: row["text"]) == oncemap.key(lambda item: item["text"])
        True
    """
    with stamps.kept_by(keeper := stamps.Keeper(_default_stamps)):
        found = fingerprint.key(obj, ignore=ignore, depends_on=depends_on, version=version)
    keeper.save()
    return found


def _default_stamps() -> stamps.Records | None:
    """The default cache spares a key the reading of large files. A key is the same without it."""
    from oncemap._api.cache import Cache

    try:
        return Cache()._open().stamps
    except OncemapError:
        return None
