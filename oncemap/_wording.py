"""Words and text for messages."""

import unicodedata

_JOINERS = "\u200c\u200d"  # part of ordinary Persian, Indic and emoji text


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def escaped(text: str) -> str:
    """Text with its control characters, line ends and changes of direction spelt out, since it may come from data."""
    if text.isprintable():
        return text
    return "".join(
        one if one.isprintable() or one in _JOINERS or unicodedata.category(one) == "Zs" else ascii(one)[1:-1]
        for one in text
    )


def type_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
