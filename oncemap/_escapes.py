"""Text that may come from data, made safe to show on a terminal."""

import unicodedata

_JOINERS = "\u200c\u200d"  # part of ordinary Persian, Indic and emoji text


def escaped(text: str) -> str:
    """Text with its control characters, line ends and changes of direction spelt out."""
    if text.isprintable():
        return text
    return "".join(
        one if one.isprintable() or one in _JOINERS or unicodedata.category(one) == "Zs" else ascii(one)[1:-1]
        for one in text
    )


def escaped_lines(message: str) -> str:
    """The same for a message, whose own line breaks stay."""
    return "\n".join(map(escaped, message.split("\n")))
