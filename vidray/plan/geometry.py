"""Which part of a frame lands where in the output."""

from dataclasses import dataclass
from fractions import Fraction
from math import floor

from ..errors import VideoError
from ..settings import Settings, oversized_clip
from ..values import MAX_SIDE, Size, exact
from .units import Entry

_NOTABLE_STRETCH = Fraction(6, 5)


@dataclass(frozen=True)
class Orientation:
    """To stand a stored frame upright: transpose it, then mirror it."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @property
    def mirrored(self) -> bool:
        return self.transpose ^ self.mirror_x ^ self.mirror_y

    @property
    def degrees(self) -> int:
        """The clockwise turn, made after any left-right mirroring."""
        if self.transpose:
            return 90 if self.mirror_x else 270
        return 180 if self.mirror_y else 0


@dataclass(frozen=True)
class Shape:
    """A frame as stored."""

    width: int
    height: int
    pixel_aspect: Fraction = Fraction(1)
    orientation: Orientation = Orientation()

    @property
    def pixels(self) -> int:
        return self.width * self.height


@dataclass(frozen=True)
class Canvas:
    """The output of one video, set by its first shown frame."""

    resized: Size  # before --crop
    size: Size
    fit: str
    stretched: bool  # the aspect changes enough to tell the user


@dataclass(frozen=True)
class Axis:
    """Along one axis: upright pixels [start, stop) of `length` are resized to `resized`, and output pixel i of
    `output` is resized pixel i + offset. What falls outside is black."""

    length: int
    start: int
    stop: int
    resized: int
    offset: int
    output: int
    mirror: bool


def plan_canvas(shape: Shape, entry: Entry, settings: Settings) -> Canvas:
    (left, right), (top, bottom) = _region(shape, settings)
    aspect = _aspect(shape, settings)
    asked = entry.resize or settings.size
    if asked == "source":
        resized, fit = (right - left, bottom - top), "stretch"
    elif asked:
        resized, fit = asked, settings.fit
    else:
        resized, fit = _keep_aspect(aspect, settings), "stretch"

    size = settings.crop or resized
    if size[0] > resized[0] or size[1] > resized[1]:
        raise VideoError(f"--crop {size[0]}x{size[1]} is larger than the resized frame, {resized[0]}x{resized[1]}")
    if max(resized) > MAX_SIDE:
        raise VideoError(f"the resized frame would be {resized[0]}x{resized[1]}; the limit is {MAX_SIDE} a side")
    if problem := oversized_clip(settings, *size):
        raise VideoError(problem)
    change = Fraction(*resized) / aspect
    stretched = isinstance(asked, tuple) and fit == "stretch" and max(change, 1 / change) > _NOTABLE_STRETCH
    return Canvas(resized, size, fit, stretched)


def plan_axes(shape: Shape, canvas: Canvas, settings: Settings) -> tuple[Axis, Axis]:
    """The output's x and y axes for one frame, which need not have the first frame's shape."""
    picture = canvas.resized
    if canvas.fit != "stretch":
        aspect = _aspect(shape, settings)
        height = (max if canvas.fit == "crop" else min)(picture[0] / aspect, Fraction(picture[1]))
        picture = _pixels(height * aspect), _pixels(height)

    def axis(index: int, mirror: bool) -> Axis:
        offset = _centre(picture[index], canvas.resized[index]) + _centre(canvas.resized[index], canvas.size[index])
        start, stop = _region(shape, settings)[index]
        return Axis(_upright(shape)[index], start, stop, picture[index], offset, canvas.size[index], mirror)

    return axis(0, shape.orientation.mirror_x), axis(1, shape.orientation.mirror_y)


def _upright(shape: Shape) -> Size:
    return (shape.height, shape.width) if shape.orientation.transpose else (shape.width, shape.height)


def _region(shape: Shape, settings: Settings) -> list[tuple[int, int]]:
    box = [exact(value) for value in settings.roi or (0, 0, 1, 1)]
    spans = []
    for length, origin, extent in zip(_upright(shape), box[:2], box[2:], strict=True):
        start = min(_round(origin * length), length - 1)
        spans.append((start, min(max(_round((origin + extent) * length), start + 1), length)))
    return spans


def _aspect(shape: Shape, settings: Settings) -> Fraction:
    (left, right), (top, bottom) = _region(shape, settings)
    pixel_aspect = 1 / shape.pixel_aspect if shape.orientation.transpose else shape.pixel_aspect
    return Fraction(right - left, bottom - top) * pixel_aspect


def _keep_aspect(aspect: Fraction, settings: Settings) -> Size:
    ratio = max(aspect, 1 / aspect)
    long = settings.short_side * ratio if settings.short_side else Fraction(settings.long_side or 0)
    long = min(long, Fraction(settings.max_size or long))
    return (_pixels(long), _pixels(long / ratio)) if aspect >= 1 else (_pixels(long / ratio), _pixels(long))


def _centre(outer: int, inner: int) -> int:
    margin = (abs(outer - inner) + 1) // 2
    return margin if outer >= inner else -margin


def _round(value: Fraction) -> int:
    return floor(value + Fraction(1, 2))


def _pixels(value: Fraction) -> int:
    return max(_round(value), 1)
