"""A trained agent, kept together with its shield and the limits that the shield has learned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from proofshield.checkpoint import load_state, save_state
from proofshield.errors import ProofshieldError
from proofshield.sac.agent import Agent
from proofshield.sac.spaces import ActionScale
from proofshield.shield.core import Shield
from proofshield.shield.wrapper import ShieldedEnv

_KIND = "shielded agent"


@dataclass
class ShieldedAgent:
    """The policy has learned to lean on its shield, so run it only in an environment from `protect`."""

    agent: Agent
    space: gym.spaces.Box
    shield: Shield | None
    """None if the agent was trained without one."""
    actions: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self._scale = ActionScale(self.space)

    def act(self, observation: ArrayLike) -> NDArray[Any]:
        """The policy's proposal, in the environment's units."""
        return self._scale(self.agent.act(observation))

    def protect(self, env: gym.Env[Any, Any]) -> ShieldedEnv:
        """`env` behind the agent's shield, which starts from the learned limits."""
        if self.shield is None:
            raise ProofshieldError("this agent was trained without a shield")
        return ShieldedEnv(env, self.shield, self.actions)

    def save(self, path: str | Path) -> None:
        state = {
            "agent": self.agent.state(),
            "space": [self.space.low.tolist(), self.space.high.tolist(), str(self.space.dtype)],
            "shield": self.shield.dumps() if self.shield else None,
            "actions": self.actions,
        }
        save_state(Path(path), _KIND, state)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        state = load_state(Path(path), _KIND)
        low, high, dtype = state["space"]
        space = gym.spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        shield = Shield.loads(state["shield"], str(path)) if state["shield"] else None
        return cls(Agent.from_state(state["agent"]), space, shield, state["actions"])
