"""What a photo's own header says, and its colours in sRGB. FFmpeg reads the profile, and does not apply it."""

import io
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms

from ..errors import VideoError

_HEADER_MARKS = (b"Exif", b"eXIf", b"EXIF", b"ICC_PROFILE", b"iCCP", b"ICCP")
_TIFF_MARKS = (b"II*\0", b"MM\0*")
_SAME_LEVELS = 2  # by which the many profiles that call themselves sRGB differ
_UPRIGHT = 1
# Pillow raises all of these on a header that it cannot read. FFmpeg then has the last word on the picture.
_UNREADABLE = (OSError, SyntaxError, ValueError, TypeError, ImageCms.PyCMSError, Image.DecompressionBombError)


class PhotoHeader(NamedTuple):
    """The facts in which the photos of one folder may differ."""

    orientation: int = _UPRIGHT  # as EXIF numbers it
    profile: bytes | None = None  # None for sRGB


def header_of(data: bytes, header_bytes: int | None = None) -> PhotoHeader:
    """`header_bytes` says where the header ends, if that is known."""
    head = data[:header_bytes]
    if data.startswith(_TIFF_MARKS) or any(mark in head for mark in _HEADER_MARKS):
        with suppress(*_UNREADABLE), Image.open(io.BytesIO(data)) as image:
            if image.format == "TIFF" and (pages := getattr(image, "n_frames", 1)) > 1:
                raise VideoError(
                    f"a TIFF of {pages} pages, which FFmpeg does not read; save them as a folder of frames"
                )
            orientation = image.getexif().get(ExifTags.Base.Orientation, _UPRIGHT)
            profile = image.info.get("icc_profile")
            return PhotoHeader(orientation, profile if profile and _changes_colours(profile) else None)
    return PhotoHeader()


def in_srgb(data: bytes, profile: bytes) -> np.ndarray | None:
    """The photo as RGB, or RGBA if it has alpha. None if the profile is not for this kind of picture."""
    with suppress(*_UNREADABLE), Image.open(io.BytesIO(data)) as image:
        transform = _transform(profile)
        if (image.mode == "CMYK") != (transform.input_mode == "CMYK"):
            return None
        picture = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image
        if transform.input_mode == "L" and Image.getmodebase(picture.mode) != "L":
            return None
        colours = transform.apply(picture.convert(transform.input_mode))
        if picture.has_transparency_data:
            colours.putalpha(picture.convert("RGBA").getchannel("A"))
        return np.asarray(colours)
    return None


@lru_cache(8)
def _transform(profile: bytes) -> Any:
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
    return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")


@lru_cache(8)
def _changes_colours(profile: bytes) -> bool:
    try:
        transform = _transform(profile)
    except _UNREADABLE:  # viewers pass over a broken profile too
        return False
    levels = np.arange(32, 256, 32, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    swatches = Image.fromarray(colours).convert(transform.input_mode)
    difference = np.asarray(transform.apply(swatches), int) - np.asarray(swatches.convert("RGB"))
    return bool(np.abs(difference).max() > _SAME_LEVELS)
