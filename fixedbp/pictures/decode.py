"""Any picture to 8-bit grey, upright, as a person would see it."""

import io
import warnings
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from fixedbp import limits
from fixedbp.errors import InputError, parsing

Grey: TypeAlias = NDArray[np.uint8]

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP")
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".avif"),
)


def decode(content: bytes) -> Grey:
    if content[4:8] == b"ftyp":
        raise InputError("HEIC and AVIF pictures cannot be read: export it as JPEG or PNG")
    with parsing("picture"):
        image = _open(content)
        limits.PIXELS.check(image.width * image.height)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return from_array(np.asarray(image))
        if image.has_transparency_data:
            return _flatten(image.convert("RGBA"))
        return np.asarray(image.convert("L"))


def _open(content: bytes) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"the picture is past the limit of {limits.PIXELS.most:,} pixels"
        ) from error
    except UnidentifiedImageError as error:
        raise InputError(f"not a picture in a known format ({', '.join(_FORMATS)})") from error


def _flatten(image: Image.Image) -> Grey:
    """Put a background behind transparent parts: white under dark ink, black under light."""
    grey, alpha = image.convert("L"), image.getchannel("A")
    shown = np.asarray(grey)[np.asarray(alpha) > alpha.getextrema()[1] / 2]  # type: ignore[operator]
    # What is shown may be the ink alone, or ink on paper with a transparent margin.
    paper = int(np.median(shown)) if shown.size else 0
    has_paper = shown.size and np.mean(np.abs(shown.astype(np.int16) - paper) > 96) > 0.002
    behind = paper if has_paper else 255 if paper < 128 else 0
    return np.asarray(Image.composite(grey, Image.new("L", image.size, behind), alpha))


def from_array(values: NDArray[Any]) -> Grey:
    """Scale the levels of one picture, or of a whole stack, to 0..255."""
    low, high = min(float(values.min()), 0.0), float(values.max())
    if values.dtype == np.uint8 and high > 1:
        return values
    # Deep files often use part of their range: 0..1, or 10 or 12 bits of 16.
    white = 1.0 if high <= 1 else 255.0 if high <= 255 else 65535.0 if high > 32767 else high
    scaled = (values.astype(np.float32) - low) * (255 / (max(white, high) - low))
    return np.asarray(np.rint(scaled), np.uint8)
