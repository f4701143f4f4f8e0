"""A process's decoders on one card. A card makes them slowly, so lanes share and reuse them."""

from contextlib import AbstractContextManager
from typing import Any

import cupy

from ....settings.values import Size
from ..card import capabilities
from ..reuse import DecoderPool, Picture
from .decoder import Decoder

_LARGEST_BLOCK = 64


class Nvdec:
    def __init__(self, device: int, lanes: int, most_bytes: float) -> None:
        self.device = device
        self._pool = DecoderPool(lanes, self._new_decoder, most_bytes)

    def bind_thread(self) -> None:
        cupy.cuda.runtime.setDevice(self.device)

    def new_cuda_stream(self) -> Any:
        self.bind_thread()
        # It must wait for the default one, or on a shared card JPEG surfaces are read before they are filled.
        return cupy.cuda.Stream(non_blocking=False)

    def lend(self, picture: Picture) -> AbstractContextManager[Decoder]:
        return self._pool.lend(picture)

    def _new_decoder(self, picture: Picture, room: Size) -> tuple[Decoder, Size]:
        card = capabilities(self.device, *picture.kind)
        width, height = (side + -side % _LARGEST_BLOCK for side in room)
        if width * height > 256 * card.max_macroblocks and room != picture.size:
            return self._new_decoder(picture, picture.size)
        room = min(width, card.max_width), min(height, card.max_height)
        return Decoder(self.device, room, self.new_cuda_stream()), room
