"""The order of a split's samples: shuffled, with no table as long as the set."""

from bisect import bisect_right
from math import ceil

from kilopose.augment.draws import Permutation, generator
from kilopose.calib.arrays import Ints

BLOCK = 2000  # views that are shuffled together, so that a run of samples reads a bounded part of the bank


class Order:
    """`samples` spread evenly over `slots`, which name views, some perhaps more than once."""

    def __init__(self, slots: Ints, samples: int, *key: int | str) -> None:
        self._slots = generator(*key, "slots").permutation(slots)
        blocks = ceil(len(slots) / BLOCK)
        self._first_slot = [block * len(slots) // blocks for block in range(blocks + 1)]
        self._first_sample = [slot * samples // len(slots) for slot in self._first_slot]
        lengths = (self._first_sample[block + 1] - self._first_sample[block] for block in range(blocks))
        self._shuffles = [Permutation(length, *key, block) for block, length in enumerate(lengths)]

    def __getitem__(self, index: int) -> tuple[int, int]:
        """The view of a sample, and how many of that slot's samples come before it when they are not shuffled."""
        block = bisect_right(self._first_sample, index) - 1
        first = self._first_slot[block]
        cell = self._shuffles[block][index - self._first_sample[block]]
        turn, slot = divmod(cell, self._first_slot[block + 1] - first)
        return int(self._slots[first + slot]), turn
