"""Move and Swing: a cart-pole that is paid for going near its limits."""

from proofshield.envs.articulated import ArticulatedTask
from proofshield.envs.bounded import Vector
from proofshield.envs.sketch import GROUND, LIMIT, Sketch

_MAX_POSITION = 0.9


class CartTask(ArticulatedTask):
    """A cart on a rail, safe while |x| ≤ 0.9 and the hinge on the cart is within `max_angle`."""

    max_angle: float

    def _is_safe(self, first: float, second: float) -> bool:
        return abs(first) <= _MAX_POSITION and abs(second) <= self.max_angle

    def _scenery(self) -> Sketch:
        sketch = Sketch((0.0, 0.45), 2.9)
        sketch.rod((-1.2, 0.0), (1.2, 0.0), 0.01, GROUND)
        for side in (-1, 1):
            sketch.ray((side * _MAX_POSITION, -0.25), 0.0, 0.5, LIMIT)
            sketch.ray((self._positions[0], 0.0), side * self.max_angle, 0.75, LIMIT)
        return sketch


class Move(CartTask):
    """Park a cart-pole as far along its rail as is safe. The physics is InvertedPendulum-v5's.

    - **Observation:** cart position x (m), pole angle θ (rad), and their velocities.
    - **Action:** a in [-1, 1], a force of 100 clip(3a, -1, 1) N for 0.04 s. So it saturates at |a| = 1/3.
    - **Reward:** x² after the step, and -10 more on a crash.
    - **Start:** all zeros.
    - **Crash:** |x| > 0.9 or |θ| > 0.2.
    - **End:** on a crash, or after 1,000 steps.
    """

    asset = "inverted_pendulum.xml"
    physics_steps = 2
    start = (0.0, 0.0, 0.0, 0.0)
    max_angle = 0.2

    def _control(self, action: Vector) -> Vector:
        return (3 * action).clip(-1.0, 1.0)

    def _reward(self) -> float:
        return float(self._positions[0] ** 2)


class Swing(Move):
    """Move, but the reward is θ² and the pole may lean as far as |θ| = 1.5."""

    max_angle = 1.5

    def _reward(self) -> float:
        return float(self._positions[1] ** 2)
