"""The safe set, as rooms that must all stay positive: one for each bound, and then the constraint's values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.crabs.errors import CrabsError
from proofshield.crabs.settings import SafetySettings
from proofshield.names import resolve

Array = NDArray[Any]

_NUDGES = 10.0 ** np.arange(-2, 4)  # Of all sizes, as the units are unknown.


class SafeSet:
    def __init__(self, safety: SafetySettings) -> None:
        sides = [(axis, 1.0, low) for axis, low in enumerate(safety.low) if low is not None]
        sides += [(axis, -1.0, high) for axis, high in enumerate(safety.high) if high is not None]
        self.axes = np.array([axis for axis, _, _ in sides], dtype=int)
        """The number of the state that each bound limits."""
        self._signs, self._bounds = np.array([side[1:] for side in sides]).reshape(-1, 2).T
        self.safety = safety
        box = np.array([safety.low, safety.high], dtype=float)
        self._box = np.where(np.isnan(box), [[-np.inf], [np.inf]], box)
        self._constraint = resolve(safety.constraint) if safety.constraint else None
        self.names = [f"{safety.labels[axis]} {'≥' if sign > 0 else '≤'} {bound:g}" for axis, sign, bound in sides]
        """What each room stands for."""
        self.names += [f"{safety.constraint}[{index}] > 0" for index in range(len(self.values(np.array(safety.start))))]

    def rooms(self, states: Array) -> Array:
        """From states (..., n) to rooms (..., k)."""
        gaps = self.gaps(states)
        return np.concatenate([gaps, self.values(states)], axis=-1) if self._constraint else gaps

    def gaps(self, states: Array) -> Array:
        """The rooms of the bounds alone."""
        gaps: Array = (states.take(self.axes, -1) - self._bounds) * self._signs
        return gaps

    def values(self, states: Array) -> Array:
        """The rooms of the constraint alone. NaN counts as no room. A single value may lack its last axis.

        The function is asked only within the bounds, as a map of obstacles may end there.
        """
        if self._constraint is None:
            return states[..., :0]
        rows, name = np.array(states, dtype=np.float64).reshape(-1, states.shape[-1]), self.safety.constraint
        rows = rows.clip(*self._box)
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self._constraint(rows))
        except Exception as error:
            raise CrabsError(
                f"{name} failed on states of shape {rows.shape}: {type(error).__name__}: {error}. "
                "It gets many states at once, so read a number as states[..., 0]. It must answer for any state "
                f"within low and high, and these ranged from {rows.min(0).round(3)} to {rows.max(0).round(3)}."
            ) from error
        if values.dtype.kind not in "fiu" or values.ndim not in (1, 2) or len(values) != len(rows) or not values.size:
            raise CrabsError(
                f"{name} must turn states (..., n) into numbers (..., k) that are positive where it is safe, such as "
                f"distances. For states of shape {rows.shape} it gave {values.dtype} of shape {values.shape}."
            )
        return np.where(np.isnan(values), -np.inf, values).reshape(*states.shape[:-1], -1)

    def holds(self, state: Array) -> bool:
        """Tell whether one state is safe. It may lie on a bound, but the constraint must be positive."""
        return bool((self.gaps(state) >= 0).all() and (self.values(state) > 0).all())

    def reads(self) -> Array:
        """Tell for each number of the state whether some room changes with it, on a line through the start."""
        start = np.array(self.safety.start)
        nudges = np.concatenate([_NUDGES, -_NUDGES])[:, None, None] * np.eye(len(start))
        changes: Array = np.any(self.rooms(start + nudges) != self.rooms(start), axis=(0, 2))
        return changes
