"""PIL images to and from the ``{bytes, path}`` cells that ``datasets`` keeps them in."""

import io
import sys
from typing import Any

from oncemap._extras import require

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def is_image(value: object) -> bool:
    library = sys.modules.get("PIL.Image")
    return library is not None and isinstance(value, library.Image)


def encode(image: Any) -> dict[str, Any]:
    """The pixels as they are now, without loss. The file that they came from may have changed, and so may they."""
    file = io.BytesIO()
    if image.mode in _PNG_MODES:
        image.save(file, "PNG", compress_level=1)
    else:
        image.copy().save(file, "TIFF")  # a copy has no tags, which would turn it again when it is opened
    return {"bytes": file.getvalue(), "path": None}


def decode(cell: dict[str, Any], mode: str | None) -> Any:
    """Upright, and in the mode that the feature asks for, as ``datasets`` gives it."""
    library = require("PIL.Image", "a column of images")
    image = library.open(cell["path"] if cell["bytes"] is None else io.BytesIO(cell["bytes"]))
    image.load()
    if image.getexif().get(library.ExifTags.Base.Orientation) is not None:
        image = require("PIL.ImageOps", "a column of images").exif_transpose(image)
    return image.convert(mode) if mode and mode != image.mode else image
