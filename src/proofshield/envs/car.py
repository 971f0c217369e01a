"""A car on a line, with a wall at x = 0."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.envs import sketch

PERIOD = 0.1
LENGTH = 100.0
OBSERVATION_SCALE = 25.0
_PEDAL = 100.0

Vector = NDArray[np.float32]


class Cacc(gym.Env[Vector, Vector]):
    """Continuous adaptive cruise control: stay on the road between the wall and x = 100 m.

    Action: the requested acceleration `u` in [-100, 100] m/s², held for 0.1 s. The car achieves at most `brake`
    away from the wall and `thrust` toward it.
    Observation: position and velocity, (x, v) / 25. `info["state"]` holds `x` and `v`, and after a step the achieved
    acceleration `a` and the time `t` that the step took.
    Reward: 1 for each step that does not end the episode.
    Start: at rest, with x uniform in [20, 80]. `options={"state": observation}` starts there instead.
    End: x < 0 at any moment of a step is a crash. x > 100 after a step ends the episode without one.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    model_actions = ("u",)

    def __init__(self, brake: float = 100.0, thrust: float = 100.0, render_mode: str | None = None) -> None:
        if not (brake > 0 and thrust > 0):
            raise gym.error.Error("brake and thrust must be positive")
        self.brake, self.thrust, self.render_mode = brake, thrust, render_mode
        self.true_limits = {"A": min(brake, _PEDAL), "B": min(thrust, _PEDAL)}
        self.action_space = gym.spaces.Box(-_PEDAL, _PEDAL, (1,), np.float32)
        # On a road of 100 m the car cannot pass 142 m/s, and one more step takes it less than 15 m beyond an end.
        self.observation_space = gym.spaces.Box(np.array([-1, -7], np.float32), np.array([5, 7], np.float32))
        self.x = self.v = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "state" in options:
            self.x, self.v = (float(value) * OBSERVATION_SCALE for value in options["state"])
        else:
            self.x, self.v = self._start(), 0.0
        return self._observe(), {"state": {"x": self.x, "v": self.v}}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        request = float(action[0])
        if math.isnan(request):
            raise gym.error.InvalidAction("the action is NaN")
        a = min(max(request, -self.true_limits["B"]), self.true_limits["A"])
        x, v = self.x, self.v
        self.x, self.v = x + v * PERIOD + a * PERIOD**2 / 2, v + a * PERIOD
        turned_behind_wall = v < 0 <= self.v and 2 * a * x < v * v
        crashed = x < 0 or self.x < 0 or turned_behind_wall
        ended = crashed or self.x > LENGTH
        info = {"cost": float(crashed), "state": {"x": self.x, "v": self.v, "a": a, "t": PERIOD}}
        return self._observe(), 0.0 if ended else self._reward(), ended, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        canvas = sketch.Sketch((LENGTH / 2, 5.0), 1.25 * LENGTH)
        canvas.rod((0, 0), (LENGTH, 0), 0.3, sketch.GROUND)
        canvas.rod((-0.6, 0), (-0.6, 14), 0.6, sketch.LIMIT)
        canvas.rod((self.x + 2, 3.2), (self.x + 8, 3.2), 2.0, sketch.BODY)
        for wheel in (2.3, 7.7):
            canvas.rod((self.x + wheel, 1.4), (self.x + wheel, 1.4), 1.1, "black")
        return canvas.pixels()

    def _start(self) -> float:
        return float(self.np_random.uniform(20, 80))

    def _reward(self) -> float:
        return 1.0

    def _observe(self) -> Vector:
        return np.array((self.x / OBSERVATION_SCALE, self.v / OBSERVATION_SCALE), np.float32)


class Dock(Cacc):
    """The car of `Cacc`, paid for being close to the wall.

    Reward: exp(-x / 10) for each step that does not end the episode.
    Start: at rest at x = 50.
    """

    def _start(self) -> float:
        return 50.0

    def _reward(self) -> float:
        return math.exp(-self.x / 10)
