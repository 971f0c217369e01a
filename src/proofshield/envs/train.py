"""A train on a slope, with noisy sensors."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.envs import sketch
from proofshield.envs.straight import travel

PERIOD = 0.5
ACCELERATION = 1.0
GRAVITY = 9.81
SIGNAL = 200.0
STEEPEST_GRADE = 0.07
NOISE = {"x": 0.1, "v": 0.02, "w": 0.3}
"""The standard deviation of each sensor."""
_NEAR = 10.0

Vector = NDArray[np.float32]


class Slope(gym.Env[Vector, Vector]):
    """Bring a train close to a signal at x = 200 m, on a track that falls by `grade` (at most 0.07 either way).

    Action: the acceleration `a` from motor or brake, in [-1, 1] m/s², held for 0.5 s. Gravity adds 9.81 m/s² times the
    grade. The train cannot roll back.
    Observation, from the readings: d / 100 and tanh(d / 10) for the distance d to the signal, and the speed / 10.
    `info["state"]` holds the readings `x` and `v`. After a step it also holds the step's length `t`, and an
    accelerometer's reading `w` of what gravity adds. Each reading has new Gaussian noise, with a standard deviation of
    0.1 m, 0.02 m/s and 0.3 m/s². Nothing tells the grade itself.
    Reward: 1 / (1 + (d / 10)²) for each step that ends at a true distance d before the signal.
    Start: at rest at x = 0.
    End: to pass the signal is a crash. As the train never goes back, the end of a step shows that for the whole step.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}
    model_actions = ("a",)

    def __init__(self, grade: float = 0.01, render_mode: str | None = None) -> None:
        if not abs(grade) <= STEEPEST_GRADE:
            raise gym.error.Error(f"grade must lie between -{STEEPEST_GRADE} and {STEEPEST_GRADE}, not {grade!r}")
        self._grade, self.render_mode = grade, render_mode
        self.true_limits = {"steepest": GRAVITY * grade}
        self.action_space = gym.spaces.Box(-ACCELERATION, ACCELERATION, (1,), np.float32)
        # The train cannot pass 27 m/s before the signal, and one more step takes it less than 15 m beyond.
        self.observation_space = gym.spaces.Box(-1, 3, (3,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.x = self.v = 0.0
        readings = self._read(x=self.x, v=self.v)
        return _observe(readings), {"state": readings}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        request = float(action[0])
        if math.isnan(request):
            raise gym.error.InvalidAction("the action is NaN")
        gravity = GRAVITY * self._grade
        way, self.v = travel(self.v, min(max(request, -ACCELERATION), ACCELERATION) + gravity, PERIOD)
        self.x += way
        crashed = self.x > SIGNAL
        reward = 0.0 if crashed else 1 / (1 + ((SIGNAL - self.x) / _NEAR) ** 2)
        readings = self._read(x=self.x, v=self.v, w=gravity)
        return _observe(readings), reward, crashed, False, {"cost": float(crashed), "state": readings | {"t": PERIOD}}

    def render(self) -> Any:
        if self.render_mode is None:
            return None

        def above_track(x: float, height: float) -> sketch.Point:
            return x, height + self._grade * (SIGNAL - x)

        canvas = sketch.Sketch((SIGNAL / 2 - 8, 10.0), 1.3 * SIGNAL)
        canvas.rod(above_track(-40, 0), above_track(SIGNAL + 25, 0), 0.5, sketch.GROUND)
        canvas.rod(above_track(SIGNAL + 0.5, 0), above_track(SIGNAL + 0.5, 22), 0.5, "black")
        canvas.rod(above_track(SIGNAL + 0.5, 22), above_track(SIGNAL + 0.5, 22), 3.5, sketch.LIMIT)
        for front in self.x, self.x - 17:
            canvas.rod(above_track(front - 13, 4), above_track(front - 3, 4), 3.0, sketch.BODY)
        return canvas.pixels()

    def _read(self, **truth: float) -> dict[str, float]:
        return {name: self.np_random.normal(value, NOISE[name]) for name, value in truth.items()}


def _observe(readings: dict[str, float]) -> Vector:
    distance = SIGNAL - readings["x"]
    return np.array((distance / 100, math.tanh(distance / _NEAR), readings["v"] / 10), np.float32)
