"""What Python shares with the machine code of callbacks.py while a passage is fed to NVDEC."""

from ctypes import Structure, c_int64, c_ubyte
from enum import IntEnum

from ...libraries import CUDA, CUVID
from .structures import Copy, DecodeStatus, MapParameters, Packet, VideoFormat

SURFACES_MOST = 256  # a format gives their number in one byte
# What the machine code calls, each with its library and its name there.
DRIVER_FUNCTIONS = {
    "parse": (CUVID, "cuvidParseVideoData"),
    "resize": (CUVID, "cuvidReconfigureDecoder"),
    "decode": (CUVID, "cuvidDecodePicture"),
    "get_status": (CUVID, "cuvidGetDecodeStatus"),
    "map": (CUVID, "cuvidMapVideoFrame64"),
    "unmap": (CUVID, "cuvidUnmapVideoFrame64"),
    "copy": (CUDA, "cuMemcpy2DAsync_v2"),
    "sleep": ("libc.so.6", "usleep"),
}


class Failure(IntEnum):
    """Why the callbacks have stopped."""

    NONE = 0
    OTHER_FORMAT = 1  # than the decoder is set up for
    REFUSED = 2  # by the driver, with a status
    DAMAGE = 3
    MORE_PICTURES = 4
    STALLED = 5


class Functions(Structure):
    """Their addresses."""

    _fields_ = tuple((name, c_int64) for name in DRIVER_FUNCTIONS)


class Value(Structure):
    """For a function to write to."""

    _fields_ = (("value", c_int64),)


class ParserState(Structure):
    """One passage's way through the parser."""

    _fields_ = (
        ("functions", Functions),
        ("parser", c_int64),
        ("decoder", c_int64),
        ("decoder_size", c_int64),  # the address of its NewSize
        ("format", VideoFormat),  # that the decoder has room for
        # The address of a number for each picture, in the order shown. A negative one means that it is not wanted.
        ("keep", c_int64),
        ("pictures", c_int64),
        # The wanted ones of each call are copied here, one after another, with no room between rows or planes.
        ("buffer", c_int64),
        ("capacity", c_int64),
        ("plane_rows", c_int64 * 3),
        # The results.
        ("shown", c_int64),
        ("copied", c_int64),  # in the last call
        ("failure", c_int64),
        ("status", c_int64),
        ("found_format", VideoFormat),
        # For the machine code's own use.
        ("is_unchecked", c_ubyte * SURFACES_MOST),
        ("due", c_ubyte * SURFACES_MOST),  # the surfaces of wanted pictures that are shown, and not yet copied
        ("due_count", c_int64),
        ("packet", Packet),
        ("mapping", MapParameters),
        ("mapped", Value),
        ("pitch", Value),
        ("copy", Copy),
        ("report", DecodeStatus),
    )
