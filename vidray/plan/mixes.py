"""How often each sample comes in an epoch, where samples have weights or the epoch has a length of its own."""

from dataclasses import dataclass

import numpy as np

from .batches import permutation

_ROUNDING = 1e-6  # of a sum of floats that stands for a whole number


@dataclass(frozen=True)
class Mix:
    """Each sample's expected count in an epoch. They add up to a whole number."""

    expected: np.ndarray
    shapes: np.ndarray  # a number for each sample, from 0
    groups: np.ndarray  # likewise, such as its class

    def counts(self, seed: tuple[int, ...]) -> np.ndarray:
        """Each expected count, rounded up or down at random. So are the totals of each shape, and of each group in it.

        The samples lie on a line, each as long as its expected count, and a comb with teeth 1 apart is put on it.
        """
        shuffled = permutation(len(self.expected), seed)
        line = shuffled[np.lexsort((self.groups[shuffled], self.shapes[shuffled]))]
        first_tooth = (np.random.PCG64((*seed, 1)).random_raw() >> 11) / 2**53
        ends = _snapped(np.cumsum(self.expected[line]))
        counts = np.zeros(len(line), np.int64)
        counts[line] = np.diff(np.floor(ends + first_tooth), prepend=0)
        return counts

    def with_steady_totals(
        self, samples: np.ndarray, turns: np.ndarray, rounds_up: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An epoch's samples and turns with one total of each shape in all epochs, and which of them only fill up.

        Else the number of steps could vary. A shape gains one filler at most, or without `rounds_up` loses one sample.
        """
        expected = _snapped(np.bincount(self.shapes, self.expected))
        totals = np.bincount(self.shapes[samples], minlength=len(expected))
        if not rounds_up:
            surplus = [np.flatnonzero(self.shapes[samples] == shape)[-1] for shape in np.flatnonzero(totals > expected)]
            samples, turns = (np.delete(column, surplus) for column in (samples, turns))
            return samples, turns, np.zeros(len(samples), bool)
        short = np.flatnonzero(totals < expected)
        fillers = np.array([np.argmax(self.expected * (self.shapes == shape)) for shape in short], np.int64)
        is_filler = np.arange(len(samples) + len(fillers)) >= len(samples)
        return np.append(samples, fillers), np.append(turns, np.zeros_like(fillers)), is_filler


def _snapped(values: np.ndarray) -> np.ndarray:
    nearest = np.rint(values)
    return np.where(np.abs(values - nearest) < _ROUNDING, nearest, values)


def lined_up(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample as often as its count says, and for each place how often that sample has come before."""
    samples = np.repeat(np.arange(len(counts)), counts)
    return samples, np.arange(len(samples)) - np.repeat(np.cumsum(counts) - counts, counts)
