"""A folder of images as a video. It is shown to FFmpeg as a QuickTime file whose samples are the images."""

import os
import re
import struct
from collections import defaultdict
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import xxhash

from ..errors import VideoError
from .files import CHANGED, MISSING, RandomAccessFile
from .location import Location
from .outages import reading
from .photos import JPEG_EXTENSIONS
from .plain_files import plain_file
from .versions import Stamp, version_in

IMAGE_EXTENSIONS = (*JPEG_EXTENSIONS, ".png", ".webp")
UNREAD_IMAGE_EXTENSIONS = (".avif", ".bmp", ".dng", ".exr", ".heic", ".heif", ".jxl", ".tif", ".tiff")
_DECIMAL_NAME = re.compile(r"[^0-9]*([0-9]+\.[0-9]+)[^0-9]*")
# A date with its time, a clock and a decimal fraction each count as one number.
_DATE = r"(?:19|20)[0-9]{2}(?:[^0-9]?[0-9]{2}){5}"
_NUMBER = re.compile(rf"(?:{_DATE}|[0-9]{{1,2}}(?:[-:hm][0-9]{{2}}){{2}})(?:[^0-9]?[0-9]+)?|[0-9]+(?:\.[0-9]+)?")
_IDENTITY_MATRIX = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


class _Image(NamedTuple):
    name: str
    size: int
    version: str | None


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS) and not os.path.basename(name).startswith("._")


def folder_stamp(folder: Location, rate: Fraction) -> Stamp | None:
    images = _list_images(folder)
    return Stamp(version=_version(images, rate)) if images else None


class FrameFolderFile(RandomAccessFile):
    """That file. Only its header is made up; the samples are read from the images."""

    def __init__(self, folder: Location, rate: Fraction) -> None:
        self._folder = folder
        self._rate = rate

    def size(self) -> int:
        return int(self._starts[-1])

    def version(self) -> str:
        return _version(self._images, self._rate)

    def stamp(self) -> Stamp:
        """Without a hash, so that any change to an image counts."""
        return Stamp(self.size(), self.version())

    def read_at(self, position: int, count: int) -> bytes:
        pieces = []
        while count > 0 and (piece := self._read_part(position, count)):
            pieces.append(piece)
            position += len(piece)
            count -= len(piece)
        return b"".join(pieces)

    def damage(self) -> str | None:
        """An empty image, or a gap in the images' numbers. Those may count by any step. Uneven ones are times."""
        empty = next((image.name for image in self._images if not image.size), None)
        if empty:
            return f"frames are missing: {empty} is empty"
        numbers = [_numbers_in(image.name) for image in self._images]
        if not all(found and found[-1].isdecimal() and found[:-1] == numbers[0][:-1] for found in numbers):
            return None
        steps = [int(after[-1]) - int(before[-1]) for before, after in pairwise(numbers)]
        usual_step = max(min(steps, default=1), 1)
        if any(step % usual_step for step in steps):
            return None
        for (before, after), step in zip(pairwise(self._images), steps, strict=True):
            if step > usual_step:
                return f"frames are missing: {after.name} follows {before.name}"
        return None

    def _read_part(self, position: int, count: int) -> bytes:
        """Up to the end of the header or image in which the position lies."""
        index = int(np.searchsorted(self._starts, position, side="right")) - 1
        if index < 0:
            return self._header[position : position + count]
        if index == len(self._images):
            return b""
        image = self._images[index]
        with closing(plain_file(self._folder / image.name).open()) as file:
            if file.seek(0, os.SEEK_END) != image.size:
                raise VideoError(CHANGED)
            file.seek(position - int(self._starts[index]))
            return file.read(count)

    @cached_property
    def _images(self) -> list[_Image]:
        images = reading(self._folder, self._list_some_images)
        if len({os.path.splitext(image.name)[1].lower().replace("jpeg", "jpg") for image in images}) > 1:
            raise VideoError("the folder's images are of several formats")  # such as frames, and their masks
        names = [image.name for image in images]
        _require_one_series(names)
        _require_one_counter(names)
        _require_plain_order(names)
        return images

    def _list_some_images(self) -> list[_Image]:
        images = _list_images(self._folder)
        if not images:
            raise VideoError(f"{MISSING}: there is no folder with images")
        return images

    @cached_property
    def _header(self) -> bytes:
        sizes = [image.size for image in self._images]
        length = len(_quicktime_header(sizes, _tag_of(self._images[0]), self._rate, 0))
        return _quicktime_header(sizes, _tag_of(self._images[0]), self._rate, length)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([len(self._header), *(image.size for image in self._images)])


def _list_images(folder: Location) -> list[_Image]:
    """In natural order: 2.jpg comes before 10.jpg."""
    try:
        if folder.is_local:
            with os.scandir(folder.uri) as entries:
                found = [(entry.name, entry.stat()) for entry in entries if is_image(entry.name) and entry.is_file()]
            images = [_Image(name, status.st_size, str(status.st_mtime_ns)) for name, status in found]
        else:
            infos = folder.attempt("list", lambda: folder.fs.ls(folder.path, detail=True))
            images = [
                _Image(info["name"].rpartition("/")[2], info["size"], version_in(info, folder))
                for info in infos
                if is_image(info["name"]) and info["type"] == "file"
            ]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except PermissionError:
        raise VideoError("no permission to read the folder") from None
    return sorted(images, key=lambda image: (_natural_key(image.name), image.name))


def _require_one_series(names: list[str]) -> None:
    """Optical flow or a thumbnail often lies among numbered frames, and would be played as part of the video."""
    series = defaultdict[str, list[str]](list)
    for name in names:
        series[re.sub("[0-9]+", "0", os.path.splitext(name)[0])].append(name)
    longest, *others = sorted(series.values(), key=len, reverse=True)
    if others and len(longest) > 1:
        raise VideoError(f"the folder's images are not one series: {others[0][0]} is not named like {longest[0]}")


def _require_one_counter(names: list[str]) -> None:
    """In SCENE_FRAME.jpg, a step of the first number begins another video. A time beside a count steps with it."""
    numbers = list(map(_numbers_in, names))
    steps = [[old != new for old, new in zip(*pair, strict=False)] for pair in pairwise(numbers)]
    for before, after, step in zip(names[1:], names[2:], steps[1:], strict=False):
        if step != steps[0]:
            raise VideoError(
                f"the folder's images are not one series: two numbers vary in {names[0]}, {before} and {after}; "
                "give each series a folder"
            )


def _require_plain_order(names: list[str]) -> None:
    """As seconds, 1.25.jpg comes before 1.5.jpg. As a scene and a frame, it comes after."""
    numbered = [(name, match[1]) for name in names if (match := _DECIMAL_NAME.fullmatch(name))]
    for (before, first), (after, second) in pairwise(numbered):
        if float(first) > float(second):
            raise VideoError(f"the order of the images is unclear: give {before} and {after} equally many digits")


def _numbers_in(name: str) -> list[str]:
    return _NUMBER.findall(os.path.splitext(name)[0])


def _natural_key(name: str) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def _version(images: list[_Image], rate: Fraction) -> str:
    return xxhash.xxh3_64_hexdigest(ascii((images, rate)).encode())


def _tag_of(image: _Image) -> bytes:
    """Only JPEG has a quick way. All else is decoded as what its bytes say."""
    return b"jpeg" if image.name.lower().endswith(JPEG_EXTENSIONS) else b"png "


def _quicktime_header(sizes: list[int], tag: bytes, rate: Fraction, first_place: int) -> bytes:
    """All of the file before its first sample. Each sample is a chunk of its own, and the decoder finds the size."""

    def box(kind: bytes, *parts: bytes) -> bytes:
        return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)

    def full_box(kind: bytes, layout: str, *values: int | bytes, version: int = 0, flags: int = 0) -> bytes:
        return box(kind, struct.pack(f">I{layout}", version << 24 | flags, *values))

    count = len(sizes)
    rate = rate.limit_denominator(1001) or Fraction(1, 1001)
    clock = (rate.numerator, count * rate.denominator)  # ticks a second, and the duration in them
    description = box(tag, struct.pack(">6xH32xH32xHh", 1, 1, 24, -1))  # one frame a sample, of 24 bits, no palette
    table = box(
        b"stbl",
        full_box(b"stsd", f"I{len(description)}s", 1, description),
        full_box(b"stts", "III", 1, count, rate.denominator),
        full_box(b"stsc", "IIII", 1, 1, 1, 1),
        full_box(b"stsz", f"II{count}I", 0, count, *sizes),
        full_box(b"co64", f"I{count}Q", count, *accumulate(sizes[:-1], initial=first_place)),
    )
    media = box(
        b"mdia",
        full_box(b"mdhd", "16xIQ4x", *clock, version=1),
        full_box(b"hdlr", "4s4s13x", b"mhlr", b"vide"),
        box(b"minf", table),
    )
    track = box(b"trak", full_box(b"tkhd", "16xI4xQ16x36s8x", 1, clock[1], _IDENTITY_MATRIX, version=1, flags=3), media)
    movie = full_box(b"mvhd", "16xIQIH10x36s24xI", *clock, 1 << 16, 1 << 8, _IDENTITY_MATRIX, 2, version=1)
    samples = struct.pack(">I4sQ", 1, b"mdat", 16 + sum(sizes))
    return box(b"ftyp", b"qt  ", bytes(4), b"qt  ") + box(b"moov", movie, track) + samples
