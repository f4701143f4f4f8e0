"""The numbers that bring PQ, HLG and wide primaries to BT.709 SDR. docs/pictures.md gives the method."""

from dataclasses import dataclass

import numpy as np

SDR_WHITE_NITS = 203
HLG_PEAK_NITS = LEAST_PEAK_NITS = 1000
PQ_PEAK_NITS = 10_000
# SMPTE ST 2084
PQ_M1 = 2610 / 16384
PQ_M2 = 2523 / 32
PQ_C1 = 107 / 128
PQ_C2 = 2413 / 128
PQ_C3 = 2392 / 128

_D65 = (0.3127, 0.3290)
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
# The x and y of red, green and blue.
CHROMATICITIES = {
    "bt709": ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    "bt2020": ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    "bt470bg": ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060)),
    "smpte170m": ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070)),
    "display-p3": _P3,
    "dci-p3": _P3,  # its greenish white is shown as the display's, as an adapted eye sees it
}


@dataclass(frozen=True)
class ColorSpace:
    """What a frame's R, G and B mean, where that is not BT.709 SDR."""

    transfer: str  # "pq", "hlg", or "gamma" for SDR
    primaries: str  # a key of CHROMATICITIES
    peak_nits: float

    @property
    def is_hdr(self) -> bool:
        return self.transfer != "gamma"


@dataclass(frozen=True)
class Curve:
    """BT.2390's curve. It works on PQ values over `peak`: the identity up to `knee`, then a spline to `target`."""

    peak: float
    knee: float
    target: float


def plan_curve(peak_nits: float) -> Curve:
    peak = _pq_signal(peak_nits)
    target = _pq_signal(SDR_WHITE_NITS) / peak
    return Curve(peak, 1.5 * target - 0.5, target)


def to_bt709(primaries: str) -> np.ndarray:
    """The matrix that brings linear R, G and B to BT.709's primaries."""
    return np.linalg.solve(_to_xyz("bt709"), _to_xyz(primaries))


def _to_xyz(primaries: str) -> np.ndarray:
    red, green, blue, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*CHROMATICITIES[primaries], _D65))
    directions = np.column_stack([red, green, blue])
    return np.asarray(directions * np.linalg.solve(directions, white))


def _pq_signal(nits: float) -> float:
    power = (nits / PQ_PEAK_NITS) ** PQ_M1
    return float(((PQ_C1 + PQ_C2 * power) / (1 + PQ_C3 * power)) ** PQ_M2)
