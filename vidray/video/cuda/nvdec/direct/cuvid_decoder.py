"""The driver's decoder, which holds a stream's pictures. Making one takes long, and changing its size does not."""

import ctypes
import weakref
from contextlib import suppress

from .....settings.values import Size
from ...card import CHROMA_FORMATS, CODECS
from ...libraries import CUVID, NvidiaError, call, in_context
from ...reuse import Picture
from .structures import SURFACE_FORMATS, DecoderParameters, NewSize, VideoFormat

_ON_THE_ENGINES = 4  # and not in CUDA
_SPARE_SURFACES = 3  # so that a picture seldom waits for an earlier one to be shown or checked


class CuvidDecoder:
    """Owns the driver's handle. The parser's `on_format` changes its size, and keeps `size` up to date."""

    def __init__(self, gpu: int, picture: Picture, room: Size, first: VideoFormat) -> None:
        codec, chroma, bits = picture.format
        coded_size = first.coded_width, first.coded_height
        self.surfaces = first.surfaces + _SPARE_SURFACES
        self.size = NewSize(coded_size=coded_size, output_size=coded_size, surfaces=self.surfaces)
        self._room = max(room[0], first.coded_width), max(room[1], first.coded_height)
        # The output is the whole coded picture. Asked to crop it, the driver would resample an odd width.
        parameters = DecoderParameters(
            coded_size=coded_size,
            output_size=coded_size,
            largest_size=self._room,
            surfaces=self.surfaces,
            codec=CODECS[codec],
            chroma_format=first.chroma_format,
            bits_above_8=first.bits_above_8,
            output_format=SURFACE_FORMATS[chroma] + (bits > 8),
            output_surfaces=1,
            flags=_ON_THE_ENGINES,
        )
        self.handle = ctypes.c_void_p()
        with in_context(gpu):
            call(CUVID, "cuvidCreateDecoder", ctypes.byref(self.handle), ctypes.byref(parameters))
        weakref.finalize(self, _destroy, gpu, self.handle).atexit = False

    def has_room_for(self, other: VideoFormat) -> bool:
        fits = other.coded_width <= self._room[0] and other.coded_height <= self._room[1]
        return fits and other.surfaces <= self.surfaces


def agrees(found: VideoFormat, picture: Picture) -> bool:
    """Whether NVIDIA's parser sees the picture that FFmpeg saw. It may round an odd width up."""
    _, chroma, bits = picture.format
    width, height = picture.size
    is_whole = (found.left, found.top, found.bottom) == (0, 0, height) and found.right in (width, width + width % 2)
    is_coded = width <= found.coded_width and height <= found.coded_height
    return is_whole and is_coded and (found.chroma_format, found.bits_above_8) == (CHROMA_FORMATS[chroma], bits - 8)


def _destroy(gpu: int, handle: ctypes.c_void_p) -> None:
    with suppress(NvidiaError), in_context(gpu):  # a spoilt context refuses, and has already been reported
        call(CUVID, "cuvidDestroyDecoder", handle)
