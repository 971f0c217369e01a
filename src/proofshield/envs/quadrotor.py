"""Quadrotor: a drone with noisy sensors, whose goal lies in a corner of its room."""

import math

import numpy as np

from proofshield.envs.bounded import Vector
from proofshield.envs.noisy import NoisyTask
from proofshield.envs.sketch import BODY, GOAL, LIMB, Sketch

_SECONDS, _PHYSICS_STEPS = 0.02, 4
_MASS, _INERTIA, _LEVER, _GRAVITY = 0.027, 1.4e-5, 0.0397 / math.sqrt(2), 9.8
_HOVER_THRUST, _THRUST_RANGE = _MASS * _GRAVITY / 2, 0.1
_GOAL = (0.9, 1.9)
_HALF_WIDTH, _HEIGHT, _MAX_PITCH = 1.0, 2.0, 1.0


class Quadrotor(NoisyTask):
    """Fly to (0.9, 1.9), which is 0.1 m from a wall and the ceiling.

    The drone is a Crazyflie in a vertical plane, with the constants that safe-control-gym gives it.

    - **Observation:** x (m), vx (m/s), height z (m), vz (m/s), pitch θ (rad) and its rate ω (rad/s), with Gaussian
      noise of deviations 0.005, 0.02, 0.005, 0.02, 0.005 and 0.05. `noise` multiplies those.
    - **Action:** two values a in [-1, 1]. Each side's thrust T is (1 + 0.1a) times half the weight.
    - **Step** (0.02 s, in four semi-implicit Euler steps): ω' = l (T2 - T1) / I, vx' = sin θ (T1 + T2) / m and
      vz' = cos θ (T1 + T2) / m - 9.8, with m = 0.027 kg, I = 1.4e-5 kg m² and l = 0.0397 / √2 m.
    - **Reward:** exp(-2 · distance to the goal) after the step.
    - **Start:** hovering at (0, 1).
    - **Crash:** the true state leaves |x| ≤ 1, 0 ≤ z ≤ 2, |θ| ≤ 1 in any of the four steps.
    - **End:** on a crash, or after 250 steps.
    """

    start = (0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
    actuators = 2
    sensor_noise = (0.005, 0.02, 0.005, 0.02, 0.005, 0.05)
    seconds_per_step = _SECONDS

    def _advance(self, action: Vector) -> tuple[float, bool]:
        first, second = (_HOVER_THRUST * (1 + _THRUST_RANGE * action)).tolist()
        push, turn = (first + second) / _MASS, _LEVER * (second - first) / _INERTIA
        x, vx, z, vz, pitch, rate = self.state.tolist()
        seconds, crashed = _SECONDS / _PHYSICS_STEPS, False
        for _ in range(_PHYSICS_STEPS):
            rate += seconds * turn
            pitch += seconds * rate
            vx += seconds * push * math.sin(pitch)
            vz += seconds * (push * math.cos(pitch) - _GRAVITY)
            x, z = x + seconds * vx, z + seconds * vz
            crashed |= abs(x) > _HALF_WIDTH or not 0 <= z <= _HEIGHT or abs(pitch) > _MAX_PITCH
        self.state[:] = x, vx, z, vz, pitch, rate
        return math.exp(-2 * math.dist((x, z), _GOAL)), crashed

    def _sketch(self) -> Sketch:
        x, _, z, _, pitch, _ = self.state.tolist()
        sketch = Sketch((0.0, _HEIGHT / 2 + 0.1), 3.2)
        self._draw_room(sketch, (-_HALF_WIDTH, _HALF_WIDTH), (0.0, _HEIGHT))
        sketch.rod(_GOAL, _GOAL, 0.025, GOAL)
        for side in (-1, 1):
            rotor = x + side * 0.04 * math.cos(pitch), z - side * 0.04 * math.sin(pitch)
            sketch.ray(rotor, pitch, 0.03, LIMB, radius=0.012)
            sketch.rod((x, z), rotor, 0.012, BODY)
        return sketch


def hover(state: Vector) -> Vector:
    """The task's `safety.controller`: an LQR that returns to the start."""
    x, vx, z, vz, pitch, rate = state
    lift = -2.07 * (z - 1) - 2.32 * vz
    turn = 1.07 * x + 0.77 * vx + 2.09 * pitch + 0.305 * rate
    return np.array([lift + turn, lift - turn]).clip(-1.0, 1.0)
