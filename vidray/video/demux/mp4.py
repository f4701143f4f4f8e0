"""The boxes of MP4 and MOV files: where a track's samples lie and when they are shown, without reading one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

ReadAt = Callable[[int, int], bytes]
FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"styp")
_MOST_TOP_BOXES = 16  # each costs a request on a remote store, and a fragmented file has thousands
_MOST_CHILDREN = 256
_MOST_SAMPLES = 50_000_000


@dataclass(frozen=True)
class Box:
    """One box, whose content is read only when it is asked for."""

    kind: bytes
    start: int  # of its content
    end: int
    read_at: ReadAt

    def children(self, kind: bytes | None = None, after: int = 0) -> Iterator["Box"]:
        found = islice(_walk(self.read_at, self.start + after, self.end), _MOST_CHILDREN)
        return (box for box in found if kind in (None, box.kind))

    def find(self, kind: bytes, *below: bytes) -> "Box | None":
        found = next(self.children(kind), None)
        return found.find(*below) if found and below else found

    def words(self, first: int, count: int, dtype: str = ">u4") -> np.ndarray:
        """Numbers from the content's 32-bit word `first` on. Raises ValueError if the box is too short."""
        size = count * np.dtype(dtype).itemsize
        if self.start + 4 * first + size > self.end:
            raise ValueError
        return np.frombuffer(self.read_at(self.start + 4 * first, size), dtype, count).astype(np.int64)

    def rows(self, columns: int, dtype: str = ">u4") -> np.ndarray:
        """A table that follows a version and a count."""
        return self.words(2, int(self.words(1, 1)[0]) * columns, dtype).reshape(-1, columns)


@dataclass(frozen=True)
class Samples:
    """A track's samples in decoding order."""

    places: np.ndarray
    sizes: np.ndarray
    times: np.ndarray  # when shown, before the edit list shifts them
    syncs: np.ndarray  # those that the container calls keyframes
    has_offsets: bool  # else they are shown as they are stored, if the file is right


def top_boxes(read_at: ReadAt, size: int) -> Iterator[Box]:
    return islice(_walk(read_at, 0, size), _MOST_TOP_BOXES if read_at(4, 4) in FIRST_BOXES else 0)


def find_track(read_at: ReadAt, size: int, track_id: int) -> Box | None:
    movie = next((box for box in top_boxes(read_at, size) if box.kind == b"moov"), None)
    for track in movie.children(b"trak") if movie else ():
        header = track.find(b"tkhd")
        if header:
            start = read_at(header.start, 24)
            if int.from_bytes(start[20:24] if start[:1] == b"\1" else start[12:16]) == track_id:
                return track
    return None


def read_samples(track: Box) -> Samples | None:
    """None for a track that is spliced from several edits or descriptions, or whose tables do not add up."""
    tables = track.find(b"mdia", b"minf", b"stbl")
    if not tables:
        return None
    boxes = {box.kind: box for box in tables.children()}
    try:
        common_size, count = boxes[b"stsz"].words(1, 2).tolist()
        if not 0 < count <= _MOST_SAMPLES or boxes[b"stsd"].words(1, 1)[0] != 1 or _count_edits(track) > 1:
            return None
        sizes = np.full(count, common_size) if common_size else boxes[b"stsz"].words(3, count)
        chunks = (boxes[b"co64"].rows(1, ">u8") if b"co64" in boxes else boxes[b"stco"].rows(1))[:, 0]
        first_chunks, lengths, _ = boxes[b"stsc"].rows(3).T
        per_chunk = _expanded(np.diff(first_chunks, append=len(chunks) + 1), lengths, len(chunks))
        before = np.cumsum(sizes) - sizes
        places = before + _expanded(per_chunk, chunks - before[np.cumsum(per_chunk) - per_chunk], count)
        durations = _each_sample(boxes[b"stts"], count)
        offsets = _each_sample(boxes[b"ctts"], count) if b"ctts" in boxes else 0
        syncs = boxes[b"stss"].rows(1)[:, 0] - 1 if b"stss" in boxes else np.arange(count)
        if syncs[0] or syncs[-1] >= count or (np.diff(syncs) <= 0).any() or min(sizes.min() - 1, durations.min()) < 0:
            return None
    except (ValueError, LookupError):
        return None
    return Samples(places, sizes, np.cumsum(durations) - durations + offsets, syncs, b"ctts" in boxes)


def _count_edits(track: Box) -> int:
    """Without an empty one at the start, which only delays the track."""
    edits = track.find(b"edts", b"elst")
    if not edits:
        return 0
    is_wide = edits.words(0, 1)[0] >> 24 == 1
    media_times = edits.rows(5 if is_wide else 3, ">i4")[:, 2 if is_wide else 1]
    return len(media_times) - int((media_times[:1] == -1).sum())


def _each_sample(box: Box, total: int) -> np.ndarray:
    counts, values = box.rows(2, ">i4").T
    return _expanded(counts, values, total)


def _expanded(counts: np.ndarray, values: np.ndarray, total: int) -> np.ndarray:
    if counts.sum() != total:
        raise ValueError
    return np.repeat(values, counts)


def _walk(read_at: ReadAt, position: int, end: int) -> Iterator[Box]:
    while position + 8 <= end:
        header = read_at(position, 16)
        is_wide = header[:4] == b"\0\0\0\1"
        length = int.from_bytes(header[8:16] if is_wide else header[:4])
        start = position + (16 if is_wide else 8)
        position = position + length if length >= 8 else end
        yield Box(header[4:8], start, position, read_at)
