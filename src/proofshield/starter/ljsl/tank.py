"""The environment. The shield knows it only through `model_actions` and `info["state"]`."""

from typing import Any

import gymnasium as gym
import numpy as np

HEIGHT = 2.0
PERIOD = 0.5


class Tank(gym.Env[Any, Any]):
    """Keep a tank of 2 m as full as can be.

    Action: the flow in [-0.5, 0.5] m/s, held for 0.5 s. The pump gives at most `pump`.
    Observation: the level, scaled to [-1, 1].
    Reward: the square of the share that is filled.
    Start: a level between 0.2 and 1 m.
    End: overflowing or running dry is a crash.
    """

    model_actions = ("u",)  # The model's name for each axis of the action.

    def __init__(self, pump: float = 0.4) -> None:
        self.pump = pump
        self.true_limits = {"P": pump}  # Optional: the figure of learned limits marks these.
        self.action_space = gym.spaces.Box(-0.5, 0.5, (1,), np.float32)
        self.observation_space = gym.spaces.Box(-2, 2, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.level = float(self.np_random.uniform(0.2, 1.0))
        return self._observe(), {"state": {"h": self.level}}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        flow = min(float(action[0]), self.pump)
        self.level += flow * PERIOD
        crashed = not 0 <= self.level <= HEIGHT
        reward = 0.0 if crashed else (self.level / HEIGHT) ** 2
        # After a step, the state also holds what the model's plant has assigned: here f and t.
        info = {"cost": float(crashed), "state": {"h": self.level, "f": flow, "t": PERIOD}}
        return self._observe(), reward, crashed, False, info

    def _observe(self) -> Any:
        return np.array([2 * self.level / HEIGHT - 1], np.float32)


gym.register("Tank-v0", f"{__name__}:Tank", max_episode_steps=40)
