"""Telling from noisy readings whether the true state has left the safe set.

A cost from the environment is always a violation. So is a reading outside the safe set, with one exception: the
environment, which knows the truth, reports no cost, and sensor noise explains the reading. The environment's word is
not enough alone, since the safe set may be smaller than what it guards. Exact sensors explain nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.crabs.safe_set import SafeSet
from proofshield.training.crashes import Counts
from proofshield.training.environment import Env, Reset, Step, Wrapper

Vector = NDArray[np.float64]

_KEPT_STEPS, _KEPT_STARTS, _LEAST_STARTS = 400, 16, 4
_STEPS_FOR_EACH_WEIGHT = 3
# Page's test, in deviations of the noise. One reading 6.5 outside fails it, and so do enough in a row that are over
# 1.5 outside. A state that rests exactly on the boundary fails it about once in ten million steps.
_SLACK, _LIMIT = 1.5, 5.0


class Judged(Wrapper):
    """Sets `info["cost"]` on every step, to 1 where the readings show a violation. It observes the state."""

    def __init__(self, env: Env, safe_set: SafeSet, counts: Counts) -> None:
        super().__init__(env)
        self._safe_set, self._counts = safe_set, counts
        self.reports_cost = False
        """Whether the environment itself reported a cost, zero or not, at the latest step."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        starts = self._counts.latest_starts
        while seed is not None and len(starts) < _LEAST_STARTS:  # The very first episode may need them.
            starts.append(np.asarray(self.env.reset(seed=len(starts), options=options)[0]).tolist())
        state, info = self.env.reset(seed=seed, options=options)
        self._history: list[float] = np.asarray(state).tolist()
        self._excess = 0.0
        _keep(starts, self._history, _KEPT_STARTS)
        return state, info

    def step(self, action: Any) -> Step:
        state, reward, terminated, truncated, info = self.env.step(action)
        reading = np.asarray(state, dtype=np.float64)
        if not np.isfinite(reading).all():  # `Counted` refuses it.
            return state, reward, terminated, truncated, info
        inside, self.reports_cost = self._safe_set.holds(reading), "cost" in info
        if not self.reports_cost:
            # Only the readings can tell. But noise must not hide the crash that has ended an episode.
            unsafe = not inside or (terminated and self._depth(reading) > -(_SLACK + _LIMIT))
            info = {**info, "cost": float(unsafe)}
        elif inside:
            self._excess = 0.0
        elif np.all(np.asarray(info["cost"]) == 0) and not self._noise_explains(reading):
            info = {**info, "cost": 1.0}
        self._remember(action, reading)
        return state, reward, terminated, truncated, info

    def _noise_explains(self, reading: Vector) -> bool:
        self._excess = max(0.0, self._excess + self._depth(reading) - _SLACK)
        self._counts.excused_readings += self._excess <= _LIMIT
        return self._excess <= _LIMIT

    def _depth(self, reading: Vector) -> float:
        """How far the reading is outside the safe set, in deviations of the noise. Inside, that is negative."""
        moved = reading + np.diag(sensor_noise(self._counts.latest_starts, self._counts.latest_steps))
        rooms = self._safe_set.rooms(reading)
        with np.errstate(all="ignore"):
            noise = np.linalg.norm(self._safe_set.rooms(moved) - rooms, axis=0)
            by_sign = np.where(rooms > 0, -np.inf, np.inf)  # For a room without noise, or with none that is finite.
            return float(np.where((noise > 0) & (noise < np.inf), -rooms / noise, by_sign).max())

    def _remember(self, action: Any, reading: Vector) -> None:
        step = [*np.ravel(action).tolist(), *reading.tolist()]
        if len(self._history) > len(reading):
            _keep(self._counts.latest_steps, self._history + step, _KEPT_STEPS)
        self._history = self._history[-len(reading) :] + step


def sensor_noise(starts: list[list[float]], steps: list[list[float]]) -> Vector:
    """The most that the deviation of each sensor can be, or 0 while there is too little data to tell.

    Noise cannot be predicted. So it is no larger than the spread of the first readings of episodes, nor than the error
    of a linear prediction from two readings and two actions. A row of `steps` holds those, and then the next reading.
    """
    size = len(starts[0])
    if not steps or len(steps) < _STEPS_FOR_EACH_WEIGHT * (len(steps[0]) - size + 1):
        return np.zeros(size)
    rows = np.array(steps)
    past, following = np.split(rows - rows.mean(0), [-size], axis=1)
    weights, _, rank, _ = np.linalg.lstsq(past, following)
    error = np.sqrt(np.square(following - past @ weights).sum(0) / (len(rows) - rank - 1))
    # A few starts give only a rough spread, so their whole range stands for it.
    noise: Vector = np.minimum(error, np.ptp(starts, axis=0))
    return noise


def _keep(rows: list[list[float]], row: list[float], most: int) -> None:
    rows.append(row)
    del rows[:-most]
