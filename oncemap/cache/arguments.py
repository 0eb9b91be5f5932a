"""Telling, from the keys of two memoized calls, whether the arguments differ or the function was edited."""

from xxhash import xxh3_64_hexdigest

from oncemap.fingerprint import Change, Key

_OF_CODE = ("code", "global ", "closure ")
_PICKED = ("[key ", "file ")


def is_argument(label: str) -> bool:
    return label.startswith("argument ") or label == "self"


def digest(key: Key) -> str:
    """Of a call's arguments alone."""
    rows = key._rows
    digests = [rows[number][0] for label, number in rows[0][3].items() if is_argument(label)]
    return xxh3_64_hexdigest("".join(digests).encode())


def is_new_argument(change: Change, before: Key, after: Key) -> bool:
    """New content in a file of the same name is not, and nor is an edit to another method of ``self``."""
    if not change.labels:  # the root itself has the names of the files among the arguments
        return any(map(is_argument, after._parts()))
    if not change.is_in_argument:
        return False
    if change.labels[-1] == "file content":
        return _names_above(change, before) != _names_above(change, after)
    return not is_edit_of_method(change)


def _names_above(change: Change, key: Key) -> list[str]:
    return [key._rows[0][1], *(part.own_digest for part in key._along(change.labels[:-1]))]


def is_edit_of_method(change: Change) -> bool:
    is_in_code = any(label.startswith(_OF_CODE) for label in change.labels)
    return change.labels[:1] == ("self",) and change.kind == "changed" and is_in_code


def may_be_picked(change: Change) -> bool:
    """Whether other arguments could have caused it, by picking another item or file, as in ``MODELS[name]``."""
    return any(label.startswith(_PICKED) for label in change.labels)
