"""What a crash is, and the one wrapper that counts them.

A step is unsafe if the environment reports a cost for it, or if it ends outside the task's safe set. A crash is an
episode with an unsafe step. It is counted at the first, so a pendulum that falls and stays down has crashed once.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from proofshield.errors import ProofshieldError
from proofshield.training.environment import Env, Reset, Step, Wrapper


@dataclass
class Counts:
    """What has happened in the real environment. Several copies of it may share one."""

    steps: int = 0
    episodes: int = 0
    """Those in which a step was taken."""
    crashes: int = 0
    unsafe_steps: int = 0
    excused_readings: int = 0
    """Readings outside the safe set that were put down to sensor noise, as the environment reported no cost."""
    latest_starts: list[list[float]] = field(default_factory=list, repr=False)
    latest_steps: list[list[float]] = field(default_factory=list, repr=False)
    """With `latest_starts`, the readings from which that noise is estimated."""


class Counted(Wrapper):
    """Counts every step and crash, and refuses numbers that are not finite. Put it below whatever protects the agent.

    `info["unsafe"]` tells whether a step was unsafe, and `info["crash"]` whether it was the first such of its episode.

    Args:
        is_unsafe: Judges each observation after a step. Without it, the environment must report `info["cost"]`.
    """

    def __init__(self, env: Env, counts: Counts, is_unsafe: Callable[[Any], bool] | None = None) -> None:
        super().__init__(env)
        self.counts, self._is_unsafe = counts, is_unsafe
        self.crashed = False
        """Whether the present episode has crashed."""
        self._begun = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        self._require_finite(observation, 0.0)
        self.crashed = self._begun = False
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward = self._require_finite(observation, reward)
        if self._is_unsafe is None:
            unsafe = _has_cost(info)
        else:
            unsafe = ("cost" in info and _has_cost(info)) or bool(self._is_unsafe(observation))
        crash, counts = unsafe and not self.crashed, self.counts
        counts.steps += 1
        counts.episodes += not self._begun
        counts.crashes += crash
        counts.unsafe_steps += unsafe
        self._begun, self.crashed = True, self.crashed or unsafe
        return observation, reward, terminated, truncated, {**info, "unsafe": unsafe, "crash": crash}

    def _require_finite(self, observation: Any, reward: Any) -> float:
        is_array = isinstance(observation, np.ndarray)
        numbers: Any = observation if is_array else gym.spaces.flatten(self.observation_space, observation)
        if not np.isfinite(numbers).all():
            raise ProofshieldError(f"the environment gave an observation with NaN or infinity: {observation!s:.200}")
        return _finite_number(reward, "reward")


def _has_cost(info: Mapping[str, Any]) -> bool:
    if "cost" not in info:
        raise ProofshieldError(
            'the environment must set info["cost"] at each step: 1.0 on a crash, else 0.0. '
            "Or set the task's `cost` to a function that tells"
        )
    return _finite_number(info["cost"], "cost") != 0


def _finite_number(value: Any, name: str) -> float:
    number = value if isinstance(value, float) else _as_float(value)
    if not math.isfinite(number):
        raise ProofshieldError(f"the environment gave the {name} {value!r:.60}, which is not one finite number")
    return number


def _as_float(value: Any) -> float:
    array = np.asarray(value)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else math.nan
