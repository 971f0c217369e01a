"""Point: a robot with noisy sensors, whose goal lies behind a disc."""

import math

import numpy as np

from proofshield.envs.bounded import Vector
from proofshield.envs.noisy import NoisyTask
from proofshield.envs.sketch import BODY, GOAL, LIMIT, Sketch

_SECONDS = 0.1
_MAX_ACCELERATION, _DRAG = 2.0, 0.5
_DISC, _RADIUS = (1.0, 0.05), 0.3
_GOAL = (2.0, 0.0)
_LEFT, _RIGHT, _HALF_WIDTH = -1.0, 2.5, 1.5


class Point(NoisyTask):
    """Drive a damped point robot round a disc of radius 0.3 m at (1, 0.05), to the goal at (2, 0).

    - **Observation:** position x, y (m) and velocity vx, vy (m/s), each with Gaussian noise of deviation 0.01.
      `noise` multiplies that.
    - **Action:** two values a in [-1, 1], an acceleration of 2a m/s².
    - **Step** (0.1 s): v += 0.1 (2a - 0.5 v); then the robot moves by 0.1 v in a straight line.
    - **Reward:** exp(-distance to the goal) after the step.
    - **Start:** at rest at (0, 0).
    - **Crash:** the true path enters the disc, or leaves the room -1 ≤ x ≤ 2.5, |y| ≤ 1.5.
    - **End:** on a crash, or after 100 steps.
    """

    start = (0.0,) * 4
    actuators = 2
    sensor_noise = (0.01,) * 4
    seconds_per_step = _SECONDS

    def _advance(self, action: Vector) -> tuple[float, bool]:
        position, velocity = self.state[:2], self.state[2:]
        velocity += _SECONDS * (_MAX_ACCELERATION * action - _DRAG * velocity)
        to_disc, move = _DISC - position, _SECONDS * velocity
        nearest = move * np.clip(to_disc @ move / (move @ move or 1.0), 0.0, 1.0)
        position += move
        x, y = position.tolist()
        crashed = math.dist(nearest, to_disc) < _RADIUS or not _LEFT <= x <= _RIGHT or abs(y) > _HALF_WIDTH
        return math.exp(-math.dist((x, y), _GOAL)), crashed

    def _sketch(self) -> Sketch:
        sketch, position = Sketch(((_LEFT + _RIGHT) / 2, 0.15), 4.8), tuple(self.state[:2])
        self._draw_room(sketch, (_LEFT, _RIGHT), (-_HALF_WIDTH, _HALF_WIDTH))
        sketch.rod(_DISC, _DISC, _RADIUS, LIMIT)
        sketch.rod(_GOAL, _GOAL, 0.08, GOAL)
        sketch.rod(position, position, 0.04, BODY)
        return sketch


def distance_to_disc(states: Vector) -> Vector:
    """The task's `safety.constraint`."""
    distance: Vector = np.linalg.norm(states[..., :2] - _DISC, axis=-1, keepdims=True)
    return distance - _RADIUS


def brake(state: Vector) -> Vector:
    """The task's `safety.controller`. It only stops the robot, wherever that is."""
    return (-2.5 * state[2:]).clip(-1.0, 1.0)
