"""Name what is wrong with a file, where FFmpeg says only "invalid data", or nothing."""

from .mp4 import FIRST_BOXES, ReadAt, top_boxes

_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"<mpd", b"[playlist]", b"v=0", b"<compositionplaylist")
_MATROSKA = b"\x1a\x45\xdf\xa3"
_SEGMENT = b"\x18\x53\x80\x67"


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
