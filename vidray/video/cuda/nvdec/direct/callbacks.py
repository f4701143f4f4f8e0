"""The work for each packet and picture. It runs as machine code, so that lanes need not wait for the interpreter.

`feed_packets` gives packets to NVIDIA's parser, which calls the three `on_` functions. They stop it by giving 0.
A decoder holds each picture in a numbered surface, which must be mapped before CUDA can read it. Mapping interrupts
the card's other work, so only the wanted pictures are mapped, and as many at a time as the surfaces allow.
"""

from typing import Any

import numpy as np

from ....native.primitives import address_of, call, compiled, pointer, record
from .state import SURFACES_MOST, Failure, ParserState
from .structures import DAMAGED_FROM, END_OF_STREAM, IN_PROGRESS, CodedPicture, NewSize, ShownPicture, VideoFormat

_STATE = np.dtype(ParserState)
_FORMAT = np.dtype(VideoFormat)
_SIZE = np.dtype(NewSize)
_CODED = np.dtype(CodedPicture)
_SHOWN = np.dtype(ShownPicture)
_NAP_MICROSECONDS = 100
_NAPS_MOST = 100_000


def feed_packets(state_at: int, data_at: int, sizes_at: int, count: int, ends_passage: int) -> int:
    """The packets lie one after another."""
    state = record(state_at, _STATE)
    sizes = pointer(sizes_at, np.int64)
    state.copied = 0
    for index in range(count):
        _parse(state, data_at, sizes[index], 0)
        data_at += sizes[index]
    if ends_passage:
        _parse(state, 0, 0, END_OF_STREAM)
        for surface in range(SURFACES_MOST):
            _check(state, surface)
    _take_due(state)
    return 0


def on_format(state_at: int, format_at: int) -> int:
    """Gives the number of surfaces that the parser may use."""
    state = record(state_at, _STATE)
    found = record(format_at, _FORMAT)
    if _description(found) != _description(state.format) or found.surfaces > state.format.surfaces:
        state.found_format = found
        _fail(state, Failure.OTHER_FORMAT)
    elif not state.failure:
        _resize_decoder(state)
    return 0 if state.failure else state.format.surfaces


def on_decode(state_at: int, picture_at: int) -> int:
    state = record(state_at, _STATE)
    surface = record(picture_at, _CODED).surface % SURFACES_MOST
    # This is the last chance for the picture that the surface holds.
    if _is_due(state, surface):
        _take_due(state)
    _check(state, surface)
    if not state.failure:
        _require(state, call(state.functions.decode, (state.decoder, picture_at)))
        state.is_unchecked[surface] = True
    return not state.failure


def on_display(state_at: int, picture_at: int) -> int:
    state = record(state_at, _STATE)
    if state.shown == state.pictures:
        _fail(state, Failure.MORE_PICTURES)
    if not state.failure and pointer(state.keep, np.int64)[state.shown] >= 0:
        if state.due_count == len(state.due):
            _take_due(state)
        state.due[state.due_count] = record(picture_at, _SHOWN).surface % SURFACES_MOST
        state.due_count += 1
    state.shown += 1
    return not state.failure


@compiled
def _parse(state: Any, address: int, size: int, flags: int) -> None:
    state.packet.address = address
    state.packet.size = size
    state.packet.flags = flags
    if not state.failure:
        _require(state, call(state.functions.parse, (state.parser, address_of(state.packet))))


@compiled
def _resize_decoder(state: Any) -> None:
    """The driver allows that only from within `on_format`."""
    size = record(state.decoder_size, _SIZE)
    if (size.coded_size[0], size.coded_size[1]) != (state.format.coded_width, state.format.coded_height):
        size.coded_size[0] = size.output_size[0] = state.format.coded_width
        size.coded_size[1] = size.output_size[1] = state.format.coded_height
        _require(state, call(state.functions.resize, (state.decoder, state.decoder_size)))


@compiled
def _description(found: Any) -> Any:
    area = found.left, found.top, found.right, found.bottom
    return found.coded_width, found.coded_height, area, found.chroma_format, found.bits_above_8


@compiled
def _is_due(state: Any, surface: int) -> bool:
    is_due = False
    for index in range(state.due_count):
        is_due |= state.due[index] == surface
    return is_due


@compiled
def _take_due(state: Any) -> None:
    for index in range(state.due_count):
        _check(state, state.due[index])  # mapping would wait too, but by spinning
    for index in range(state.due_count):
        _take(state, state.due[index])
    state.due_count = 0


@compiled
def _take(state: Any, surface: int) -> None:
    if state.copied == state.capacity:
        _fail(state, Failure.MORE_PICTURES)
    if state.failure:
        return
    arguments = state.decoder, surface, address_of(state.mapped), address_of(state.pitch), address_of(state.mapping)
    _require(state, call(state.functions.map, arguments))
    if state.failure:
        return
    _copy_planes(state)
    _require(state, call(state.functions.unmap, (state.decoder, state.mapped.value)))
    state.copied += 1


@compiled
def _copy_planes(state: Any) -> None:
    copy = state.copy
    frame_rows = state.plane_rows[0] + state.plane_rows[1] + state.plane_rows[2]
    coded_rows = state.format.coded_height + state.format.coded_height % 2
    copy.source.pitch = state.pitch.value
    copy.source.address = state.mapped.value
    copy.target.address = state.buffer + state.copied * frame_rows * copy.row_bytes
    for plane in range(3):
        copy.rows = state.plane_rows[plane]
        if copy.rows:
            _require(state, call(state.functions.copy, (address_of(copy), state.mapping.cuda_stream)))
        copy.source.address += coded_rows * copy.source.pitch
        copy.target.address += copy.rows * copy.row_bytes


@compiled
def _check(state: Any, surface: int) -> None:
    """Wait until the surface's picture is decoded, and hear whether it is damaged."""
    if state.failure or not state.is_unchecked[surface]:
        return
    state.is_unchecked[surface] = False
    for _ in range(_NAPS_MOST):
        if call(state.functions.get_status, (state.decoder, surface, address_of(state.report))):
            return  # only some codecs have a status
        if state.report.status >= DAMAGED_FROM:
            _fail(state, Failure.DAMAGE)
        if state.report.status != IN_PROGRESS:
            return
        call(state.functions.sleep, (_NAP_MICROSECONDS,))
    _fail(state, Failure.STALLED)


@compiled
def _require(state: Any, status: int) -> None:
    if status and not state.failure:
        state.status = status
        _fail(state, Failure.REFUSED)


@compiled
def _fail(state: Any, failure: Failure) -> None:
    """The first one is the cause."""
    if not state.failure:
        state.failure = failure.value
