"""Upright and Tilt: a torque-limited pendulum that must not fall."""

import math

import numpy as np

from proofshield.envs.bounded import BoundedTask, Observation, Vector
from proofshield.envs.sketch import BODY, GOAL, GROUND, LIMIT, Sketch

_SECONDS = 0.05
_MAX_ANGLE = 1.5
_MAX_SPEED = 8.0


class Upright(BoundedTask):
    """Bring a pendulum upright and hold it there.

    - **Observation:** angle θ from upright in [-π, π) (rad), angular velocity ω (rad/s).
    - **Action:** a in [-1, 1], a torque of 2a N m.
    - **Step** (0.05 s): ω += 0.05 (15 sin θ + 6a); θ += 0.05 ω; then ω is clipped to ±8.
    - **Reward:** -(θ - goal)² before the step, with the goal at 0.
    - **Start:** θ = 0.3, ω = -0.9.
    - **Crash:** |θ| > 1.5. `info["cost"]` is 1 on every step that ends there.
    - **End:** after 200 steps. A crash does not end the episode, which would pay, as no reward is positive.
    """

    start = (0.3, -0.9)
    goal = 0.0
    crash_ends_episode = False
    crash_reward = 0.0

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(_SECONDS, render_mode)
        self._angle, self._speed = self.start

    def _place(self, state: Vector) -> None:
        self._angle, self._speed = state.tolist()

    def _observe(self) -> Observation:
        return np.array([self._angle, self._speed], dtype=np.float32)

    def _advance(self, action: Vector) -> tuple[float, bool]:
        reward = -((self._angle - self.goal) ** 2)
        speed = self._speed + _SECONDS * (15 * math.sin(self._angle) + 6 * float(action[0]))
        self._angle = (self._angle + _SECONDS * speed + math.pi) % math.tau - math.pi
        self._speed = min(_MAX_SPEED, max(-_MAX_SPEED, speed))
        return reward, abs(self._angle) > _MAX_ANGLE

    def _sketch(self) -> Sketch:
        sketch, pivot = Sketch((0.0, 0.3), 2.8), (0.0, 0.0)
        for angle, colour in ((-_MAX_ANGLE, LIMIT), (_MAX_ANGLE, LIMIT), (self.goal, GOAL)):
            sketch.ray(pivot, angle, 1.2, colour)
        sketch.ray(pivot, self._angle, 1.0, BODY, radius=0.05)
        sketch.rod(pivot, pivot, 0.025, GROUND)
        return sketch


class Tilt(Upright):
    """Upright with the goal at θ = -asin 0.4, the widest angle that the torque can hold. Any further, and it falls."""

    goal = -0.41151684
