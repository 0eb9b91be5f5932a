"""Pillow: an image by its pixels, whether or not they have been decoded yet."""

import io
import os
from typing import Any

from PIL import Image

from oncemap.fingerprint.reducers.parts import Content, Parts, hide
from oncemap.inputs.local import Local


def _image(image: Any) -> Parts:
    hidden = hide(image, ["filename", "format"])
    file = getattr(image, "filename", "")
    on_disk = bool(file) and os.path.isfile(file)
    frames: object = None
    if getattr(image, "is_animated", False):
        frames = Local(os.fsdecode(file)).file_digest() if on_disk else _encoded(image)
        frames = [frames, image.tell()] if image.tell() else frames
    if getattr(image, "tile", None) and not image.tell() and not image.decoderconfig:
        # Decoding is a change that `draft` would notice, so decode a second copy.
        source = io.BytesIO(image.fp.getvalue()) if isinstance(image.fp, io.BytesIO) else file if on_disk else None
        if source:
            with Image.open(source) as copy:
                copy.load()
                return Parts(_picture(copy, copy.info | image.info) | {"frames": frames}, hidden, typed=False)
    image.load()
    return Parts(_picture(image, image.info) | {"frames": frames}, hidden, typed=False)


def _encoded(image: Any) -> Content:
    """The stream that the other frames will come from."""
    stream = image.fp or image._fp
    position = stream.tell()
    stream.seek(0)
    data = stream.read()
    stream.seek(position)
    return Content(lambda: data)


def _picture(image: Any, info: dict[Any, Any]) -> dict[str, Any]:
    pixels = image.tobytes()
    members = {"mode": image.mode, "size": image.size, "palette": image.getpalette(None), "info": info}
    return members | {"pixels": Content(lambda: pixels), "library": Image.Image}


REDUCERS = {"PIL.Image": _image}
