"""The structures of NVIDIA's Video Codec SDK, each with its name there. Fields that vidray does not use stay zero."""

from ctypes import Structure, c_int, c_int64, c_short, c_ubyte, c_uint

END_OF_STREAM = 1
# A picture's status.
IN_PROGRESS = 1
DAMAGED_FROM = 8
# The format of a decoder's output in 8 bits. The next number is the same in 16.
SURFACE_FORMATS = {"420": 0, "444": 2}
GPU_MEMORY = 2


class VideoFormat(Structure):
    """The start of CUVIDEOFORMAT."""

    _fields_ = (
        ("codec", c_int),
        ("frame_rate", c_uint * 2),
        ("is_progressive", c_ubyte),
        ("bits_above_8", c_ubyte),
        ("chroma_bits_above_8", c_ubyte),
        ("surfaces", c_ubyte),  # how many pictures a decoder must hold
        ("coded_width", c_uint),
        ("coded_height", c_uint),
        ("left", c_int),
        ("top", c_int),
        ("right", c_int),
        ("bottom", c_int),
        ("chroma_format", c_int),
    )


class ParserParameters(Structure):
    """CUVIDPARSERPARAMS."""

    _fields_ = (
        ("codec", c_int),
        ("surfaces", c_uint),
        ("clock_rate", c_uint),
        ("error_threshold", c_uint),
        ("display_delay", c_uint),
        ("unused", c_uint * 5),
        ("user_data", c_int64),
        ("on_format", c_int64),
        ("on_decode", c_int64),
        ("on_display", c_int64),
        ("also_unused", c_int64 * 8),
    )


class Packet(Structure):
    """CUVIDSOURCEDATAPACKET."""

    _fields_ = (("flags", c_int64), ("size", c_int64), ("address", c_int64), ("timestamp", c_int64))


class CodedPicture(Structure):
    """The start of CUVIDPICPARAMS."""

    _fields_ = (("size_in_blocks", c_int * 2), ("surface", c_int))


class ShownPicture(Structure):
    """The start of CUVIDPARSERDISPINFO."""

    _fields_ = (("surface", c_int),)


class DecoderParameters(Structure):
    """CUVIDDECODECREATEINFO."""

    _fields_ = (
        ("coded_size", c_int64 * 2),
        ("surfaces", c_int64),
        ("codec", c_int),
        ("chroma_format", c_int),
        ("flags", c_int64),
        ("bits_above_8", c_int64),
        ("is_intra_only", c_int64),
        ("largest_size", c_int64 * 2),
        ("unused", c_int64),
        ("crop", c_short * 4),
        ("output_format", c_int),
        ("deinterlacing", c_int),
        ("output_size", c_int64 * 2),
        ("output_surfaces", c_int64),
        ("also_unused", c_int64 * 7),
    )


class NewSize(Structure):
    """CUVIDRECONFIGUREDECODERINFO."""

    _fields_ = (("coded_size", c_uint * 2), ("output_size", c_uint * 2), ("surfaces", c_uint), ("unused", c_uint * 27))


class MapParameters(Structure):
    """CUVIDPROCPARAMS."""

    _fields_ = (
        ("is_progressive", c_int),
        ("unused", c_int * 13),
        ("cuda_stream", c_int64),
        ("also_unused", c_int64 * 25),
    )


class DecodeStatus(Structure):
    """CUVIDGETDECODESTATUS."""

    _fields_ = (("status", c_int), ("unused", c_int * 47))


class CopyEnd(Structure):
    """The source or the destination in a CUDA_MEMCPY2D."""

    _fields_ = (
        ("offsets", c_int64 * 2),
        ("memory_type", c_int64),
        ("host_address", c_int64),
        ("address", c_int64),
        ("array", c_int64),
        ("pitch", c_int64),
    )


class Copy(Structure):
    """CUDA's own CUDA_MEMCPY2D."""

    _fields_ = (("source", CopyEnd), ("target", CopyEnd), ("row_bytes", c_int64), ("rows", c_int64))
