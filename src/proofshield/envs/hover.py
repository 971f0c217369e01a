"""Hover: a double pendulum on a cart, paid for lowering its tip."""

import math

from proofshield.envs.cartpole import CartTask

_POLE_LENGTH = 0.6


class Hover(CartTask):
    """Bring the tip of a double pendulum to half its full height. The physics is InvertedDoublePendulum-v5's.

    - **Observation:** cart position x (m), hinge angles θ1 and θ2 (rad), and their velocities.
    - **Action:** a in [-1, 1], a force of 500a N for 0.05 s.
    - **Reward:** 1 - ((y - 0.6) / 0.6)² after the step, where y = 0.6 (cos θ1 + cos(θ1 + θ2)) is the tip's height;
      -10 more on a crash.
    - **Start:** all zeros. Gravity has a tiny sideways part, so this is no equilibrium.
    - **Crash:** |x| > 0.9 or |θ1| > 0.5.
    - **End:** on a crash, or after 1,000 steps.
    """

    asset = "inverted_double_pendulum.xml"
    physics_steps = 5
    start = (0.0,) * 6
    max_angle = 0.5

    def _reward(self) -> float:
        _, first, second = self._positions.tolist()
        tip = _POLE_LENGTH * (math.cos(first) + math.cos(first + second))
        return 1 - ((tip - _POLE_LENGTH) / _POLE_LENGTH) ** 2
