"""What a run keeps count of."""

from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from proofshield.sac.trainer import Episode, crashed
from proofshield.shield.core import Shield

_LEAST_SPACING = 0.02


@dataclass
class Counts:
    steps: int = 0
    episodes: int = 0
    crashes: int = 0


class Counted(gym.Wrapper[Any, Any, Any, Any]):
    """Counts below the shield, so that a step at which the model monitor raises an error is counted too."""

    def __init__(self, env: gym.Env[Any, Any], counts: Counts) -> None:
        super().__init__(env)
        self._counts = counts

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._counts.episodes += 1
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._counts.steps += 1
        self._counts.crashes += crashed(result[-1])
        return result


@dataclass
class Log:
    """Plain data, so that a checkpoint can hold it."""

    curve: list[dict[str, float]] = field(default_factory=list)
    crash_steps: list[int] = field(default_factory=list)
    """For each crash in training, its step."""
    limits: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """The step and the learned parameters, each time that they changed."""
    episodes: list[dict[str, Any]] = field(default_factory=list)
    """Some episodes of the latest evaluation."""
    interventions: int = 0
    fallbacks: int = 0
    violations: int = 0
    violation_step: int | None = None
    violation: str = ""

    def note_limits(self, step: int, parameters: dict[str, float]) -> None:
        """Changes that come too close together to be told apart on a logarithmic axis are merged."""
        if len(self.limits) > 2 and step - self.limits[-2][0] < _LEAST_SPACING * step:
            self.limits.pop()
        self.limits.append((step, parameters))

    def note_violations(self, step: int, shield: Shield, known: int) -> None:
        """Take in those that `shield` has seen beyond the first `known`."""
        self.violations += shield.violations - known
        if shield.violations > known and self.violation_step is None:
            self.violation_step, self.violation = step, str(shield.first_violation)


def sketch(episode: Episode, scene: Any) -> dict[str, Any]:
    """What the figures show of an episode: the course of each number in the state, and where the shield stepped in."""
    states = [info.get("state", {}) for info in episode.infos]
    names = [name for name in states[0] if all(isinstance(state.get(name), float | np.floating) for state in states)]
    return {
        "state": {name: [round(float(state[name]), 4) for state in states] for name in names},
        "intervened": [i for i, info in enumerate(episode.infos[1:]) if info.get("shield", {}).get("intervened")],
        "crashed": episode.crashes > 0,
        "scene": scene,
    }
