"""Find hashes that are nearly equal, without comparing all pairs.

Each of several rounds sorts all hashes by a random few of their bits. Near hashes agree on those in some round, and
then lie side by side. A round may miss a pair of hashes, and a pair of videos needs only one hit among all of its own.
"""

import numpy as np

from .hashes import WORDS, distances

_ROUNDS = 24
_BITS_A_ROUND = 24
_NEIGHBOURS = 24  # that a hash is compared with in a round; this bounds the work on footage that many videos share
_NEAR_BITS = 48


def near_pairs(hashes: np.ndarray, owners: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Rows of two indexes into `hashes`, of different owners. Their `sides` must share no bit."""
    generator = np.random.Generator(np.random.PCG64(0))
    places = np.arange(len(hashes), dtype=np.uint64)
    found = np.zeros(0, np.int64)
    for _ in range(_ROUNDS):
        # One sort of plain numbers, with each hash's place in the low bits, is much quicker than an argsort.
        packed = np.sort(_keys(hashes, generator) << np.uint64(32) | places)
        keys = (packed >> np.uint64(32)).astype(np.uint32)
        order = (packed & np.uint64(0xFFFF_FFFF)).astype(np.int64)
        # A still video would fill all of a hash's neighbours with its own.
        is_new = np.ones(len(keys), bool)
        is_new[1:] = (
            (keys[1:] != keys[:-1])
            | (owners[order[1:]] != owners[order[:-1]])
            | (sides[order[1:]] != sides[order[:-1]])
        )
        pairs = _neighbours(keys[is_new], order[is_new], hashes, owners, sides)
        found = np.union1d(found, pairs)
    return np.stack(np.divmod(found, max(len(hashes), 1)), axis=1)


def _keys(hashes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A number of 32 bits for each hash, which only the chosen bits decide."""
    draws = generator.bit_generator.random_raw(64 * WORDS + WORDS)
    is_chosen = np.argsort(draws[WORDS:]) < _BITS_A_ROUND
    mask = np.packbits(is_chosen).view(np.uint64)
    keys = np.zeros(len(hashes), np.uint64)
    for word in range(WORDS):
        keys = (keys ^ keys >> np.uint64(29) ^ hashes[:, word] & mask[word]) * (draws[word] | np.uint64(1))
    return np.asarray((keys ^ keys >> np.uint64(31)) * (draws[0] | np.uint64(1)) >> np.uint64(32))


def _neighbours(
    keys: np.ndarray, order: np.ndarray, hashes: np.ndarray, owners: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Each near pair as one number."""
    pairs = [np.zeros(0, np.int64)]
    active = np.flatnonzero(keys[1:] == keys[:-1])
    for lag in range(1, _NEIGHBOURS + 1):
        active = active[active + lag < len(keys)]
        active = active[keys[active] == keys[active + lag]]
        first = order[active]
        second = order[active + lag]
        may_pair = (owners[first] != owners[second]) & (sides[first] & sides[second] == 0)
        first = first[may_pair]
        second = second[may_pair]
        is_near = distances(hashes[first], hashes[second]) <= _NEAR_BITS
        pairs.append(first[is_near] * len(hashes) + second[is_near])
    return np.concatenate(pairs)
