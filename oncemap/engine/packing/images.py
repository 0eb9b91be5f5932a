"""How Pillow's images are packed: by their pixels, or as the file that they were opened from."""

import io
import os
from typing import Any

from PIL import Image, ImageFile

from oncemap._wording import type_name
from oncemap.engine.packing.packer import Packer, Unpacker
from oncemap.engine.packing.plain import Kind, Unstorable, by_parts, pack_attributes, unpack_attributes

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")  # decoding these starts no other program
_PILLOWS_OWN = {*vars(Image.new("L", (1, 1))), "_exif", "_readonly", "info"}


def _pack_pixels(packer: Packer, image: Any) -> list[Any]:
    data = packer.buffer(image.tobytes())
    palette = image.palette and [image.getpalette(image.palette.mode), image.palette.mode]
    return [image.mode, image.size, data, palette, packer.pack(image.info.get("transparency"))]


def _unpack_pixels(unpacker: Unpacker, mode: str, size: list[int], data: Any, palette: Any, transparency: Any) -> Any:
    image = Image.frombytes(mode, tuple(size), bytes(unpacker.buffer(data)))
    if palette:
        image.putpalette(*palette)
    if transparency is not None:
        image.info["transparency"] = unpacker.unpack(transparency)
    return image


def _pack_whole(packer: Packer, image: Any) -> list[Any]:
    if isinstance(image, ImageFile.ImageFile):
        return ["file", *_pack_file(packer, image)]
    if type(image) is not Image.Image:
        raise Unstorable(f" is a {type_name(type(image))}")
    if _has_other_exif(image, _with_info(image.info)):
        raise Unstorable(' is an image whose EXIF was edited. Set info["exif"] to image.getexif().tobytes()')
    added = {name: value for name, value in vars(image).items() if name not in _PILLOWS_OWN}
    return ["pixels", pack_attributes(packer, added | {"info": image.info}), *_pack_pixels(packer, image)]


def _with_info(info: dict[Any, Any]) -> Any:
    image = Image.new("L", (1, 1))
    image.info = dict(info)
    return image


def _has_other_exif(image: Any, other: Any) -> bool:
    return getattr(image, "_exif", None) is not None and dict(image.getexif()) != dict(other.getexif())


def _pack_file(packer: Packer, image: Any) -> list[Any]:
    """Its class, format and other frames come back only by opening the same bytes."""
    data, frame = _encoded(image), image.tell()
    if image.format not in _FORMATS or not data or not _is_same(image, _opened(data, frame)):
        raise Unstorable(" is an opened image that its file does not give again. Return its .copy()")
    return [pack_attributes(packer, {"filename": image.filename}), packer.buffer(data), frame]


def _encoded(image: Any) -> bytes:
    if image.filename and os.path.isfile(image.filename):
        with open(image.filename, "rb") as file:
            return file.read()
    streams = (vars(image).get(name) for name in ("fp", "_fp"))
    return next((one.getvalue() for one in streams if isinstance(one, io.BytesIO) and not one.closed), b"")


def _opened(data: bytes, frame: int) -> Any:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if frame:
        image.seek(frame)
    return image


def _is_same(image: Any, again: Any) -> bool:
    def seen(one: Any) -> tuple[Any, ...]:
        return one.tobytes(), type(one), one.mode, one.size, one.getpalette(None), one.info

    if seen(image) != seen(again) or _has_other_exif(image, again):
        return False
    return all(name in vars(again) for name in vars(image) if not name.startswith("_"))


def _unpack_whole(unpacker: Unpacker, how: str, attributes: Any, *parts: Any) -> Any:
    image = _opened(bytes(unpacker.buffer(parts[0])), parts[1]) if how == "file" else _unpack_pixels(unpacker, *parts)
    vars(image).update(unpack_attributes(unpacker, attributes))
    if how == "file":
        _decode(image)
    return image


def _decode(image: Any) -> None:
    """While it has a name, Pillow may map the file of that name rather than read the bytes."""
    name, image.filename = image.filename, ""
    image.load()
    image.filename = name


def _rational(numerator: Any, denominator: Any) -> Any:
    from PIL.TiffImagePlugin import IFDRational

    return IFDRational(numerator, denominator)


def _tagged_text(text: str, language: Any, keyword: Any) -> Any:
    from PIL.PngImagePlugin import iTXt

    return iTXt(text, language, keyword)


KINDS = {
    "PIL.Image": Kind(_pack_pixels, _unpack_pixels, lossy=True, exactly="PIL.whole"),
    "PIL.whole": Kind(_pack_whole, _unpack_whole, is_new=True),
    "PIL.IFDRational": by_parts(lambda number: [number.numerator, number.denominator], _rational, is_new=True),
    "PIL.iTXt": by_parts(lambda text: [str(text), text.lang, text.tkey], _tagged_text, is_new=True),
}
