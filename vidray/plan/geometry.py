"""Which part of a frame lands where in the output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from math import floor, isqrt
from typing import Literal

from ..errors import VideoError
from ..settings import Geometry
from ..settings.values import MAX_SIDE, Size, exact
from .entry import Entry

_NOTABLE_STRETCH = Fraction(6, 5)
Margins = tuple[int, int, int, int]  # left, top, right, bottom
NO_CROP = (0, 0, 0, 0)
Region = tuple[Fraction, ...]  # x, y, width and height, as fractions of the upright picture
WHOLE = tuple(map(Fraction, (0, 0, 1, 1)))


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
    crop: Margins = NO_CROP  # the container's

    @property
    def margins(self) -> Margins:
        """The crop, if it leaves something of this frame."""
        left, top, right, bottom = self.crop
        is_sound = min(self.crop) >= 0 and left + right < self.width and top + bottom < self.height
        return self.crop if is_sound else NO_CROP

    @property
    def cropped(self) -> Size:
        left, top, right, bottom = self.margins
        return self.width - left - right, self.height - top - bottom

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
    enlarged: bool = False
    content: Region = WHOLE  # what lies inside the black bars
    roi: Region = WHOLE  # what is cut out of that
    flipped: bool = False  # the finished frame is mirrored left to right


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

    def reversed(self) -> "Axis":
        """The axis that gives the same output from its other end."""
        start = self.length - self.stop
        stop = self.length - self.start
        offset = self.resized - self.output - self.offset
        return Axis(self.length, start, stop, self.resized, offset, self.output, not self.mirror)


def plan_canvas(shape: Shape, entry: Entry, geometry: Geometry, content: Region = WHOLE) -> Canvas:
    """Choose a video's output size from its first frame."""
    return _canvas_for(shape, entry.resize, geometry, content)


@lru_cache(256)  # exact fractions are slow, and most videos share a few shapes
def _canvas_for(shape: Shape, resize: Size | Literal["source"] | None, geometry: Geometry, content: Region) -> Canvas:
    roi = tuple(map(exact, geometry.roi)) if geometry.roi else WHOLE
    spans = _region(shape, content, roi)
    shown = displayed(shape, spans)
    aspect = shown[0] / shown[1]
    asked = resize or geometry.size or _by_rule(shown, geometry)
    fit = "stretch"
    if asked == "source":
        (left, right), (top, bottom) = spans
        resized = (right - left, bottom - top)
    elif asked:
        resized = asked
        fit = geometry.fit
    else:
        resized = _keep_aspect(aspect, geometry)

    size = geometry.crop or resized
    if size[0] > resized[0] or size[1] > resized[1]:
        raise VideoError(f"--crop {size[0]}x{size[1]} is larger than the resized frame, {resized[0]}x{resized[1]}")
    if max(resized) > MAX_SIDE:
        raise VideoError(f"the resized frame would be {resized[0]}x{resized[1]}; the limit is {MAX_SIDE} a side")
    change = Fraction(*resized) / aspect
    is_stretched = isinstance(asked, tuple) and fit == "stretch" and max(change, 1 / change) > _NOTABLE_STRETCH
    scales = [side / (old + 1) for side, old in zip(resized, shown, strict=True)]  # a pixel more is only rounding
    is_enlarged = asked != "source" and (min(scales) if fit == "pad" else max(scales)) >= 1
    return Canvas(resized, size, fit, is_stretched, is_enlarged, content, roi)


def displayed(shape: Shape, region: Sequence[tuple[int, int]]) -> tuple[Fraction, Fraction]:
    """The width and height of an upright region, in square pixels."""
    width, height = (Fraction(stop - start) for start, stop in region)
    return (width, height * shape.pixel_aspect) if shape.orientation.transpose else (width * shape.pixel_aspect, height)


def displayed_size(shape: Shape, content: Region, roi: Sequence[float] | None) -> Size:
    """The size in square pixels of what the black bars and a `roi` leave."""
    width, height = displayed(shape, _region(shape, content, tuple(map(exact, roi)) if roi else WHOLE))
    return _pixels(width), _pixels(height)


def displayed_box(shape: Shape, box: Region) -> dict[str, int]:
    sides = displayed(shape, _shown(shape))
    return {name: _round(box[i] * sides[i % 2]) for i, name in enumerate(("x", "y", "width", "height"))}


def plan_axes(shape: Shape, canvas: Canvas) -> tuple[Axis, Axis]:
    """The output's x and y axes for one frame, which need not have the first frame's shape."""
    picture = canvas.resized
    region = _region(shape, canvas.content, canvas.roi)
    if canvas.fit != "stretch":
        aspect = Fraction(*displayed(shape, region))
        height = (max if canvas.fit == "crop" else min)(picture[0] / aspect, Fraction(picture[1]))
        picture = _pixels(height * aspect), _pixels(height)

    def axis(index: int, mirror: bool) -> Axis:
        offset = _centre(picture[index], canvas.resized[index]) + _centre(canvas.resized[index], canvas.size[index])
        start, stop = region[index]
        return Axis(_upright(shape)[index], start, stop, picture[index], offset, canvas.size[index], mirror)

    x = axis(0, shape.orientation.mirror_x)
    y = axis(1, shape.orientation.mirror_y)
    return x.reversed() if canvas.flipped else x, y


def source_size(shape: Shape) -> Size:
    """Of a frame as `size="source"` gives it."""
    width, height = shape.cropped
    return (height, width) if shape.orientation.transpose else (width, height)


@lru_cache(256)
def plan_affine(first: Shape, shape: Shape, canvas: Canvas) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """From a place in a frame as `size="source"` gives it, which is at the first frame's size, to one on the canvas."""
    axes = plan_axes(shape, replace(canvas, flipped=False))
    scales = []
    shifts = []
    for axis, (shown_start, shown_stop), side in zip(axes, _shown(shape), source_size(first), strict=True):
        zoom = axis.resized / (axis.stop - axis.start)
        scales.append(zoom * (shown_stop - shown_start) / side)
        shifts.append(zoom * (shown_start - axis.start) - axis.offset)
    across = (-scales[0], 0.0, canvas.size[0] - shifts[0]) if canvas.flipped else (scales[0], 0.0, shifts[0])
    return across, (0.0, scales[1], shifts[1])


def _upright(shape: Shape) -> Size:
    return (shape.height, shape.width) if shape.orientation.transpose else (shape.width, shape.height)


def _region(shape: Shape, content: Region, roi: Region) -> list[tuple[int, int]]:
    """The upright pixels that are left to be resized, across and down."""
    spans = _shown(shape)
    for box in (content, roi):
        if box is not WHOLE:
            spans = [_part(span, origin, extent) for span, origin, extent in zip(spans, box[:2], box[2:], strict=True)]
    return spans


def _shown(shape: Shape) -> list[tuple[int, int]]:
    """The upright pixels that the container's crop leaves, across and down."""
    margins = shape.margins
    turn = shape.orientation
    left_and_right = margins[::2]
    top_and_bottom = margins[1::2]
    ends = [top_and_bottom, left_and_right] if turn.transpose else [left_and_right, top_and_bottom]
    return [
        (pair[mirror], length - pair[not mirror])
        for pair, length, mirror in zip(ends, _upright(shape), (turn.mirror_x, turn.mirror_y), strict=True)
    ]


def _part(span: tuple[int, int], origin: Fraction, extent: Fraction) -> tuple[int, int]:
    first = span[0]
    length = span[1] - span[0]
    start = min(_round(origin * length), length - 1)
    return first + start, first + min(max(_round((origin + extent) * length), start + 1), length)


def _by_rule(shown: tuple[Fraction, Fraction], geometry: Geometry) -> Size | None:
    """The size that --buckets or --max-pixels chooses, if one of them is given."""
    if geometry.buckets:
        changes = [Fraction(*bucket) * shown[1] / shown[0] for bucket in geometry.buckets]
        return min(zip(changes, geometry.buckets, strict=True), key=lambda pair: max(pair[0], 1 / pair[0]))[1]
    if not geometry.max_pixels:
        return None
    squared_scale = min(geometry.max_pixels / (shown[0] * shown[1]), Fraction(1))
    unit = geometry.size_multiple
    width, height = (max(isqrt(floor((side / unit) ** 2 * squared_scale)), 1) * unit for side in shown)
    return width, height


def _keep_aspect(aspect: Fraction, geometry: Geometry) -> Size:
    ratio = max(aspect, 1 / aspect)
    long = geometry.short_side * ratio if geometry.short_side else Fraction(geometry.long_side or 0)
    long = min(long, Fraction(geometry.max_size or long))
    return (_pixels(long), _pixels(long / ratio)) if aspect >= 1 else (_pixels(long / ratio), _pixels(long))


def _centre(outer: int, inner: int) -> int:
    margin = (abs(outer - inner) + 1) // 2
    return margin if outer >= inner else -margin


def _round(value: Fraction) -> int:
    return floor(value + Fraction(1, 2))


def _pixels(value: Fraction) -> int:
    return max(_round(value), 1)
