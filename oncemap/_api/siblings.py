"""What tells apart the entries that share a name."""

from collections import defaultdict

from oncemap._api import inspecting
from oncemap._api.cache import Cache
from oncemap.cache import Record, arguments
from oncemap.cache.upkeep.reports import Entry
from oncemap.cache.upkeep.survey import Survey
from oncemap.fingerprint import Key

_PREFIXES = ("argument ", "fn_kwargs.", "global ", "closure ", "default ", "option ")
_DIGITS = 6
_USED = "used"  # the state of the files and all else that its calls were seen to use


def listing(cache: Cache, name: str | None) -> list[tuple[Entry, str]]:
    """Entries, each with the arguments of its call and whatever else differs from the others of its name."""
    survey = cache._survey()
    listed = [item.entry for item in survey.items if name in (None, item.entry.name)]
    by_name = defaultdict(list)
    for entry in listed:
        if entry.key:
            by_name[entry.name].append(entry)
    texts: dict[str, str] = {}
    for siblings in by_name.values():
        if len(siblings) > 1 or siblings[0].kind == "memo":
            texts |= _told_apart(cache, survey, siblings)
    return [(entry, texts.get(entry.id, "")) for entry in listed]


def _told_apart(cache: Cache, survey: Survey, siblings: list[Entry]) -> dict[str, str]:
    """By their arguments; those that share them by the rest of their keys; and then by what they read."""
    records = survey.records("entries")
    parts = {entry.id: _parts(cache, entry, records.get(entry.id, {})) for entry in siblings}
    varied = _differing(list(parts.values()))
    shown = {}
    for name, own in parts.items():
        given = filter(arguments.is_argument, own)
        shown[name] = sorted(given, key=lambda label: label not in varied)  # a narrow terminal cuts off the last
    for is_wanted in (lambda label: label != _USED, lambda label: label == _USED):
        alike = defaultdict(list)
        for name, own in parts.items():
            alike[frozenset((label, own[label]) for label in shown[name])].append(name)
        for names in alike.values():
            labels = list(filter(is_wanted, _differing([parts[name] for name in names])))
            for name in names:
                shown[name] += [label for label in labels if label in parts[name]]
    return {name: ", ".join(_pair(label, own[label]) for label in shown[name]) for name, own in parts.items()}


def _differing(parts: list[dict[str, str]]) -> list[str]:
    labels = dict.fromkeys(label for own in parts for label in own)
    return [label for label in labels if len({own.get(label) for own in parts}) > 1]


def _parts(cache: Cache, entry: Entry, record: Record) -> dict[str, str]:
    key = Key.from_json(record["tree"]) if "tree" in record else inspecting.stored_key(cache, entry.key)
    parts = {label: part.brief for label, part in key._parts().items() if part.digest} if key else {}
    digests = {"key": None if parts else entry.key, "input": record.get("input"), _USED: record.get("state")}
    return parts | {label: f"#{digest[:_DIGITS]}" for label, digest in digests.items() if digest}


def _pair(label: str, value: str) -> str:
    prefix = next((prefix for prefix in _PREFIXES if label.startswith(prefix)), "")
    return f"{label.removeprefix(prefix)}={value.removeprefix('bytecode')}"
