"""Text for people: counts and escapes in messages, and sizes and ages as they are written."""

import re
from datetime import timedelta

from oncemap._errors import InputError
from oncemap._escapes import escaped as escaped

Size = int | float | str
Age = int | float | str | timedelta

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_NUMBER = r"\s*(\d+\.?\d*(?:e[+-]?\d\d?)?|\.\d+)\s*"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def type_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def to_bytes(size: Size | None, argument: str) -> int | None:
    if size is None or (type(size) is int and size >= 0):
        return size
    found = re.fullmatch(_NUMBER + r"(?:([kmgtp])(i?))?b?\s*", str(size).lower())
    if not found:
        raise InputError(f'{argument} is {size!r}. Give a number of bytes, or a size such as "500MB" or "10GiB".')
    number, prefix, binary = found.groups()
    unit: int = (1024 if binary else 1000) ** " kmgtp".index(prefix or " ")
    return round(float(number) * unit)


def to_seconds(age: Age | None, argument: str) -> float | None:
    if age is None:
        return None
    text = str(age.total_seconds() if isinstance(age, timedelta) else age)
    found = re.fullmatch(_NUMBER + r"([smhdw]?)\s*", text)
    if not found:
        raise InputError(f'{argument} is {age!r}. Give seconds, a timedelta, or an age such as "90m", "12h" or "30d".')
    return float(found[1]) * _SECONDS[found[2]]
