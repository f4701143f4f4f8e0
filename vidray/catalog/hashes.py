"""A video's fingerprint: a few perceptual hashes for each second.

The hash is PDQ's: 256 bits that say which of a gray picture's 16 by 16 lowest frequencies lie above their median.
Two things differ from PDQ's reference. Black bars are cut off first. And the picture is the mean of half a second, so
that a copy's hashes agree even where its frames fall between ours.
"""

from functools import cache

import numpy as np

FRAMES_A_SECOND = 12
PICTURE_SIDE = 128
WORDS = 4  # of 64 bits, in a hash
_FRAMES_A_HASH = 6
_FRAMES_A_STEP = 3
HASH_SECONDS = _FRAMES_A_HASH / FRAMES_A_SECOND
STEP_SECONDS = _FRAMES_A_STEP / FRAMES_A_SECOND
_FREQUENCIES = 16
_FLAT_LEVELS = 4  # a picture that varies less gets a hash of zeros, which matches nothing
_BAR_LEVEL_MOST = 40
_BAR_NOISE = 5


class Fingerprinter:
    """Takes a video's gray frames in order, and holds only those of the next hash."""

    def __init__(self) -> None:
        self._waiting = np.zeros((0, PICTURE_SIDE, PICTURE_SIDE), np.uint8)
        self._hashes: list[bytes] = []

    def add(self, frames: np.ndarray) -> None:
        waiting = np.concatenate([self._waiting, frames])
        while len(waiting) >= _FRAMES_A_HASH:
            self._hashes.append(hash_picture(waiting[:_FRAMES_A_HASH].mean(axis=0, dtype=np.float32)))
            waiting = waiting[_FRAMES_A_STEP:]
        self._waiting = waiting

    def finish(self) -> bytes:
        if not self._hashes and len(self._waiting):  # an image, or a video as short
            return hash_picture(self._waiting.mean(axis=0, dtype=np.float32))
        return b"".join(self._hashes)


def hash_picture(picture: np.ndarray) -> bytes:
    picture = _without_bars(_without_bars(picture).T).T
    if picture.std() < _FLAT_LEVELS:
        return bytes(8 * WORDS)
    frequencies = _cosines(picture.shape[0]) @ picture @ _cosines(picture.shape[1]).T
    return np.packbits(frequencies > np.median(frequencies)).tobytes()


def as_words(fingerprint: bytes) -> np.ndarray:
    """A row for each hash."""
    return np.frombuffer(fingerprint, np.uint64).reshape(-1, WORDS)


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In how many bits each pair of hashes differs."""
    return np.asarray(np.bitwise_count(first ^ second).sum(axis=-1, dtype=np.int16))


def is_flat(hashes: np.ndarray) -> np.ndarray:
    return np.asarray(~hashes.any(axis=-1))


def mirrored(hashes: np.ndarray) -> np.ndarray:
    """The hashes of the pictures mirrored from left to right, which changes the sign of every odd frequency."""
    return np.where(is_flat(hashes)[:, None], hashes, hashes ^ np.uint64(0xAAAA_AAAA_AAAA_AAAA))


def turned_back(hashes: np.ndarray, degrees: int) -> np.ndarray:
    """The hashes of the pictures as they were before this clockwise turn."""
    for _ in range(degrees // 90):
        bits = np.unpackbits(mirrored(hashes).view(np.uint8), axis=1).reshape(-1, _FREQUENCIES, _FREQUENCIES)
        hashes = np.packbits(bits.swapaxes(1, 2).reshape(len(bits), -1), axis=1).view(np.uint64)
    return hashes


def _without_bars(picture: np.ndarray) -> np.ndarray:
    """Cut off equally many flat, dark rows at the top and the bottom."""
    is_bar = picture.max(axis=1) <= min(float(picture[0].min()) + _BAR_NOISE, _BAR_LEVEL_MOST)
    rows = int(np.argmin(is_bar & is_bar[::-1]))
    return picture[rows:-rows] if 0 < rows < (len(picture) - _FREQUENCIES) // 2 else picture


@cache
def _cosines(samples: int) -> np.ndarray:
    """The basis of the frequencies from 1 on, so that brightness has no say."""
    angles = np.outer(np.arange(1, _FREQUENCIES + 1), np.arange(samples) + 0.5) * np.pi / samples
    return np.asarray(np.cos(angles), np.float32)
