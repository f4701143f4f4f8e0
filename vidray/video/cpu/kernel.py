"""The CPU's kernel: from a decoded frame to finished pixels, by the recipe that cuda/resize.cu follows too.

It runs as machine code, and takes the output a strip of rows at a time, so that its work stays in the core's cache.
A vector can only sum rows, so each plane is resized down, transposed, resized along what is now down again, and
transposed back. Colour then works on whole rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from ...plan.recipe import AS_CODED, CUBIC, FRAME, GAMMA, HLG, LANCZOS, NARROWEST_PLANE, NEAREST, PQ, RECIPE
from ...plan.tone import SDR_WHITE_NITS
from ..native.primitives import compiled, inlined, moved, pointer, record
from .kernel_math import clamp, dimming, half_bits, hlg_nits, pq_nits, sdr_nits, sdr_signal
from .simd import BLOCK, transpose_block, weighted_sum

_STRIP = 16
_ALIGNMENT = 64


class Taps(NamedTuple):
    """Along one axis of a plane, output i is the sum over k < span of weights[i * span + k] * sample first[i] + k."""

    samples: Any
    low: int  # the crop leaves the samples from `low` up to `high`, counted from the upright picture's edge
    high: int
    widening: float
    is_copy: bool  # the outputs are the samples from first[0] on, as for a frame at its own size
    span: int
    first: Any
    weights: Any


class Buffers(NamedTuple):
    """Room for one strip. `rows` and `lines` hold it row by row, and the others column by column."""

    rows: Any  # resized down
    row_pitch: int
    columns: Any
    sums: Any  # resized across too
    lines: Any  # for each of the three planes
    line_pitch: int


def finish_frame(recipe_at: int, frame_at: int, output: int, scratch: int, scratch_bytes: int, has_taps: int) -> int:
    """Finish one frame and give 0, or give the bytes of scratch that it needs. The first four are addresses.

    With `has_taps`, the scratch still holds the taps of a frame with the same axes.
    """
    recipe = record(recipe_at, RECIPE)
    frame = record(frame_at, FRAME)
    across = frame["across"]
    down = frame["down"]

    luma_across, free = _place_taps(scratch, recipe, across, across["length"])
    luma_down, free = _place_taps(free, recipe, down, down["length"])
    chroma_across, free = _place_taps(free, recipe, across, recipe["chroma_width"])
    chroma_down, free = _place_taps(free, recipe, down, recipe["chroma_height"])
    buffers, free = _place_buffers(free, across["length"], across["output"])
    if free - scratch > scratch_bytes:
        return free - scratch
    if not has_taps:
        _fill_taps(luma_across, recipe["filter"], across)
        _fill_taps(luma_down, recipe["filter"], down)
        _fill_taps(chroma_across, recipe["filter"], across)
        _fill_taps(chroma_down, recipe["filter"], down)

    for top in range(0, down["output"], _STRIP):
        height = min(_STRIP, down["output"] - top)
        for plane in range(3):
            source = plane if plane < recipe["plane_count"] else 0  # colour gives gray's other planes no weight
            lines = moved(buffers.lines, plane * _STRIP * buffers.line_pitch)
            if source != plane:
                _fill(lines, 0, _STRIP * buffers.line_pitch, f32(0))
                continue
            x_taps, y_taps = (chroma_across, chroma_down) if plane else (luma_across, luma_down)
            _resize_strip(recipe, frame, plane, x_taps, y_taps, top, height, buffers, lines)
        _colour_strip(recipe, buffers, height)
        _store_strip(recipe, across, down, top, height, buffers, output)
    return 0


@compiled
def _place_taps(free: int, recipe: Any, axis: Any, samples: int) -> tuple[Taps, int]:
    """Taps into a plane that has `samples` along this axis: fewer than the frame has pixels, for chroma."""
    length = np.int64(axis["length"])
    low = axis["start"] * samples // length
    high = (axis["stop"] * samples + length - 1) // length
    scale = (axis["stop"] - axis["start"]) * samples / (length * axis["resized"])
    widening = max(scale, 1.0) if recipe["antialias"] else 1.0
    is_covered = 0 <= axis["offset"] <= axis["resized"] - axis["output"]
    is_copy = samples == length and scale == 1 and is_covered and not axis["mirror"]
    count = 1 if is_copy else min(max(math.ceil(2 * recipe["filter"] * widening), 1), high - low)
    weights = _after(free, axis["output"])
    taps = Taps(np.int64(samples), low, high, widening, is_copy, count, pointer(free, np.int32), pointer(weights, f32))
    return taps, _after(weights, axis["output"] * count)


@compiled
def _place_buffers(free: int, source_width: int, output_width: int) -> tuple[Buffers, int]:
    row_pitch = _rounded_up(source_width, NARROWEST_PLANE) + 2 * BLOCK  # off a power of two, which a cache dislikes
    line_pitch = _rounded_up(output_width, BLOCK)
    columns = _after(free, _STRIP * row_pitch)
    sums = _after(columns, _STRIP * row_pitch)
    lines = _after(sums, _STRIP * line_pitch)
    buffers = Buffers(
        pointer(free, f32), row_pitch, pointer(columns, f32), pointer(sums, f32), pointer(lines, f32), line_pitch
    )
    return buffers, _after(lines, 3 * _STRIP * line_pitch)


@inlined
def _after(address: int, words: int) -> int:
    return _rounded_up(address + 4 * words, _ALIGNMENT)


@inlined
def _rounded_up(number: int, unit: int) -> int:
    return (number + unit - 1) // unit * unit


@compiled
def _fill_taps(taps: Taps, kind: int, axis: Any) -> None:
    resized = np.int64(axis["resized"])
    start = np.int64(axis["start"])
    for index in range(axis["output"]):
        # One division of whole numbers, so that a tie between two samples always falls the same way.
        halves = 2 * min(max(index + axis["offset"], 0), resized - 1) + 1
        centre = (2 * start * resized + halves * (axis["stop"] - start)) * taps.samples / (2 * resized * axis["length"])
        first = int(centre) if taps.span == 1 else math.floor(centre - kind * taps.widening + 0.5)
        first = min(max(first, taps.low), taps.high - taps.span)

        weights = moved(taps.weights, index * taps.span)
        total = f32(0)
        for tap in range(taps.span):
            weight = _weight(kind, f32(abs(first + tap + 0.5 - centre) / taps.widening))
            weights[taps.span - 1 - tap if axis["mirror"] else tap] = weight
            total += weight
        for tap in range(taps.span):
            weights[tap] /= total
        taps.first[index] = taps.samples - first - taps.span if axis["mirror"] else first


@inlined
def _weight(kind: int, distance: Any) -> Any:
    if kind == NEAREST:
        return f32(1)
    if distance >= kind:
        return f32(0)
    if kind == CUBIC:  # with Pillow's sharpness of -0.5
        if distance < 1:
            return f32((1.5 * distance - 2.5) * distance * distance + 1)
        return f32(((2.5 - 0.5 * distance) * distance - 4) * distance + 2)
    if kind == LANCZOS and distance > 1e-4:
        angle = math.pi * distance
        return f32(3 * math.sin(angle) * math.sin(angle / 3) / (angle * angle))
    return f32(1) if kind == LANCZOS else f32(1) - distance


@compiled
def _resize_strip(
    recipe: Any, frame: Any, plane: int, x_taps: Taps, y_taps: Taps, top: int, height: int, buffers: Buffers, lines: Any
) -> None:
    width = frame["across"]["output"]
    # Only the columns that the output shows. A vector that would pass the row's end starts earlier instead.
    last_start = max(x_taps.samples - NARROWEST_PLANE, 0)
    left = min(min(x_taps.first[0], x_taps.first[width - 1]), last_start)
    right = max(x_taps.first[0], x_taps.first[width - 1]) + x_taps.span

    address = frame["planes"][plane]
    pitch = recipe["pitches"][plane]
    strip = (pitch, y_taps, top, height, left, right, last_start)
    if recipe["sample_bytes"] == 1:
        _unrolled(_sum_rows, y_taps.span, (buffers, pointer(address, np.uint8), strip))
    else:
        _unrolled(_sum_rows, y_taps.span, (buffers, pointer(address, np.uint16), strip))
    if x_taps.is_copy:
        _copy_rows(lines, buffers, x_taps.first[0] - left, width)
        return

    _transpose(buffers.columns, _STRIP, buffers.rows, buffers.row_pitch, _STRIP, right - left)
    _unrolled(_sum_columns, x_taps.span, (buffers, x_taps, left, width))
    _fill(buffers.sums, width * _STRIP, buffers.line_pitch * _STRIP, f32(0))
    _transpose(lines, buffers.line_pitch, buffers.sums, _STRIP, width, _STRIP)


@inlined
def _unrolled(summing: Any, span: int, arguments: Any) -> None:
    """A loop over two or three taps costs more than they do. Given a constant, the compiler leaves it out."""
    if span == 2:
        summing(2, *arguments)
    elif span == 3:
        summing(3, *arguments)
    else:
        summing(span, *arguments)


@inlined
def _sum_rows(span: int, buffers: Buffers, plane: Any, strip: Any) -> None:
    pitch, taps, top, height, left, right, last_start = strip
    for row in range(_STRIP):
        y = top + min(row, height - 1)
        target = moved(buffers.rows, row * buffers.row_pitch - left)
        rows = moved(plane, taps.first[y] * pitch)
        weights = moved(taps.weights, y * span)
        for start in range(left, right, NARROWEST_PLANE):
            x = min(start, last_start)
            weighted_sum(NARROWEST_PLANE, moved(target, x), moved(rows, x), pitch, weights, span)


@inlined
def _sum_columns(span: int, buffers: Buffers, taps: Taps, left: int, width: int) -> None:
    for x in range(width):
        columns = moved(buffers.columns, (taps.first[x] - left) * _STRIP)
        weighted_sum(_STRIP, moved(buffers.sums, x * _STRIP), columns, _STRIP, moved(taps.weights, x * span), span)


@inlined
def _copy_rows(lines: Any, buffers: Buffers, first: int, width: int) -> None:
    for row in range(_STRIP):
        source = moved(buffers.rows, row * buffers.row_pitch + first)
        line = moved(lines, row * buffers.line_pitch)
        for x in range(width):
            line[x] = source[x]
        _fill(line, width, buffers.line_pitch, f32(0))


@inlined
def _transpose(target: Any, target_pitch: int, source: Any, source_pitch: int, rows: int, columns: int) -> None:
    for row in range(0, rows, BLOCK):
        for column in range(0, columns, BLOCK):
            block = moved(source, row * source_pitch + column)
            transpose_block(moved(target, column * target_pitch + row), target_pitch, block, source_pitch)


@inlined
def _fill(values: Any, start: int, stop: int, value: Any) -> None:
    for index in range(start, stop):
        values[index] = value


@compiled
def _colour_strip(recipe: Any, buffers: Buffers, height: int) -> None:
    """Turn the three planes' samples into the three channels' levels, in place."""
    size = _STRIP * buffers.line_pitch
    count = height * buffers.line_pitch
    planes = buffers.lines, moved(buffers.lines, size), moved(buffers.lines, 2 * size)
    if recipe["transfer"] != AS_CODED:
        _mix(planes, count, recipe["to_signal"], f32(1))
        _tone_map(recipe, planes, count)
    _mix(planes, count, recipe["matrix"], f32(255))


@compiled
def _mix(planes: Any, count: int, matrix: Any, high: Any) -> None:
    """An affine map, clamped from 0 to `high`."""
    first, second, third = planes
    rows = _row_of(matrix, 0, matrix[0, 3]), _row_of(matrix, 1, matrix[1, 3]), _row_of(matrix, 2, matrix[2, 3])
    for index in range(count):
        values = first[index], second[index], third[index]
        first[index] = clamp(_applied(rows[0], values), high)
        second[index] = clamp(_applied(rows[1], values), high)
        third[index] = clamp(_applied(rows[2], values), high)


@inlined
def _row_of(matrix: Any, row: int, constant: Any) -> Any:
    return matrix[row, 0], matrix[row, 1], matrix[row, 2], constant


@inlined
def _applied(row: Any, values: Any) -> Any:
    return row[0] * values[0] + row[1] * values[1] + row[2] * values[2] + row[3]


@compiled
def _tone_map(recipe: Any, planes: Any, count: int) -> None:
    """From the coded R, G and B to SDR's, all from 0 to 1."""
    red, green, blue = planes
    for values in planes:
        if recipe["transfer"] == HLG:
            for index in range(count):
                values[index] = hlg_nits(values[index])
        elif recipe["transfer"] == PQ:
            for index in range(count):
                values[index] = pq_nits(values[index])
        else:
            for index in range(count):
                values[index] = sdr_nits(values[index])

    matrix = recipe["to_bt709"]
    is_hdr = recipe["transfer"] != GAMMA
    brightest = f32(np.inf if is_hdr else SDR_WHITE_NITS)
    rows = _row_of(matrix, 0, f32(0)), _row_of(matrix, 1, f32(0)), _row_of(matrix, 2, f32(0))
    peak = recipe["peak"]
    knee = recipe["knee"]
    target = recipe["target"]
    for index in range(count):
        light = red[index], green[index], blue[index]
        red[index] = clamp(_applied(rows[0], light), brightest)
        green[index] = clamp(_applied(rows[1], light), brightest)
        blue[index] = clamp(_applied(rows[2], light), brightest)
    for index in range(count if is_hdr else 0):
        factor = dimming(max(red[index], green[index], blue[index]), peak, knee, target)
        red[index] *= factor
        green[index] *= factor
        blue[index] *= factor
    for values in planes:
        for index in range(count):
            values[index] = sdr_signal(values[index])


@compiled
def _store_strip(recipe: Any, across: Any, down: Any, top: int, height: int, buffers: Buffers, output: int) -> None:
    width = across["output"]
    size = _STRIP * buffers.line_pitch
    for row in range(height):
        lines = moved(buffers.lines, row * buffers.line_pitch)
        # Black fills what the resized picture does not cover.
        is_covered = 0 <= top + row + down["offset"] < down["resized"]
        left = min(max(-across["offset"], 0), width) if is_covered else width
        right = min(max(across["resized"] - across["offset"], left), width)
        for channel in range(recipe["channels"]):
            line = moved(lines, channel * size)
            _fill(line, 0, left, recipe["black"][channel])
            _fill(line, right, width, recipe["black"][channel])

        start = output + (top + row) * recipe["down_step"] * recipe["value_bytes"]
        if recipe["value_bytes"] == 1:
            _store_row(recipe, pointer(start, np.uint8), lines, size, width, _as_byte)
        elif recipe["value_bytes"] == 2:
            _store_row(recipe, pointer(start, np.uint16), lines, size, width, half_bits)
        else:
            _store_row(recipe, pointer(start, f32), lines, size, width, _as_float)


@inlined
def _store_row(recipe: Any, target: Any, lines: Any, plane_size: int, width: int, convert: Any) -> None:
    """The two usual layouts have loops of their own, whose constant steps the compiler can vectorise."""
    step = np.int64(recipe["across_step"])
    channel_step = np.int64(recipe["channel_step"])
    gains = recipe["gain"][0], recipe["gain"][1], recipe["gain"][2]
    biases = recipe["bias"][0], recipe["bias"][1], recipe["bias"][2]
    if step == 3 and channel_step == 1 and recipe["channels"] == 3:
        for x in range(width):
            target[3 * x] = convert(lines[x] * gains[0] + biases[0])
            target[3 * x + 1] = convert(lines[x + plane_size] * gains[1] + biases[1])
            target[3 * x + 2] = convert(lines[x + 2 * plane_size] * gains[2] + biases[2])
        return
    for channel in range(recipe["channels"]):
        line = moved(lines, channel * plane_size)
        values = moved(target, channel * channel_step)
        gain = recipe["gain"][channel]
        bias = recipe["bias"][channel]
        if step == 1:
            for x in range(width):
                values[x] = convert(line[x] * gain + bias)
        else:
            for x in range(width):
                values[x * step] = convert(line[x] * gain + bias)


@inlined
def _as_byte(value: Any) -> Any:
    return np.uint8(np.int32(value))


@inlined
def _as_float(value: Any) -> Any:
    return value
