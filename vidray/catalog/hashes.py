"""A video's fingerprint: two perceptual hashes for each step of a quarter second.

The picture's hash is PDQ's: 256 bits that say which of a gray picture's 16 by 16 lowest frequencies lie above their
median. Two things differ from PDQ's reference. Black bars are cut off first. And the picture is the mean of half a
second, so that a copy's hashes agree even where its frames fall between ours.

The other hash is made likewise of the picture's change from the step before to the step after. It tells apart the
scenes of a fixed camera, and no logo disturbs it. A flat picture, or no change, gets zeros, which match nothing.
"""

from functools import cache

import numpy as np

FRAMES_A_SECOND = 12
PICTURE_SIDE = 128
WORDS = 4  # of 64 bits, in a hash
PICTURE, CHANGE = KINDS = (0, 1)  # a step's hashes
_FRAMES_A_HASH = 6
_FRAMES_A_STEP = 3
HASH_SECONDS = _FRAMES_A_HASH / FRAMES_A_SECOND
STEP_SECONDS = _FRAMES_A_STEP / FRAMES_A_SECOND
_FREQUENCIES = 16
_FLAT_LEVELS = 4  # the least by which a picture must vary
_CHANGE_LEVELS_LEAST = 0.4  # a smaller change does not outlast compression
_BAR_LEVEL_MOST = 40
_BAR_NOISE = 5
_BAR_SHARE_LEAST = 0.8  # of a row that has a logo or a subtitle in it


class Fingerprinter:
    """Takes a video's gray frames in order, and holds only those of the next step."""

    def __init__(self) -> None:
        self._waiting = np.zeros((0, PICTURE_SIDE, PICTURE_SIDE), np.uint8)
        self._steps: list[np.ndarray] = []

    def add(self, frames: np.ndarray) -> None:
        waiting = np.concatenate([self._waiting, frames])
        while len(waiting) >= _FRAMES_A_HASH:
            self._steps.append(_frequencies_of(waiting[:_FRAMES_A_HASH]))
            waiting = waiting[_FRAMES_A_STEP:]
        self._waiting = waiting

    def finish(self) -> bytes:
        if not self._steps and len(self._waiting):  # an image, or a video as short
            self._steps.append(_frequencies_of(self._waiting))
        if not self._steps:
            return b""
        pictures = np.stack(self._steps)
        frequencies = np.stack([pictures, _changes(pictures)], axis=1)
        return np.packbits(frequencies > np.median(frequencies, axis=-1, keepdims=True)).tobytes()


def as_words(fingerprint: bytes) -> np.ndarray:
    """By step, kind of hash and word."""
    return np.frombuffer(fingerprint, np.uint64).reshape(-1, len(KINDS), WORDS)


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In how many bits each pair of hashes differs."""
    return np.asarray(np.bitwise_count(first ^ second).sum(axis=-1, dtype=np.int16))


def is_blank(hashes: np.ndarray) -> np.ndarray:
    return np.asarray(~hashes.any(axis=-1))


def mirrored(hashes: np.ndarray) -> np.ndarray:
    """The hashes of the pictures mirrored from left to right, which changes the sign of every odd frequency."""
    return np.where(is_blank(hashes)[..., None], hashes, hashes ^ np.uint64(0xAAAA_AAAA_AAAA_AAAA))


def turned_back(hashes: np.ndarray, degrees: int) -> np.ndarray:
    """The hashes of the pictures as they were before this clockwise turn."""
    for _ in range(degrees // 90):
        bits = np.unpackbits(mirrored(hashes).view(np.uint8)).reshape(-1, _FREQUENCIES, _FREQUENCIES)
        hashes = np.packbits(bits.swapaxes(1, 2)).view(np.uint64).reshape(hashes.shape)
    return hashes


def _frequencies_of(frames: np.ndarray) -> np.ndarray:
    """Of the frames' mean. Their vector's length is the root mean square, in levels, of what they describe."""
    picture = _without_bars(_without_bars(frames.mean(axis=0, dtype=np.float32)).T).T
    if picture.std() < _FLAT_LEVELS:
        return np.zeros(_FREQUENCIES**2, np.float32)
    frequencies = _cosines(picture.shape[0]) @ picture @ _cosines(picture.shape[1]).T
    return np.asarray(frequencies.ravel() * (2 / picture.size))


def _changes(pictures: np.ndarray) -> np.ndarray:
    """Without the part that is only a change of contrast, since a fade would make any two slides alike."""
    changes = np.zeros_like(pictures)
    changes[1:-1] = pictures[2:] - pictures[:-2]
    energies = (pictures**2).sum(axis=1, keepdims=True)
    changes -= pictures * (changes * pictures).sum(axis=1, keepdims=True) / np.maximum(energies, 1e-6)
    counts = (np.linalg.norm(changes, axis=1, keepdims=True) >= _CHANGE_LEVELS_LEAST) & (energies > 0)
    return np.where(counts, changes, 0)


def _without_bars(picture: np.ndarray) -> np.ndarray:
    """Cut off equally many flat, dark rows at the top and the bottom. One of the two bars may bear a mark."""
    is_dark = picture <= min(float(picture[0].min()) + _BAR_NOISE, _BAR_LEVEL_MOST)
    dark_shares = is_dark.mean(axis=1)
    opposite = dark_shares[::-1]
    is_bar = (np.maximum(dark_shares, opposite) == 1) & (np.minimum(dark_shares, opposite) >= _BAR_SHARE_LEAST)
    rows = int(np.argmin(is_bar))
    return picture[rows:-rows] if 0 < rows < (len(picture) - _FREQUENCIES) // 2 else picture


@cache
def _cosines(samples: int) -> np.ndarray:
    """The basis of the frequencies from 1 on, so that brightness has no say."""
    angles = np.outer(np.arange(1, _FREQUENCIES + 1), np.arange(samples) + 0.5) * np.pi / samples
    return np.asarray(np.cos(angles), np.float32)
