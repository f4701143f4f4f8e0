"""H.264's parameter sets."""

from typing import NamedTuple

from .base import Bits, Irregular

SLICE = 1
IDR = 5
SEI = 6
SPS = 7
PPS = 8
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


class Sequence(NamedTuple):
    """What is needed of a sequence parameter set."""

    frame_number_bits: int
    order_type: int
    order_bits: int
    allows_gaps: bool
    frames_only: bool
    coded_size: tuple[int, int]
    picture_format: tuple[object, ...]
    nvdec_obstacle: str | None


def read_sequence(bits: Bits) -> tuple[int, Sequence]:
    profile = bits.take(24) >> 16
    identifier = bits.golomb()
    chroma = 1
    depths = (0, 0)
    lossless = 0
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        chroma = bits.golomb()
        if chroma == 3 and bits.take(1):
            raise Irregular("the colour planes are coded apart")
        depths = (bits.golomb(), bits.golomb())
        lossless = bits.take(1)
        if bits.take(1):
            _skip_scaling_lists(bits, 12 if chroma == 3 else 8)
    frame_number_bits = bits.golomb() + 4
    order_type = bits.golomb()
    order_bits = bits.golomb() + 4 if order_type == 0 else 0
    if max(frame_number_bits, order_bits) > 16:
        raise ValueError
    if order_type == 1:
        _require_coding_order(bits)
    _ = bits.golomb()
    allows_gaps = bits.take(1) == 1
    size = (bits.golomb(), bits.golomb())
    frames_only = bits.take(1) == 1
    bits.take(1 if frames_only else 2)
    crop = [bits.golomb() for _ in range(4)] if bits.take(1) else [0, 0, 0, 0]
    appearance = _read_appearance(bits) if bits.take(1) else None

    obstacles = {
        "cropped at the left or top": crop[0] or crop[2],
        "monochrome": chroma == 0,
        "lossless H.264": lossless,
    }
    obstacle = next((name for name, present in obstacles.items() if present), None)
    picture_format = (chroma, depths, size, frames_only, crop, appearance)
    numbering = (frame_number_bits, order_type, order_bits, allows_gaps)
    return identifier, Sequence(*numbering, frames_only, size, picture_format, obstacle)


def _skip_scaling_lists(bits: Bits, count: int) -> None:
    for index in range(count):
        scale = 8 * bits.take(1)
        for _ in range(16 if index < 6 else 64):
            if scale:
                scale = (scale + bits.signed_golomb()) % 256


def _require_coding_order(bits: Bits) -> None:
    """Order counts of type 1 follow a cycle. Accept those that show pictures as they are coded."""
    always_on_cycle = bits.take(1)
    non_reference_offset = bits.signed_golomb()
    _ = bits.signed_golomb()
    cycle = [bits.signed_golomb() for _ in range(bits.golomb())]
    if not (always_on_cycle and cycle and 0 <= non_reference_offset < min(cycle)):
        raise Irregular("the pictures' order follows a cycle that can reorder them")


def _read_appearance(bits: Bits) -> tuple[int, ...]:
    aspect = bits.take(8) if bits.take(1) else 0
    explicit_aspect = bits.take(32) if aspect == 255 else 0
    if bits.take(1):
        bits.take(1)  # overscan
    if not bits.take(1):
        return aspect, explicit_aspect
    return aspect, explicit_aspect, bits.take(4), bits.take(24) if bits.take(1) else 0
