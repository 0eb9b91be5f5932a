"""Reading every file against its digest, and following every reference."""

from xxhash import xxh3_128_hexdigest

from oncemap.cache.store import root
from oncemap.cache.store.store import object_name, unsealed
from oncemap.cache.upkeep.reports import Damage
from oncemap.cache.upkeep.survey import MALFORMED, Survey, digest_in, objects_of

_UNRECORDED = ("view", "calls")


def verify(survey: Survey, repair: bool) -> list[Damage]:
    """Repair removes what is damaged and what points at it. Sound calls stay, so a rerun makes only the others."""
    survey.require_cache()
    names = [name for name in survey.infos if not name.startswith(("tmp/", "used/"))]
    problems = dict(zip(names, survey.each(lambda name: _problem(survey, name), names), strict=True))
    bad = {name: problem for name, problem in problems.items() if problem}
    broken = _broken(survey, set(bad))
    found = [Damage(name, problem) for name, problem in sorted((broken | bad).items())]
    if names and not survey.marked:
        found.insert(0, Damage(root.MARKER[1:], "is missing or damaged"))
    if repair and found:
        for name in [*broken, *bad]:
            if name.startswith("pins/"):  # its name is enough to keep the entry
                survey.store.pins.write(digest_in(name), {"dataset": None})
            else:
                survey.files.delete(name)
        root.mark(survey.files)
    return found


def _problem(survey: Survey, name: str) -> str | None:
    data = survey.files.read(name)
    if data is None:  # removed since the listing
        return None
    if name.endswith(".json"):
        return None if isinstance(unsealed(name, data), dict) else "is not the record that was written"
    digest = name.split("-")[1] if name.startswith("calls/") else digest_in(name)
    return None if xxh3_128_hexdigest(data) == digest else "does not match its digest"


def _broken(survey: Survey, bad: set[str]) -> dict[str, str]:
    """The sound files that point at something damaged or missing, those that must go first at the front."""
    needs = {f"entries/{item.entry.id}.json": item.needs for item in survey.items if item.entry.kind not in _UNRECORDED}
    recorded = (f"entries/{digest}.json" for digest in survey.records("entries"))
    broken = {name: "is not a valid entry" for name in recorded if name not in needs}
    for digest, manifest in survey.records("manifests").items():
        try:
            needs[f"manifests/{digest}.json"] = frozenset(objects_of(manifest))
        except MALFORMED:
            broken[f"manifests/{digest}.json"] = "is not a valid manifest"
    needs |= {name: frozenset([object_name(digest_in(name))]) for name in survey.names("calls")}
    for name, names in needs.items():
        # The listing is not of one moment, so what it lacks is asked for again.
        lost = [one for one in sorted(names) if one in bad or (one not in survey.infos and not survey.files.size(one))]
        if lost and survey.files.size(name) is not None:
            broken[name] = f"needs {lost[0]}, which is {'damaged' if lost[0] in bad else 'missing'}"
    return broken
