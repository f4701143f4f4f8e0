"""Name what is wrong with a file, where FFmpeg says only "invalid data", or nothing."""

import os
import re
from collections.abc import Collection

from ...errors import VideoError
from .mp4 import FIRST_BOXES, ReadAt, top_boxes

_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"<mpd", b"[playlist]", b"v=0", b"<compositionplaylist")
_MATROSKA = b"\x1a\x45\xdf\xa3"
_SEGMENT = b"\x18\x53\x80\x67"


# FFmpeg takes any file for one of these raw streams if it finds a few of its packets anywhere. Each begins so.
_RAW_STARTS = {"mjpeg": b"\xff\xd8", **dict.fromkeys(("h264", "hevc", "vvc", "mpegvideo", "m4v"), b"\0\0")}
_COMPOSED_ITEM = re.compile(rb"infe[\2\3].{7,9}(grid|iovl)", re.DOTALL)  # in HEIF's list of items
_HEIF_HEADER_BYTES = 1 << 16


def refuse_misreading(read_at: ReadAt, name: str, format_name: str, format_extensions: Collection[str]) -> None:
    """Raise for a file that FFmpeg opens, and of which it would show only a part, or a jumble."""
    start = _RAW_STARTS.get(format_name)
    if start and read_at(0, len(start)) != start and os.path.splitext(name)[1][1:].lower() not in format_extensions:
        raise VideoError(f"not a video: a file of another kind, such as a robot's log, with {format_name} data inside")
    brands = read_at(4, 60)
    if brands.startswith(b"ftyp") and b"mif1" in brands and _COMPOSED_ITEM.search(read_at(0, _HEIF_HEADER_BYTES)):
        raise VideoError("a HEIC or AVIF picture in tiles, which FFmpeg does not join; convert it to JPEG or PNG")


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
    if head[4:8] in FIRST_BOXES and all(box.kind != b"moov" for box in top_boxes(read_at, size)):
        return "no moov box: the MP4 has no index, so its recording or download did not finish"
    return f"not a video that FFmpeg can open: {ffmpeg_says}"


def is_animated_webp(read_at: ReadAt) -> bool:
    return read_at(8, 8) == b"WEBPVP8X" and read_at(30, 4) != b"" and bool(read_at(20, 1)[0] & 2)


def find_truncation(read_at: ReadAt, size: int) -> str | None:
    """Demuxers end quietly where a file is cut between packets, so compare with the size that it declares."""
    head = read_at(0, 128)
    declared = 0
    if head[4:8] in FIRST_BOXES:
        declared = max((box.end for box in top_boxes(read_at, size) if box.kind in (b"mdat", b"moof")), default=0)
    elif head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        declared = int.from_bytes(head[4:8], "little")  # some writers count the first 8 bytes, and some do not
    elif head.startswith(_MATROSKA) and len(rest := head.partition(_SEGMENT)[2]) >= 8:
        width = 9 - rest[0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(rest[:width]) & unknown
        declared = 0 if length == unknown else len(head) - len(rest) + width + length
    return f"the file is truncated: it has {size:,} of {declared:,} bytes" if declared > size else None
