"""Read just enough of each codec's headers to know what a packet shows and what depends on it.

Containers get keyframe flags and the order of pts wrong often enough that neither can justify skipping a packet.
"""

from .av1 import Av1
from .base import Irregular, Syntax
from .h264 import H264
from .hevc import Hevc
from .intra import IntraOnly, Jpeg
from .mpeg import Mpeg2, Mpeg4
from .vpx import Vp8, Vp9

__all__ = ["Irregular", "Syntax", "syntax_for"]

_BY_CODEC: dict[str, type[Syntax]] = {
    "h264": H264,
    "hevc": Hevc,
    "mpeg1video": Mpeg2,
    "mpeg2video": Mpeg2,
    "mpeg4": Mpeg4,
    "vp8": Vp8,
    "vp9": Vp9,
    "av1": Av1,
    "mjpeg": Jpeg,
}


def syntax_for(codec: str, intra_only: bool, extradata: bytes) -> Syntax:
    if codec not in _BY_CODEC and not intra_only:
        raise Irregular(f"{codec} packets do not say which frames they hold")
    return _BY_CODEC.get(codec, IntraOnly)(extradata)
