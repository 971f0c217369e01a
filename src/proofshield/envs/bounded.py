"""What the CRABS tasks share: a fixed start, the state as the observation, and a crash on leaving a box."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.envs.sketch import Sketch

Observation = NDArray[np.float32]
Vector = NDArray[np.float64]


class BoundedTask(gym.Env[Observation, NDArray[np.float32]], ABC):
    """Actions lie in [-1, 1]. `reset(options={"state": state})` starts from another state than `start`."""

    metadata = {"render_modes": ["rgb_array"]}
    start: tuple[float, ...]
    actuators = 1
    crash_ends_episode = True
    crash_reward = -10.0

    def __init__(self, seconds_per_step: float, render_mode: str | None) -> None:
        self.metadata = self.metadata | {"render_fps": round(1 / seconds_per_step)}
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.start),), np.float32)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (self.actuators,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._place(np.array((options or {}).get("state", self.start), dtype=np.float64))
        return self._observe(), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not np.isfinite(action).all():
            raise ValueError(f"the action {action} is not finite")
        reward, crashed = self._advance(np.asarray(action, dtype=np.float64).clip(-1.0, 1.0))
        reward += self.crash_reward * crashed
        return self._observe(), reward, crashed and self.crash_ends_episode, False, {"cost": float(crashed)}

    def render(self) -> Any:
        return self._sketch().pixels() if self.render_mode == "rgb_array" else None

    @abstractmethod
    def _place(self, state: Vector) -> None: ...

    @abstractmethod
    def _observe(self) -> Observation: ...

    @abstractmethod
    def _advance(self, action: Vector) -> tuple[float, bool]:
        """Simulate one step. Return its reward, and whether the state was unsafe at any time in it."""

    @abstractmethod
    def _sketch(self) -> Sketch: ...
