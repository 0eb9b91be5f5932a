"""Find where a long JSON value ends without building it, which takes many times the memory of its text."""

import numpy as np

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")] = 1
_STEPS[list(b"]}")] = -1


class Extent:
    """Takes the text of one array, object or string, piece by piece. It follows only quotes and brackets."""

    def __init__(self) -> None:
        self.size = 0  # In bytes, so far.
        self.has_ended = False
        self._depth, self._in_string, self._in_escape = 0, False, False

    def take(self, piece: bytes) -> None:
        if not piece or self.has_ended:
            return
        if self._in_escape:
            piece = b"_" + piece[1:]
        piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._in_escape = piece.endswith(b"\\")
        codes = np.frombuffer(piece, np.uint8)
        in_string = np.logical_xor.accumulate(codes == ord('"')) ^ self._in_string
        depths = np.cumsum(_STEPS[codes] * ~in_string, dtype=np.int32) + self._depth
        outside = (depths <= 0) & ~in_string
        self.has_ended = bool(outside.any())
        self.size += int(outside.argmax()) + 1 if self.has_ended else len(piece)
        self._depth, self._in_string = int(depths[-1]), bool(in_string[-1])
