"""The environment, and the controller that CRABS starts from. CRABS sees none of the equations."""

from typing import Any

import gymnasium as gym
import numpy as np

PERIOD = 0.1


class Trolley(gym.Env[Any, Any]):
    """Bring a trolley of 2 kg to a loading bay at 1.8 m, on a rail that ends at ±2 m.

    Action: the force in [-4, 4] N, held for 0.1 s. Friction takes 0.4 N for each m/s.
    Observation: position (m) and speed (m/s), with sensor noise of 1 cm and 2 cm/s.
    Reward: 1 at the bay, and less further from it.
    Start: at rest in the middle.
    End: running off the rail is a crash.
    """

    def __init__(self) -> None:
        self.action_space = gym.spaces.Box(-4, 4, (1,), np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # The option is not needed for training. With it, the certificate is tested on states of its boundary.
        self.position, self.speed = map(float, (options or {}).get("state", (0, 0)))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.speed += PERIOD * (float(action[0]) - 0.4 * self.speed) / 2
        self.position += PERIOD * self.speed
        crashed = abs(self.position) > 2  # Judged on the true position, whatever the sensor reads.
        reward = float(np.exp(-abs(self.position - 1.8)))
        return self._observe(), reward, crashed, False, {"cost": float(crashed)}

    def _observe(self) -> Any:
        return self.np_random.normal([self.position, self.speed], [0.01, 0.02]).astype(np.float32)


def hold(state: Any) -> Any:
    """Return to the middle. That is safe, and earns little."""
    position, speed = state
    return np.clip([-4 * position - 6 * speed], -4, 4)


gym.register("Trolley-v0", f"{__name__}:Trolley", max_episode_steps=100)
