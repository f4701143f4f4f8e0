"""The crop that a container asks for, which PyAV does not pass on: MP4's `clap`, and Matroska's PixelCrop."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice

from ...plan.geometry import NO_CROP, Margins
from .mp4 import ReadAt, find_track

_VISUAL_ENTRY_BYTES = 78
_SEGMENT = 0x18538067
_TRACKS = 0x1654AE6B
_CLUSTER = 0x1F43B675
_TRACK = 0xAE
_VIDEO = 0xE0
_SEEK_HEAD = 0x114D9B74
_SEEK = 0x4DBB
_SEEK_ID = 0x53AB
_SEEK_POSITION = 0x53AC
_PIXEL_CROPS = (0x54CC, 0x54BB, 0x54DD, 0x54AA)  # left, top, right, bottom
_MOST_ELEMENTS = 256


def clean_aperture(read_at: ReadAt, size: int, track_id: int, width: int, height: int) -> Margins:
    track = find_track(read_at, size, track_id)
    descriptions = track and track.find(b"mdia", b"minf", b"stbl", b"stsd")
    entry = descriptions and next(descriptions.children(after=8), None)
    aperture = entry and next(entry.children(b"clap", _VISUAL_ENTRY_BYTES), None)
    if aperture:
        with suppress(ValueError, ZeroDivisionError):
            pairs = aperture.words(0, 8, ">i4").reshape(4, 2).tolist()
            kept_width, kept_height, across, down = (Fraction(*pair) for pair in pairs)
            left = (width - kept_width) / 2 + across
            top = (height - kept_height) / 2 + down
            return int(left), int(top), width - int(left + kept_width), height - int(top + kept_height)
    return NO_CROP


def pixel_crop(read_at: ReadAt, size: int, video_index: int) -> Margins:
    def inside(spans: list[tuple[int, int]], wanted: int) -> list[tuple[int, int]]:
        return [(start, end) for span in spans for kind, start, end in _elements(read_at, *span) if kind == wanted]

    def sought(heads: list[tuple[int, int]], wanted: int) -> list[tuple[int, int]]:
        seeks = [_numbers(read_at, span) for span in inside(heads, _SEEK)]
        places = [segment[0][0] + seek.get(_SEEK_POSITION, 0) for seek in seeks if seek.get(_SEEK_ID) == wanted]
        return [(a, b) for at in places for kind, a, b in islice(_elements(read_at, at, size), 1) if kind == wanted]

    segment = inside([(0, size)], _SEGMENT)
    tracks = inside(segment, _TRACKS)
    if not tracks:  # an editor that needs more room moves them to the file's end
        heads = inside(segment, _SEEK_HEAD)
        tracks = sought(heads + sought(heads, _SEEK_HEAD), _TRACKS)
    videos = inside(inside(tracks, _TRACK), _VIDEO)
    if video_index >= len(videos):
        return NO_CROP
    found = _numbers(read_at, videos[video_index])
    left, top, right, bottom = (found.get(kind, 0) for kind in _PIXEL_CROPS)
    return left, top, right, bottom


def _numbers(read_at: ReadAt, span: tuple[int, int]) -> dict[int, int]:
    return {
        kind: int.from_bytes(read_at(start, min(max(end - start, 0), 8)))
        for kind, start, end in _elements(read_at, *span)
    }


def _elements(read_at: ReadAt, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each one's id, and where its content starts and ends. It stops at the first cluster."""

    def walk(position: int) -> Iterator[tuple[int, int, int]]:
        while position < end and len(header := read_at(position, 12)) > 2 and header[0] >= 16:
            id_bytes = 9 - header[0].bit_length()
            size_bytes = 9 - header[id_bytes:][:1].ljust(1)[0].bit_length()
            kind = int.from_bytes(header[:id_bytes])
            if kind == _CLUSTER:
                return
            start = position + id_bytes + size_bytes
            position = start + (int.from_bytes(header[id_bytes:][:size_bytes]) & (1 << 7 * size_bytes) - 1)
            yield kind, start, min(position, end)

    return islice(walk(position), _MOST_ELEMENTS)
