"""Which of a process's NVDEC decoders takes a video, and when a new one is worth its time and its memory."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any

from ... import pulse
from ...errors import JobError
from ...settings.values import Size

_USUAL_SIDE = 1920  # room for this in both directions costs little memory, and spares most new decoders
_SPARE_DECODERS = 2
PATIENCE_SECONDS = 0.15  # about what a new decoder costs
_PICTURES_A_DECODER = 20  # about so many, with references and outputs


class GpuFull(JobError):
    """The card has no memory for another decoder."""

    has_made_room = False  # other decoders gave way, so another try may succeed

    def __init__(self) -> None:
        super().__init__("the GPU is out of memory; free some, or use fewer --actors")


Format = tuple[str, str, int]  # a stream's codec, chroma format and bits


@dataclass(frozen=True)
class Picture(ABC):
    """What a decoder is set up for. Each path to NVDEC has its own kind, which says when its decoders stay exact."""

    format: Format
    size: Size

    @property
    @abstractmethod
    def may_resize(self) -> bool:
        """Whether a decoder that is made for this picture may ever take another."""

    @abstractmethod
    def may_follow(self, earlier: "Picture") -> bool:
        """Whether a decoder may change to this picture from another of its format, if it has the room."""


@dataclass(eq=False)
class _Kept:
    picture: Picture
    room: Size
    decoder: Any = None
    is_lent: bool = True

    @property
    def nbytes(self) -> float:
        _, chroma, bits = self.picture.format
        samples_a_pixel = 1.5 if chroma == "420" else 3
        return _PICTURES_A_DECODER * self.room[0] * self.room[1] * samples_a_pixel * (1 if bits == 8 else 2)

    def suits(self, picture: Picture) -> bool:
        if picture == self.picture:
            return True
        fits = picture.size[0] <= self.room[0] and picture.size[1] <= self.room[1]
        return picture.format == self.picture.format and picture.may_follow(self.picture) and fits


class DecoderPool:
    """Its decoders stay within `most_bytes`, except that there may always be one."""

    def __init__(self, lanes: int, make: Callable[[Picture, Size], tuple[Any, Size]], most_bytes: float = inf) -> None:
        self._most = lanes + _SPARE_DECODERS
        self._most_bytes = most_bytes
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
        except GpuFull as full:
            full.has_made_room = self._shrink_to_all_but(kept)
            raise
        finally:
            with self._returned:
                kept.is_lent = False
                self._kept.remove(kept)
                if is_drained:
                    self._kept.append(kept)
                self._returned.notify_all()

    def clear(self) -> None:
        """Give the decoders' memory back to the card. None may be lent."""
        self._kept.clear()

    def _take(self, picture: Picture) -> _Kept:
        new = _Kept(picture, self._room_for(picture))

        def idle_and_suitable() -> list[_Kept]:
            return [kept for kept in self._kept if not kept.is_lent and kept.suits(picture)]

        def is_decided() -> bool:
            return bool(idle_and_suitable()) or not any(kept.suits(picture) for kept in self._kept)

        def is_possible() -> bool:
            return bool(idle_and_suitable()) or self._fits(new, [kept for kept in self._kept if kept.is_lent])

        with self._returned, pulse.expected(False):
            self._returned.wait_for(is_decided, PATIENCE_SECONDS)
            self._returned.wait_for(is_possible)
            if idle_and_suitable():
                kept = min(idle_and_suitable(), key=lambda kept: kept.picture != picture)
                kept.picture = picture
                kept.is_lent = True
                return kept
            for idle in [kept for kept in self._kept if not kept.is_lent]:
                if len(self._kept) >= self._most or not self._fits(new, self._kept):
                    self._kept.remove(idle)
                    idle.decoder = None
            self._kept.append(new)
            return new

    def _room_for(self, picture: Picture) -> Size:
        if not picture.may_resize:
            return picture.size
        rooms = [kept.room for kept in self._kept.copy() if kept.picture.format == picture.format]
        width, height = (max(_USUAL_SIDE, *sides) for sides in zip(picture.size, *rooms, strict=True))
        return width, height

    def _fits(self, new: _Kept, others: list[_Kept]) -> bool:
        return not others or sum(kept.nbytes for kept in (new, *others)) <= self._most_bytes

    def _shrink_to_all_but(self, failed: _Kept) -> bool:
        """Keep to the memory of the other decoders from now on, and say whether there are any."""
        with self._returned:
            others = [kept for kept in self._kept if kept is not failed]
            self._most_bytes = min(self._most_bytes, sum(kept.nbytes for kept in others))
            return bool(others)
