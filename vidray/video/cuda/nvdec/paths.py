"""The two ways to NVDEC: which one a stream takes, when its decoder may be reused, and where either has been run."""

from dataclasses import dataclass

from ..card import compute_capability
from ..reuse import Format, Picture

USUAL_FORMAT = ("h264", "420", 8)
_HOPPER = 9
# What has been run on a Hopper card, and found to agree with FFmpeg.
_RUN_ON_BOTH_PATHS = (
    USUAL_FORMAT,
    *(("hevc", "420", bits) for bits in (8, 10, 12)),
    ("hevc", "444", 8),
    ("vp8", "420", 8),
    *(("vp9", "420", bits) for bits in (8, 10)),
)
_RUN_ON_THE_LIBRARY = (*_RUN_ON_BOTH_PATHS, ("mjpeg", "420", 8), ("mjpeg", "422", 8))


def takes_direct_path(gpu: int, asked: str, stream_format: Format) -> bool:
    """`asked` is the value of --nvdec."""
    return asked == "auto" and stream_format in _RUN_ON_BOTH_PATHS and compute_capability(gpu)[0] == _HOPPER


def has_been_run(gpu: int, stream_format: Format) -> bool:
    return stream_format in _RUN_ON_THE_LIBRARY and compute_capability(gpu)[0] == _HOPPER


@dataclass(frozen=True)
class DirectPicture(Picture):
    """For the direct path, whose decoders stay exact at any size for which they have room."""

    @property
    def may_resize(self) -> bool:
        return True

    def may_follow(self, earlier: Picture) -> bool:
        return isinstance(earlier, DirectPicture)


@dataclass(frozen=True)
class LibraryPicture(Picture):
    """For PyNvVideoCodec, whose decoders give wrong pixels without a word after two kinds of change."""

    coded_size: object = None  # equal for streams that differ only in their crop

    @property
    def may_resize(self) -> bool:
        """VP9 of an odd width comes out resampled."""
        return self.format[0] in ("h264", "hevc", "vp8", "vp9") and not self.size[0] % 2

    def may_follow(self, earlier: Picture) -> bool:
        """Where only the crop changes, and not the coded size, a decoder keeps the old crop."""
        if not isinstance(earlier, LibraryPicture) or not (self.may_resize and earlier.may_resize):
            return False
        return self.coded_size is None or self.coded_size != earlier.coded_size
