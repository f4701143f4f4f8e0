"""A JPEG file as its first picture alone.

Phones append more to a photo: a preview, an HDR gain map or a short film. FFmpeg would show the pictures as further
frames, and a film keeps it from knowing the file at all.
"""

import os
import re
from contextlib import closing
from functools import cached_property

from .files import RandomAccessFile, SourceFile
from .versions import Stamp

JPEG_EXTENSIONS = (".jpg", ".jpeg")
_START = b"\xff\xd8"
_END = b"\xff\xd9"
# Within a picture's data, 0xFF is followed only by a zero or by the number of a restart.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_SEARCHED_BYTES = 256 << 20


class PhotoFile(RandomAccessFile):
    """A view of a JPEG file that ends with its first picture."""

    def __init__(self, whole: SourceFile) -> None:
        self._whole = whole

    def size(self) -> int:
        return self._picture_bytes

    def stamp(self) -> Stamp:
        return self._whole.stamp()

    def read_at(self, position: int, count: int) -> bytes:
        with closing(self._whole.open()) as file:
            file.seek(position)
            return file.read(max(min(count, self.size() - position), 0))

    def verify(self) -> None:
        self._whole.verify()

    def drop_fetched_bytes(self) -> None:
        self._whole.drop_fetched_bytes()

    @cached_property
    def _picture_bytes(self) -> int:
        """All of a file that is cut short, or that is a JPEG only by its name."""
        with closing(self._whole.open()) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if file.read(len(_START)) != _START:
                return size
            file.seek(0)
            return _end_of_picture(file.read(min(size, _SEARCHED_BYTES))) or size


def _end_of_picture(data: bytes) -> int | None:
    """Segments are stepped over by their lengths, since one may hold a thumbnail with an end of its own."""
    position = len(_START)
    while marker := _MARKER.search(data, position):
        if marker[0] == _END:
            return marker.end()
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return None
