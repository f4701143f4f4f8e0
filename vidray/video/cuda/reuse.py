"""Which of a process's NVDEC decoders takes a video, and when a new one is worth its cost."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ... import pulse
from ...settings.values import Size

_USUAL_SIDE = 1920  # room for this in both directions costs little memory, and spares most new decoders
_SPARE_DECODERS = 2
PATIENCE_SECONDS = 0.15  # about what a new decoder costs


@dataclass(frozen=True)
class Picture:
    kind: tuple[str, str | None, int]  # codec, chroma format and bits
    size: Size
    coded_size: object = None

    @property
    def may_share(self) -> bool:
        """Whether a decoder is exact when it changes to this size. VP9 of an odd width comes out resampled."""
        return self.kind[0] in ("h264", "hevc", "vp8", "vp9") and not self.size[0] % 2


@dataclass(eq=False)
class _Kept:
    picture: Picture
    room: Size
    decoder: Any = None
    is_lent: bool = True

    def suits(self, picture: Picture) -> bool:
        if picture == self.picture:
            return True
        # Where only the crop changes, and not the coded size, a decoder keeps the old crop without a word.
        is_recoded = picture.coded_size is None or picture.coded_size != self.picture.coded_size
        fits = picture.size[0] <= self.room[0] and picture.size[1] <= self.room[1]
        return (
            picture.kind == self.picture.kind and picture.may_share and self.picture.may_share and is_recoded and fits
        )


class DecoderPool:
    def __init__(self, lanes: int, make: Callable[[Picture, Size], tuple[Any, Size]]) -> None:
        self._most = lanes + _SPARE_DECODERS
        self._make = make
        self._kept: list[_Kept] = []  # the least recently used first
        self._returned = threading.Condition()

    @contextmanager
    def lend(self, picture: Picture) -> Iterator[Any]:
        """A decoder that raises, or is left half-way, is not used again."""
        kept = self._take(picture)
        is_drained = False
        try:
            if kept.decoder is None:
                kept.decoder, kept.room = self._make(picture, kept.room)
            yield kept.decoder
            is_drained = True
        finally:
            with self._returned:
                kept.is_lent = False
                self._kept.remove(kept)
                self._kept += [kept] * is_drained
                self._returned.notify_all()

    def _take(self, picture: Picture) -> _Kept:
        def is_decided() -> bool:
            suitable = [kept for kept in self._kept if kept.suits(picture)]
            return not suitable or not all(kept.is_lent for kept in suitable)

        with self._returned, pulse.expected(False):
            self._returned.wait_for(is_decided, PATIENCE_SECONDS)
            idle = [kept for kept in self._kept if not kept.is_lent]
            suitable = [kept for kept in idle if kept.suits(picture)]
            if suitable:
                kept = min(suitable, key=lambda kept: kept.picture != picture)
                kept.picture = picture
                kept.is_lent = True
                return kept
            if idle and len(self._kept) >= self._most:
                self._kept.remove(idle[0])
            room = picture.size
            if picture.may_share:
                rooms = [kept.room for kept in self._kept if kept.picture.kind == picture.kind]
                width, height = (max(_USUAL_SIDE, *sides) for sides in zip(room, *rooms, strict=True))
                room = width, height
            self._kept.append(_Kept(picture, room))
            return self._kept[-1]
