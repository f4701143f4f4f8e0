"""A sample's random choices. A crop and a flip are drawn once for a whole clip, as a box and a switch."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

from ..errors import UsageError
from ..settings.values import Size

Uniform = Callable[[], float]  # gives a number from 0 up to 1
Roi = tuple[float, float, float, float]  # x, y, width and height, as fractions of the picture
WHOLE_PICTURE: Roi = (0.0, 0.0, 1.0, 1.0)
_TRIES = 10
_STEPS = 10**7  # a box is rounded down to these, so that it stays inside the picture as a decimal too


class Crop(ABC):
    """A way to choose boxes in a picture."""

    count: ClassVar[int] = 1  # how many samples it makes of a clip

    @abstractmethod
    def boxes(self, picture: Size, output: Size, draw: Uniform) -> list[tuple[float, ...]]:
        """The left, top, width and height of each crop, in the picture's pixels."""


@dataclass(frozen=True)
class RandomResizedCrop(Crop):
    """A box of random area and aspect, drawn as torchvision does, and resized to `size`.

    Args:
        scale: The least and the most of the picture's area that the box has.
        ratio: The least and the most of its width over its height.
    """

    scale: tuple[float, float] = (0.08, 1)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        _require_bounds("scale", self.scale)
        _require_bounds("ratio", self.ratio)

    def boxes(self, picture: Size, output: Size, draw: Uniform) -> list[tuple[float, ...]]:
        width, height = picture
        for _ in range(_TRIES):
            area = width * height * _between(*self.scale, draw)
            ratio = math.exp(_between(math.log(self.ratio[0]), math.log(self.ratio[1]), draw))
            across = round(math.sqrt(area * ratio))
            down = round(math.sqrt(area / ratio))
            if 0 < across <= width and 0 < down <= height:
                return [(int(draw() * (width - across + 1)), int(draw() * (height - down + 1)), across, down)]
        largest = _largest_box(picture, min(max(width / height, self.ratio[0]), self.ratio[1]))
        return [((width - largest[0]) / 2, (height - largest[1]) / 2, *largest)]


@dataclass(frozen=True)
class RandomCrop(Crop):
    """The box that resizing to a random short side, and cutting out `size` at a random place, would show.

    Args:
        short_side: The least and the most pixels of that side.
    """

    short_side: tuple[int, int] = (256, 320)

    def __post_init__(self) -> None:
        _require_bounds("short_side", self.short_side)

    def boxes(self, picture: Size, output: Size, draw: Uniform) -> list[tuple[float, ...]]:
        short_side = int(_between(self.short_side[0], self.short_side[1] + 1, draw))
        scale = min(min(picture) / short_side, picture[0] / output[0], picture[1] / output[1])
        across = output[0] * scale
        down = output[1] * scale
        return [(draw() * (picture[0] - across), draw() * (picture[1] - down), across, down)]


@dataclass(frozen=True)
class ThreeCrop(Crop):
    """Three samples of each clip: the largest box of the output's aspect at the picture's start, middle and end."""

    count = 3

    def boxes(self, picture: Size, output: Size, draw: Uniform) -> list[tuple[float, ...]]:
        across, down = _largest_box(picture, output[0] / output[1])
        return [((picture[0] - across) * share, (picture[1] - down) * share, across, down) for share in (0, 0.5, 1)]


@dataclass(frozen=True)
class RandomFlip:
    """Mirror a clip from left to right.

    Args:
        p: How likely that is.
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.p, Real) or not 0 <= self.p <= 1:
            raise UsageError(f"RandomFlip takes a p from 0 to 1, not {self.p!r}")


class CropAndFlip(NamedTuple):
    """What was drawn for one sample."""

    roi: Roi
    flipped: bool


@dataclass(frozen=True)
class Augmentation:
    """The checked form of `augment`."""

    crop: Crop | None = None
    flip: RandomFlip | None = None

    @property
    def crops(self) -> int:
        return self.crop.count if self.crop else 1

    def draw(
        self, picture: Size, output: Size, draw: Uniform, within: Sequence[float] = WHOLE_PICTURE
    ) -> list[CropAndFlip]:
        """One for each crop. `picture` is the size of the region `within`."""
        boxes = self.crop.boxes(picture, output, draw) if self.crop else []
        rois = [_as_roi(box, picture, within) for box in boxes] or [(within[0], within[1], within[2], within[3])]
        return [CropAndFlip(roi, bool(self.flip and draw() < self.flip.p)) for roi in rois]


@dataclass(frozen=True)
class Draw:
    """Which one of an entry's clips is wanted, and its random choices, which are a function of the seed alone."""

    seed: str
    clip: int
    crops: tuple[int, ...] = (0,)  # which of the augmentation's; numbers past those are of further draws
    jitter: bool = False
    augmentation: Augmentation = Augmentation()
    length: int | None = None  # to which a clip of variable length is held

    def numbers(self, purpose: str) -> Uniform:
        """Python keeps `random()` from a text seed the same in all its versions."""
        return random.Random(f"{purpose} {self.seed}").random


def parse_augment(given: Any, output: Size) -> Augmentation:
    items = list(given) if isinstance(given, Iterable) else [given]
    crops = [item for item in items if isinstance(item, Crop)]
    flips = [item for item in items if isinstance(item, RandomFlip)]
    if len(crops) > 1 or len(flips) > 1 or len(crops) + len(flips) < len(items):
        crop_names = "vidray.RandomResizedCrop(), RandomCrop() or ThreeCrop()"
        raise UsageError(f"augment takes at most one of {crop_names}, and a RandomFlip(), not {given!r}")
    if crops and isinstance(crops[0], RandomCrop) and crops[0].short_side[0] < min(output):
        raise UsageError(f"{crops[0]} is too small to cut out a size of {output[0]}x{output[1]}")
    return Augmentation(crops[0] if crops else None, flips[0] if flips else None)


def _require_bounds(name: str, bounds: Any) -> None:
    is_pair = isinstance(bounds, Sequence) and len(bounds) == 2 and all(isinstance(bound, Real) for bound in bounds)
    if not is_pair or not 0 < bounds[0] <= bounds[1] < math.inf:
        raise UsageError(f"{name} takes the least and the most, both above 0, not {bounds!r}")


def _between(low: float, high: float, draw: Uniform) -> float:
    return low + (high - low) * draw()


def _largest_box(picture: Size, aspect: float) -> tuple[float, float]:
    return min(picture[0], picture[1] * aspect), min(picture[1], picture[0] / aspect)


def _as_roi(box: tuple[float, ...], picture: Size, within: Sequence[float]) -> Roi:
    def rounded(fraction: float) -> float:
        return max(math.floor(fraction * _STEPS), 0) / _STEPS

    left, top, width, height = box
    across = within[2] / picture[0]
    down = within[3] / picture[1]
    return (
        rounded(within[0] + left * across),
        rounded(within[1] + top * down),
        rounded(width * across),
        rounded(height * down),
    )
