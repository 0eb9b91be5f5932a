"""Walk a JSON document one value at a time, so that a large array never has to fit in memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from oncemap._errors import InputError
from oncemap.adapters.files import parts, streams
from oncemap.adapters.files.extent import Extent
from oncemap.adapters.files.sources import Source


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {parts.excerpt(key)} twice, and one value would be lost")
    return result


# Not strict: a raw tab inside a string has only one meaning.
DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_BEFORE_OBJECT = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")


def malformed(place: str, error: Exception, text: str = "") -> InputError:
    if isinstance(error, RecursionError):
        return InputError(f"{place}: values are nested deeper than the limit of {parts.MAX_DEPTH} levels.")
    if not isinstance(error, json.JSONDecodeError):
        return InputError(f"{place}: {str(error).partition(';')[0]}.")
    near = error.doc[error.pos : error.pos + 80].partition("\n")[0]
    if not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return InputError(f"{place}: the JSON ends in the middle of a value; the file may be cut short.{text}")
    return InputError(f"{place}: not valid JSON: {error.msg.removesuffix(' at')} at {parts.excerpt(near)}.{text}")


class Scanner:
    """A position in a stream of JSON text."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self._source, self.name = source, source.name
        self._blocks = streams.decoded(source, encoding)
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0
        self.consumed = 0  # Characters in the values read so far.

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.line}"

    def peek(self) -> str:
        """The next character that is not space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        """The value that starts where `peek` stopped."""
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if (error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16) and self._grow():
                    continue
                self._at = error.pos
                raise malformed(self.place, error) from None
            except (ValueError, RecursionError) as error:
                raise malformed(self.place, error) from None
            if end <= len(self._text) - 16 or not self._grow():  # Near the end, a number may go on.
                self.consumed += end - self._at
                self._at = end
                return value

    def members(self) -> Iterator[str]:
        """Stop at each value of an object, giving its key. The caller reads the value."""
        self._take("{")
        more = self.peek() != "}"
        while more:
            if self.peek() != '"':
                raise self._expected('"')
            key = self.value()
            self._take(":")
            self.peek()
            yield key
            if more := self.peek() != "}":
                self._take(",")
        self._take("}")

    def items(self) -> Iterator[tuple[int, Any]]:
        """The line and value of each item of an array."""
        self._take("[")
        more = self.peek() != "]"
        while more:
            yield self.line, self.value()
            if comma := _BEFORE_OBJECT.match(self._text, self._at):  # The usual case, in one step.
                self._at = comma.end()
            elif more := self.peek() != "]":
                self._take(",")
                self.peek()
        self._take("]")

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._expected(mark)
        self._at += 1

    def _expected(self, mark: str) -> InputError:
        return malformed(self.place, json.JSONDecodeError(f"Expecting {mark!r}", self._text, self._at))

    def _grow(self) -> bool:
        """Double the unread text, so that retrying a long value takes linear time. False at the end."""
        unread = len(self._text) - self._at
        if unread > parts.MAX_ROW_BYTES:
            raise streams.too_long(self._source, self.line)
        is_long = unread > parts.BLOCK_BYTES // 2 and self._text[self._at] in '[{"'
        pieces = (self._to_end_of_value() if is_long else []) or self._at_least(
            min(unread, parts.MAX_ROW_BYTES - unread)
        )
        if grown := any(pieces):
            self._line = self.line
            self._text, self._at, self._counted = self._text[self._at :] + b"".join(pieces).decode(), 0, 0
        return grown

    def _at_least(self, size: int) -> list[bytes]:
        pieces = []
        for block in self._blocks:
            pieces.append(block.data)
            size -= len(block.data)
            if size < 0:
                break
        return pieces

    def _to_end_of_value(self) -> list[bytes]:
        """The text that the value here still needs. One past the limit is refused before it is parsed again."""
        extent, pieces = Extent(), []
        for start in range(self._at, len(self._text), parts.BLOCK_BYTES):
            extent.take(self._text[start : start + parts.BLOCK_BYTES].encode())
        while not extent.has_ended and (block := next(self._blocks, None)):
            pieces.append(block.data)
            extent.take(block.data)
            if extent.size > parts.MAX_ROW_BYTES:
                raise streams.too_long(self._source, self.line)
        return pieces
