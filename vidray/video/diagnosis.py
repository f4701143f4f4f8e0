"""Name what is wrong with a file, where FFmpeg says only "invalid data", or nothing."""

from collections.abc import Callable, Iterator
from itertools import islice

ReadAt = Callable[[int, int], bytes]
_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"<mpd", b"[playlist]", b"v=0", b"<compositionplaylist")
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"styp")
_MOST_BOXES = 16  # each costs a request on a remote store, and a fragmented file has thousands
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def explain_refusal(read_at: ReadAt, size: int, ffmpeg_says: str) -> str:
    head = read_at(0, 1024)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not size:
        return "the file is empty"
    if text.startswith(_PLAYLIST_MARKS) or (text.startswith(b"<") and any(mark in text for mark in _PLAYLIST_MARKS)):
        return "a playlist or concat file: it names other files, and vidray opens only what it is given"
    if text.startswith(b"<"):
        return "not a video: the file is an HTML or XML page, perhaps an error from a download"
    if text.startswith(b"version https://git-lfs"):
        return "not a video: the file is a Git LFS pointer"
    if head[4:8] in _MP4_FIRST_BOXES and all(kind != b"moov" for kind, _ in _boxes(read_at, size)):
        return "no moov box: the MP4 has no index, so its recording or download did not finish"
    return f"not a video that FFmpeg can open: {ffmpeg_says}"


def find_truncation(read_at: ReadAt, size: int) -> str | None:
    """Demuxers end quietly where a file is cut between packets, so compare with the size that it declares."""
    head, declared = read_at(0, 128), 0
    if head[4:8] in _MP4_FIRST_BOXES:
        declared = max((end for kind, end in _boxes(read_at, size) if kind in (b"mdat", b"moof")), default=0)
    elif head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        declared = int.from_bytes(head[4:8], "little")  # some writers count the first 8 bytes, and some do not
    elif head.startswith(_MATROSKA) and len(rest := head.partition(_SEGMENT)[2]) >= 8:
        width = 9 - rest[0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(rest[:width]) & unknown
        declared = 0 if length == unknown else len(head) - len(rest) + width + length
    return f"the file is truncated: it has {size:,} of {declared:,} bytes" if declared > size else None


def _boxes(read_at: ReadAt, size: int) -> Iterator[tuple[bytes, int]]:
    """The type and end of an MP4's first boxes."""

    def walk(position: int) -> Iterator[tuple[bytes, int]]:
        while position + 8 <= size:
            header = read_at(position, 16)
            length = int.from_bytes(header[8:16] if header[:4] == b"\0\0\0\1" else header[:4])
            position = position + length if length >= 8 else size
            yield header[4:8], position

    return islice(walk(0), _MOST_BOXES)
