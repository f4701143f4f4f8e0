"""One of NVDEC's decoders, which turns a passage's packets into its wanted frames in GPU memory."""

import ctypes
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import cupy
import numpy as np

from ..... import pulse
from .....errors import Mismatch
from .....plan.passages import Passage
from .....settings.values import Size
from ....frames import Surface
from ....tasks import Payloads
from ...card import CODECS
from ...device import CUDA_OUT_OF_MEMORY
from ...libraries import NvidiaError
from ...reuse import GpuFull, Picture
from ..surfaces import SurfaceLayout
from .cuvid_decoder import CuvidDecoder, agrees
from .parser import feed_packets, parsing
from .state import Failure, ParserState
from .structures import GPU_MEMORY, VideoFormat

_PIXELS_A_CALL = 16_000_000
_PACKETS_A_CALL_MOST = 128
_BUFFER_BYTES_LEAST = 4 << 20
_FORMATS_A_PASSAGE_MOST = 4
_CAUSES = {
    Failure.DAMAGE: "NVDEC reports a damaged picture",
    Failure.MORE_PICTURES: "NVDEC gave more frames than the packets promise",
    Failure.STALLED: "NVDEC does not finish a picture",
}


class DirectDecoder:
    """A decoder of the driver's, with the buffer into which its wanted pictures are copied."""

    def __init__(self, gpu: int, room: Size, cuda_stream: Any) -> None:
        self.cuda_stream = cuda_stream
        self._gpu = gpu
        self._room = room
        self._cuvid: CuvidDecoder | None = None
        self._picture: Picture | None = None
        self._format = VideoFormat()  # that `_cuvid` is set up for
        self._buffer = cupy.cuda.Memory(0)

    def decode_passage(
        self, picture: Picture, passage: Passage, payloads: Payloads, consume: Callable[[], None]
    ) -> Iterator[tuple[int, Surface]]:
        """The parser stops at a format that is not set up. The passage then starts again, without the frames given."""
        if picture != self._picture:
            self._picture = picture
            self._layout = SurfaceLayout(picture, picture.format[1])
            self._format = VideoFormat()
        keep = np.array(passage.keep, np.int64)
        try:
            with _named_errors(self.cuda_stream):
                for _ in range(_FORMATS_A_PASSAGE_MOST):
                    other = yield from self._decode(picture, payloads, len(passage.packets), keep, consume)
                    if not other:
                        return
                    self._set_up(picture, other)
        finally:
            self.cuda_stream.synchronize()  # the kernel may still be reading the buffer
        raise Mismatch("NVDEC finds that the format keeps changing")

    def _decode(
        self, picture: Picture, payloads: Payloads, packets: int, keep: np.ndarray, consume: Callable[[], None]
    ) -> Generator[tuple[int, Surface], None, VideoFormat | None]:
        """Ends with the format that stopped it, if any. A frame that is given is struck from `keep`."""
        state = self._new_state(keep)
        remaining = iter(payloads)
        count = min(_PIXELS_A_CALL // (picture.size[0] * picture.size[1]) + 1, _PACKETS_A_CALL_MOST)
        with parsing(state, CODECS[picture.format[0]]):
            for fed in range(count, packets + count, count):
                pulse.beat()
                first = state.shown
                self._make_room(state, frames=int((keep[first:fed] >= 0).sum()))  # a packet shows one at most
                feed_packets(state, list(islice(remaining, count)), ends_passage=fed >= packets)
                if state.failure == Failure.OTHER_FORMAT:
                    return VideoFormat.from_buffer_copy(state.found_format)
                _raise_failure(state)
                shown = keep[first : state.shown]
                for place, number in enumerate(shown[shown >= 0].tolist()):
                    yield number, self._layout.surface_at(state.buffer + place * self._layout.nbytes)
                shown[:] = -1
                consume()
        if state.shown < len(keep):
            raise Mismatch("NVDEC gave fewer frames than the packets promise")
        return None

    def _set_up(self, picture: Picture, found: VideoFormat) -> None:
        if not agrees(found, picture):
            raise Mismatch("NVDEC's frames have another size or format than FFmpeg's")
        self.cuda_stream.synchronize()  # a copy may still be reading a surface
        if not self._cuvid or not self._cuvid.has_room_for(found):
            self._cuvid = None  # its memory is needed first
            self._cuvid = CuvidDecoder(self._gpu, picture, self._room, found)
        self._format = found
        self._format.surfaces = self._cuvid.surfaces

    def _new_state(self, keep: np.ndarray) -> ParserState:
        state = ParserState(
            format=self._format, keep=keep.ctypes.data, pictures=len(keep), plane_rows=self._layout.plane_rows
        )
        if self._cuvid:
            state.decoder = self._cuvid.handle.value
            state.decoder_size = ctypes.addressof(self._cuvid.size)
        state.mapping.is_progressive = True
        state.mapping.cuda_stream = self.cuda_stream.ptr
        state.copy.source.memory_type = state.copy.target.memory_type = GPU_MEMORY
        state.copy.row_bytes = state.copy.target.pitch = self._layout.row_bytes
        return state

    def _make_room(self, state: ParserState, frames: int) -> None:
        size = frames * self._layout.nbytes
        if size > self._buffer.size:  # not from CuPy's pool, which would keep each smaller one
            self.cuda_stream.synchronize()
            self._buffer = cupy.cuda.Memory(max(size, _BUFFER_BYTES_LEAST))
        state.buffer = self._buffer.ptr
        state.capacity = frames


def _raise_failure(state: ParserState) -> None:
    if state.failure == Failure.REFUSED:
        raise NvidiaError("decoding", state.status)
    if state.failure:
        raise Mismatch(_CAUSES[state.failure])


@contextmanager
def _named_errors(cuda_stream: Any) -> Iterator[None]:
    try:
        yield
    except (NvidiaError, cupy.cuda.runtime.CUDARuntimeError) as error:
        if error.status == CUDA_OUT_OF_MEMORY:
            raise GpuFull from None
        cuda_stream.synchronize()  # raises if the context is spoilt, which is no fault of the format
        raise Mismatch(f"NVDEC refused the stream: {error}") from None
