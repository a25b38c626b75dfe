"""How near a sentence lies to those that screen was taught by.

A logistic head draws one plane through thousands of ways to say a thing, and so misreads even some that it was taught.
The nearest of them is a second opinion. Only the signs of their vectors are kept, which is 48 bytes for each.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kbench.judge.screen.encoder import REMEMBERED_TEXTS, Vectors

Flags = NDArray[np.bool_]
LARGE = 3  # how much more the larger half of a vector's numbers count


class Neighbours:
    """`signs` has a row for each taught text, and so has `marks`, whose columns are `names`."""

    def __init__(self, signs: NDArray[np.uint8], marks: Flags, names: list[str]) -> None:
        self.signs, self.marks = signs, marks
        kinds, kind_of = np.unique(np.packbits(marks, axis=1), axis=0, return_inverse=True)
        order = np.argsort(kind_of.ravel(), kind="stable")
        self._starts = np.searchsorted(kind_of.ravel()[order], np.arange(len(kinds)))
        self._words = np.ascontiguousarray(signs[order].view(np.uint64).T)
        # Texts with the same marks are one kind.
        self.kinds: dict[str, Flags] = dict(zip(names, marks[order][self._starts].T, strict=True))
        self._remembered = lru_cache(REMEMBERED_TEXTS)(self._by_kind)

    def nearest(self, vectors: Vectors, among: Flags) -> Vectors:
        """Each vector's likeness to the nearest text of these kinds: 1 for that very text, and 0 if there is none."""
        table = np.array([self._remembered(vector.tobytes()) for vector in vectors], np.float32)
        nearest: Vectors = table.reshape(-1, len(among)).max(axis=1, initial=0, where=among)
        return nearest

    def _by_kind(self, key: bytes) -> Vectors:
        vector = np.frombuffer(key, np.float32)
        sizes = np.abs(vector)
        large = sizes > np.sort(sizes)[(len(sizes) - 1) // 2]
        signs, mask = packed(np.array([vector > 0, large])).view(np.uint64)[:, :, None]
        differ = self._words ^ signs
        apart = np.bitwise_count(differ).sum(axis=0, dtype=np.uint16)
        apart += LARGE * np.bitwise_count(differ & mask).sum(axis=0, dtype=np.uint16)
        least = np.minimum.reduceat(apart, self._starts)
        return np.asarray(1 - 2 * least / (len(vector) + LARGE * large.sum()), np.float32)


def packed(flags: Flags) -> NDArray[np.uint8]:
    """Each row as bits, filled up to whole words of 64."""
    return np.packbits(np.hstack([flags, np.zeros((len(flags), -flags.shape[1] % 64), bool)]), axis=1)
