"""Deleting files in the reverse of the order in which they were written, so that stopping halfway does no harm."""

import os
from collections.abc import Collection

from oncemap._errors import CacheError
from oncemap.cache.store import holds
from oncemap.cache.store.files import failing
from oncemap.cache.store.objects import open_tables
from oncemap.cache.upkeep.survey import Survey, digest_in

_FIRST = ("entries/", "manifests/", "calls/")
_BATCH = 256  # whoever takes a hold waits for one batch at most


def sweep(survey: Survey, doomed: Collection[str]) -> int:
    """Give the bytes freed. An object that has been held or stored again since the survey is spared."""
    files, names = survey.files, sorted(doomed)  # segments go oldest first: an old one never outlasts its successor

    def delete(name: str) -> int:
        if not files.remote:
            open_tables.close(files.path(name))
        try:
            files.delete(name)
        except CacheError:
            if os.name == "nt" and name.endswith(".arrow"):  # it is mapped, and goes another time
                return 0
            raise
        return survey.infos[name].size

    freed = sum(sum(survey.each(delete, [name for name in names if name.startswith(first)])) for first in _FIRST)
    objects = [name for name in names if name.startswith("objects/")]
    for start in range(0, len(objects), _BATCH):
        batch = objects[start : start + _BATCH]
        with failing("read the holds in", files.folder), holds.sweeping(files.folder) as held:
            touched = files.touched(survey.infos[name] for name in batch)
            freed += sum(survey.each(delete, [n for n in batch if n not in touched and digest_in(n) not in held]))
    return freed + sum(survey.each(delete, [name for name in names if not name.startswith((*_FIRST, "objects/"))]))
