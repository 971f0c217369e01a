"""The robot of Goal Finding among obstacles that move. Points of the plane are complex numbers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from proofshield.envs import robot
from proofshield.envs.robot import BUFFER, FIELD, PERIOD, GoalFinding, Points

WALKING_SPEED = 1.0
_SLOWEST = 0.3
_VEERING = 0.15
"""The standard deviation of an obstacle's turn after each step, in radians."""
_HALVINGS = 26
"""After this many, a piece of a path is straight to within rounding."""


def comes_within(reach: float, path: Callable[[float], complex], time: float, acceleration: float) -> bool:
    """Whether a point on `path` is nearer than `reach` to 0 at some moment from 0 to `time`.

    If its acceleration is at most `acceleration`, it strays no more than acceleration * span² / 8 from a chord. A piece
    whose chord does not settle the question is halved. What rounding leaves open counts as a yes.
    """
    pieces = [(0.0, time)]
    while pieces:
        start, end = pieces.pop()
        first, chord = path(start), path(end) - path(start)
        nearest = abs(first + chord * min(max((-first / chord).real, 0.0), 1.0)) if chord else abs(first)
        stray = acceleration * (end - start) ** 2 / 8
        if nearest - stray < reach:
            if nearest + stray < reach or end - start < time / 2**_HALVINGS:
                return True
            pieces += [(start, (start + end) / 2), ((start + end) / 2, end)]
    return False


class Crowd(GoalFinding):
    """`GoalFinding` among obstacles that walk about the field at 0.3 to 1 m/s, and take no notice of the robot.

    Observation: also how the 3 nearest obstacles moved in the last step, in the robot's frame and in m/s, scaled by
    their nearness. In `info["state"]`, the achieved curvature `k` takes the place of `r`, and `t` is the length of the
    whole step. It does not hold the obstacles' velocities, which change after each step.
    End: a crash is a moment at which the robot moves while within 0.5 m of an obstacle. It may be walked into at rest.
    """

    model_actions = ("a", "c")
    velocities: Points

    def __init__(self, obstacles: int = 10, render_mode: str | None = None) -> None:
        super().__init__(obstacles, render_mode)
        self.observation_space = gym.spaces.Box(-1, 1, (4 + 4 * robot.SEEN,), np.float32)

    def step(self, action: robot.Vector) -> tuple[robot.Vector, float, bool, bool, dict[str, Any]]:
        self.velocities = self._choose_velocities()
        observation, reward, terminated, truncated, info = super().step(action)
        info["state"]["t"] = PERIOD
        return observation, reward, terminated, truncated, info

    def scene(self) -> dict[str, list[list[float]]]:
        """Only the goal, as a map cannot show where obstacles were when the robot passed."""
        return {"goal": self._discs()["goal"]}

    def _populate(self) -> None:
        super()._populate()
        speeds = self.np_random.uniform(_SLOWEST, WALKING_SPEED, len(self.obstacles))
        self.velocities = speeds * np.exp(1j * self.np_random.uniform(0, math.tau, len(speeds)))

    def _choose_velocities(self) -> Points:
        """Each obstacle veers a little, and turns back at the edge of the field."""
        velocities: Points = self.velocities * np.exp(1j * self.np_random.normal(0, _VEERING, len(self.obstacles)))
        places, speeds = self.obstacles.view(float), velocities.view(float)
        speeds[np.where(speeds < 0, places < FIELD[0], places > FIELD[1])] *= -1
        return velocities

    def _crashes(self, a: float, time: float, length: float) -> bool:
        if self.speed == 0 and a <= 0:
            return False

        def path(obstacle: complex, velocity: complex, moment: float) -> complex:
            return self._ahead(moment * (self.speed + a * moment / 2)) - obstacle - velocity * moment

        acceleration = abs(a) + max(self.speed, self.speed + a * time) ** 2 / abs(self.radius)
        near = abs(self.obstacles - self.position) < 2 * BUFFER + length + WALKING_SPEED * time
        pairs = zip(self.obstacles[near].tolist(), self.velocities[near].tolist(), strict=True)
        return any(comes_within(BUFFER, partial(path, *pair), time, acceleration) for pair in pairs)

    def _move_obstacles(self) -> None:
        self.obstacles = self.obstacles + PERIOD * self.velocities

    def _observe(self) -> list[float]:
        distances, features = abs(self.obstacles - self.position), np.zeros(robot.SEEN, complex)
        nearest = distances.argsort()[: robot.SEEN]
        features[: len(nearest)] = self.velocities[nearest] * (1 - distances[nearest] / robot.SIGHT).clip(0)
        return [*super()._observe(), *(features * self.heading.conjugate()).view(float).tolist()]

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        state["k"] = 1 / state.pop("r")
        return state
