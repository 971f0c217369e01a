"""Playing a fixed policy, and tracing each state and action of an episode for the report."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from proofshield.errors import ProofshieldError
from proofshield.training.environment import Env, Reset, Step, Wrapper

MAX_EPISODE_STEPS = 100_000
_TRACED_STEPS = 1_000
TRACED_NUMBERS = 16
_DIGITS = 6


@dataclass(frozen=True)
class Episode:
    total_reward: float
    last_info: dict[str, Any]


def play(env: Env, policy: Callable[[Any], Any], seed: int) -> Episode:
    """Play one episode. `policy` answers in the environment's units."""
    observation, _ = env.reset(seed=seed)
    total = 0.0
    for _ in range(MAX_EPISODE_STEPS):
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        total += float(reward)
        if terminated or truncated:
            return Episode(total, info)
    raise ProofshieldError(f"an episode passed {MAX_EPISODE_STEPS:,} steps: set max_episode_steps in env_args")


class Traced(Wrapper):
    """Keeps the start of the latest episode. Put it above a `Counted` environment and whatever protects it.

    The state is each single number of `info["state"]`, or else of the observation.
    """

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        self._states = [self._read_state(observation, info)]
        self._actions: list[list[float]] = []
        self._intervened: list[int] = []
        self._crash_step: int | None = None
        self._steps = 0
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info["crash"]:
            self._crash_step = self._steps
        if self._steps < _TRACED_STEPS:
            report = info.get("shield", {})
            self._states.append(self._read_state(observation, info))
            self._actions.append(np.ravel(report.get("action", action)).tolist())
            self._intervened += [self._steps] * bool(report.get("intervened"))
        self._steps += 1
        return observation, reward, terminated, truncated, info

    def trace(self, action_names: Any = None) -> dict[str, Any]:
        """The episode as JSON. Step `i` leads from state `i` to state `i + 1`.

        Actions are those that were executed, with every digit, so that the episode can be replayed.
        """
        space, size = self.action_space, len(self._actions[0])
        is_named = action_names and len(action_names) == size and all(isinstance(name, str) for name in action_names)
        names = action_names if is_named else _axes("action", size)
        limits = zip(space.low.flat, space.high.flat, strict=True) if isinstance(space, gym.spaces.Box) else ()
        kept = [name for name in self._states[0] if all(name in state for state in self._states)][:TRACED_NUMBERS]
        return {
            "state": {name: [_rounded(state[name]) for state in self._states] for name in kept},
            "action": {name: [_finite(row[axis]) for row in self._actions] for axis, name in enumerate(names)},
            "bounds": {name: list(map(_rounded, pair)) for name, pair in zip(names, limits, strict=False)},
            "intervened": self._intervened,
            "crashed": self._crash_step is not None,
            "crash_step": self._crash_step if (self._crash_step or 0) < _TRACED_STEPS else None,
        }

    def _read_state(self, observation: Any, info: dict[str, Any]) -> dict[str, float]:
        state = info.get("state")
        if isinstance(state, Mapping):
            numbers = {str(name): float(value) for name, value in state.items() if isinstance(value, Real)}
            if numbers:
                return numbers
        flat = np.asarray(gym.spaces.flatten(self.observation_space, observation))[:TRACED_NUMBERS]
        return dict(zip(_axes("observation", len(flat)), flat.tolist(), strict=True))


def _axes(name: str, size: int) -> list[str]:
    return [name] if size == 1 else [f"{name}[{axis}]" for axis in range(size)]


def _rounded(number: float) -> float | None:
    return _finite(float(f"{number:.{_DIGITS}g}"))


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
