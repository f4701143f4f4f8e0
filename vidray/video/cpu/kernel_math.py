"""The CPU kernel's work on one value: tone mapping, and half-precision floats. Numba compiles it.

It calls no library and has no loops, so that the compiler can take eight pixels at a time.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32

from ...plan import tone
from ..native.primitives import inlined

_M1, _M2, _C1, _C2, _C3 = map(f32, (tone.PQ_M1, tone.PQ_M2, tone.PQ_C1, tone.PQ_C2, tone.PQ_C3))
_PQ_PEAK, _HLG_PEAK, _SDR_WHITE = map(f32, (tone.PQ_PEAK_NITS, tone.HLG_PEAK_NITS, tone.SDR_WHITE_NITS))
# BT.2100.
_HLG_A = f32(0.17883277)
_HLG_B = f32(0.28466892)
_HLG_C = f32(0.55991073)
_HLG_GAMMA = f32(1.2)  # of a display of 1,000 nits
_ZERO = f32(0)
_HALF = f32(0.5)
_ONE = f32(1)
_TINY = f32(1e-20)
_LN_2 = f32(math.log(2))
_LOG2_E = f32(1 / math.log(2))
_MANTISSA_BITS = 23
_BITS_OF_ROOT_HALF = int(f32(math.sqrt(0.5)).view(i32))


@inlined
def clamp(value: Any, high: Any) -> Any:
    value = value if value > _ZERO else _ZERO
    return value if value < high else high


@inlined
def _log2(value: Any) -> Any:
    """Splits off a power of two that leaves about 0.7 to 1.4, and takes the series of 2 atanh for that."""
    bits = f32(value).view(i32)
    exponent = i32(i32(bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS)
    rest = i32(bits - (exponent << _MANTISSA_BITS)).view(f32)
    ratio = (rest - _ONE) / (rest + _ONE)
    square = ratio * ratio
    series = _ONE + square * (f32(1 / 3) + square * (f32(1 / 5) + square * f32(1 / 7)))
    return f32(exponent) + (_LOG2_E + _LOG2_E) * ratio * series


@inlined
def _exp2(value: Any) -> Any:
    value = value if value > f32(-100) else f32(-100)
    biased = i32(value + f32(127.5))  # the nearest whole exponent, as a float stores it
    x = (value - (f32(biased) - f32(127))) * _LN_2
    series = _ONE + x * (
        _ONE + x * (_HALF + x * (f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))))
    )
    return series * i32(biased << _MANTISSA_BITS).view(f32)


@inlined
def _power(base: Any, exponent: Any) -> Any:
    return _exp2(exponent * _log2(base if base > _TINY else _TINY))


@inlined
def pq_nits(signal: Any) -> Any:
    root = _power(signal, _ONE / _M2)
    return _PQ_PEAK * _power((root - _C1) / (_C2 - _C3 * root), _ONE / _M1)


@inlined
def _pq_signal(nits: Any) -> Any:
    power = _power(nits / _PQ_PEAK, _M1)
    return _power((_C1 + _C2 * power) / (_ONE + _C3 * power), _M2)


@inlined
def hlg_nits(signal: Any) -> Any:
    bright = (_exp2((signal - _HLG_C) / _HLG_A * _LOG2_E) + _HLG_B) / f32(12)
    scene_light = bright if signal > _HALF else signal * signal / f32(3)
    return _HLG_PEAK * _power(scene_light, _HLG_GAMMA)


@inlined
def dimming(nits: Any, peak: Any, knee: Any, target: Any) -> Any:
    """The factor by which BT.2390's curve lowers this much light."""
    signal = clamp(_pq_signal(nits) / peak, _ONE)
    along = (signal - knee) / (_ONE - knee)
    rest = _ONE - along
    # The Hermite spline that leaves the knee with a slope of 1, and arrives level at the target.
    spline = knee + along * rest * rest * (_ONE - knee) + along * along * (f32(3) - along - along) * (target - knee)
    lowered = pq_nits(spline * peak) / (nits + _TINY)
    return lowered if signal > knee else _ONE


@inlined
def sdr_nits(signal: Any) -> Any:
    return _SDR_WHITE * _power(signal, f32(2.4))


@inlined
def sdr_signal(nits: Any) -> Any:
    return _power(nits / _SDR_WHITE, f32(1 / 2.4))


@inlined
def half_bits(value: Any) -> Any:
    """As float16, rounded to the nearest even. Older processors have no instruction for it."""
    size = abs(value)
    rebased = i32(f32(size).view(i32) - ((127 - 15) << _MANTISSA_BITS))
    normal = i32(i32(rebased + 0xFFF + (rebased >> 13 & 1)) >> 13)
    # Beside 0.5, a float32's last bit is worth as much as that of a subnormal float16.
    subnormal = i32(f32(size + _HALF).view(i32) - f32(_HALF).view(i32))
    bits = subnormal if size < f32(2.0**-14) else normal if normal < 0x7C00 else i32(0x7C00)
    return np.uint16(bits | f32(value).view(i32) >> 16 & 0x8000)
