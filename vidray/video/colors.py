"""What a frame's samples mean, from its tags."""

import struct
from dataclasses import dataclass
from typing import Any

import av

from ..errors import VideoError
from ..plan.color import Encoding, is_hd
from ..plan.tone import CHROMATICITIES, HLG_PEAK_NITS, LEAST_PEAK_NITS, PQ_PEAK_NITS, SDR_WHITE_NITS, ColorSpace
from ..settings import Corrections
from .frames import planar_format, side_data_of

# By their numbers in H.273.
_MATRICES = {1: "bt709", 4: "fcc", 5: "bt601", 6: "bt601", 7: "smpte240m", 8: "ycgco", 9: "bt2020"}
_NO_MATRIX = (0, 2, 3)  # "RGB" on luma and chroma, unspecified and reserved, which players all take for no tag
_OTHER_MATRICES = {
    10: "BT.2020 with constant luminance",
    11: "SMPTE 2085",
    12: "chroma-derived",
    13: "chroma-derived with constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}
_TRANSFERS = {1: "bt709", 6: "smpte170m", 8: "linear", 13: "srgb", 14: "bt2020", 15: "bt2020", 16: "pq", 18: "hlg"}
_PRIMARIES = {1: "bt709", 5: "bt470bg", 6: "smpte170m", 9: "bt2020", 11: "dci-p3", 12: "display-p3"}
_WIDE_PRIMARIES = ("bt2020", "dci-p3", "display-p3")
_UNSPECIFIED = 2
_FULL_RANGE = 2
_DOLBY_VISION_ONLY_TAGS = ("dvh1", "dvhe", "dav1")
_CONVERT = "convert the video to BT.709, PQ or HLG first"
# FFmpeg's structures: MaxCLL and MaxFALL; and after nine fractions, the greatest luminance and whether it is set.
_LIGHT_LEVELS = struct.Struct("2I")
_MASTERING_PEAK = struct.Struct("72x2i4xi")


@dataclass(frozen=True)
class ColorTags:
    """What a stream says of its colours. None where it says nothing."""

    transfer: str | None
    primaries: str | None
    is_untagged: bool  # it has luma and chroma, and names no matrix


def tags_of(frame: Any) -> ColorTags:
    def name(names: dict[int, str], number: int) -> str | None:
        return None if number == _UNSPECIFIED else names.get(number, str(number))

    is_untagged = planar_format(frame.format.name).family == "yuv" and int(frame.colorspace) in _NO_MATRIX
    return ColorTags(name(_TRANSFERS, int(frame.color_trc)), name(_PRIMARIES, int(frame.color_primaries)), is_untagged)


class Colors:
    """The encodings of one stream's frames. The first frame gives the peak of all."""

    def __init__(self, first: av.VideoFrame, codec_tag: str | None, corrections: Corrections) -> None:
        self._corrections = corrections
        side_data = side_data_of(first)
        self._peak_nits = min(max(_stated_peak(side_data), LEAST_PEAK_NITS), PQ_PEAK_NITS)
        # The other profiles have a picture that any player can show, with its usual tags or in the limited range.
        has_dolby_data = side_data.get("DOVI_RPU_BUFFER") is not None and first.color_range == _FULL_RANGE
        if tags_of(first).is_untagged and (has_dolby_data or codec_tag in _DOLBY_VISION_ONLY_TAGS):
            raise VideoError(f"Dolby Vision profile 5: only a Dolby decoder can show its colours; {_CONVERT}")

    def encoding_of(self, frame: av.VideoFrame) -> Encoding:
        planar = planar_format(frame.format.name)
        tags = tags_of(frame)
        if planar.family != "yuv":
            return Encoding(planar.family, True, planar.bits, self._hdr(tags) or self._wide_sdr(tags))
        full_range = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
        return Encoding(self._matrix(frame, tags), full_range, planar.bits, self._hdr(tags) or self._wide_sdr(tags))

    def _matrix(self, frame: av.VideoFrame, tags: ColorTags) -> str:
        number = int(frame.colorspace)
        if number in _MATRICES:
            return _MATRICES[number]
        if number in _NO_MATRIX and self._hdr(tags):
            return "bt2020"  # BT.2100 has no other
        if not tags.is_untagged:
            raise VideoError(f"unsupported colour matrix {_OTHER_MATRICES.get(number, number)}: {_CONVERT}")
        if self._corrections.untagged == "by-size":
            return "bt709" if is_hd(frame.width, frame.height) else "bt601"
        return self._corrections.untagged

    def _wide_sdr(self, tags: ColorTags) -> ColorSpace | None:
        if self._corrections.converts_gamut and tags.primaries in _WIDE_PRIMARIES:
            return ColorSpace("gamma", tags.primaries, SDR_WHITE_NITS)
        return None

    def _hdr(self, tags: ColorTags) -> ColorSpace | None:
        if self._corrections.hdr == "keep" or tags.transfer not in ("pq", "hlg"):
            return None
        primaries = tags.primaries or "bt2020"
        if primaries not in CHROMATICITIES:
            raise VideoError(f"unsupported primaries for HDR: number {primaries} of H.273; use --hdr keep")
        return ColorSpace(tags.transfer, primaries, HLG_PEAK_NITS if tags.transfer == "hlg" else self._peak_nits)


def _stated_peak(side_data: Any) -> float:
    """MaxCLL, or else the mastering display's maximum, in nits. 0 if neither is stated."""
    levels = side_data.get("CONTENT_LIGHT_LEVEL")
    brightest = 0 if levels is None else _LIGHT_LEVELS.unpack_from(bytes(levels))[0]
    if brightest:
        return float(brightest)
    mastering = side_data.get("MASTERING_DISPLAY_METADATA")
    if mastering is None:
        return 0
    numerator, denominator, is_set = _MASTERING_PEAK.unpack_from(bytes(mastering))
    return float(numerator / denominator) if is_set and denominator else 0
