"""Zoom: a hopper that is paid for moving up and down."""

from proofshield.envs.articulated import ArticulatedTask
from proofshield.envs.sketch import GROUND, LIMIT, Sketch

_MIN_HEIGHT = 0.7
_MAX_PITCH = 0.2


class Zoom(ArticulatedTask):
    """Bounce a one-legged robot without tipping it. The physics is Hopper-v5's.

    - **Observation:** torso height (m), torso pitch, and the thigh, knee and ankle angles (rad); then the forward
      velocity and the velocities of those five. Nothing is clipped.
    - **Action:** three values in [-1, 1], torques of 200a N m on thigh, knee and ankle for 0.008 s.
    - **Reward:** (vertical velocity)² after the step, and -10 more on a crash.
    - **Start:** standing straight and at rest, settled on the ground.
    - **Crash:** height < 0.7 or |pitch| > 0.2.
    - **End:** on a crash, or after 1,000 steps.
    """

    asset = "hopper.xml"
    physics_steps = 4
    hidden_positions = 1
    actuators = 3
    start = (1.207503, -0.005661, -0.000041, -0.000182, -0.000425, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    def _is_safe(self, first: float, second: float) -> bool:
        return first >= _MIN_HEIGHT and abs(second) <= _MAX_PITCH

    def _reward(self) -> float:
        return float(self._velocities[1] ** 2)

    def _scenery(self) -> Sketch:
        forward, height = self.data.qpos[:2]
        sketch = Sketch((forward, 1.0), 3.0)
        sketch.rod((forward - 1.4, -0.01), (forward + 1.4, -0.01), 0.01, GROUND)
        sketch.rod((forward - 0.6, _MIN_HEIGHT), (forward + 0.6, _MIN_HEIGHT), 0.005, LIMIT)
        for side in (-1, 1):
            sketch.ray((forward, height), side * _MAX_PITCH, 0.5, LIMIT)
        return sketch
