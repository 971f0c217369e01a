"""Real steps as the filter needs them: in the order in which they were taken."""

import math
from typing import NamedTuple

import numpy as np

from proofshield.crabs.safe_set import Array

_FULL_TURN_SLACK = 0.3  # Radians by which noise may carry the reading of an angle past the end of its range.
_WRAPPING_JUMP = 1.5 * math.pi


class Steps(NamedTuple):
    """One step in each row. A reward is NaN where it was not logged."""

    readings: Array
    actions: Array
    rewards: Array
    next_readings: Array

    @property
    def begins(self) -> Array:
        """Tell which steps do not go on from the row before."""
        return np.append(True, (self.readings[1:] != self.next_readings[:-1]).any(1))

    def take(self, rows: Array | slice) -> "Steps":
        return Steps(*(part[rows] for part in self))

    @staticmethod
    def join(parts: "list[Steps]") -> "Steps":
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def turns(self, declared: list[int]) -> tuple[Array, Array, Array]:
        """Tell which numbers wrap, which may yet turn out to, and the middle of the turn in which each is read.

        A number wraps if it stays within one turn, and each large step of it is a small one but for a whole turn.
        """
        readings, jumps = np.concatenate([self.readings, self.next_readings]), abs(self.next_readings - self.readings)
        signed, unsigned = ((abs(readings - middle) < math.pi + _FULL_TURN_SLACK).all(0) for middle in (0, math.pi))
        possible = (signed | unsigned) & ((jumps < math.pi / 2) | (jumps > _WRAPPING_JUMP)).all(0)
        wraps = possible & (jumps > _WRAPPING_JUMP).any(0)
        wraps[declared] = True
        return wraps, wraps | possible, np.where(signed, 0, np.where(unsigned, math.pi, np.nan))


def wrap(offsets: Array, angles: Array) -> Array:
    """Take whole turns off the numbers that are angles."""
    if not angles.any():
        return offsets
    offsets = offsets.copy()
    offsets[..., angles] -= np.rint(offsets[..., angles] / math.tau) * math.tau
    return offsets
