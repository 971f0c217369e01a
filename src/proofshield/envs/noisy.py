"""What the CRABS tasks with noisy sensors share."""

from itertools import pairwise

import numpy as np

from proofshield.envs.bounded import BoundedTask, Observation, Vector
from proofshield.envs.sketch import LIMIT, Sketch


class NoisyTask(BoundedTask):
    """The observation is the state plus Gaussian noise. Rewards, crashes and pictures are those of the true `state`."""

    seconds_per_step: float
    sensor_noise: tuple[float, ...]
    """The standard deviation of each reading, before `noise` multiplies it."""
    crash_reward = 0.0  # Every reward is positive, so a crash costs the rest of the episode.

    def __init__(self, noise: float = 1.0, render_mode: str | None = None) -> None:
        super().__init__(self.seconds_per_step, render_mode)
        self._deviations = noise * np.array(self.sensor_noise)
        self.state: Vector = np.array(self.start)

    def _place(self, state: Vector) -> None:
        self.state = state

    def _observe(self) -> Observation:
        return np.array(self.np_random.normal(self.state, self._deviations), dtype=np.float32)

    @staticmethod
    def _draw_room(sketch: Sketch, across: tuple[float, float], up: tuple[float, float]) -> None:
        (left, right), (bottom, top) = across, up
        for start, end in pairwise([(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]):
            sketch.rod(start, end, 0.008, LIMIT)
