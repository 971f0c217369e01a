"""An agent that learns from an environment step by step, and the measuring of a policy."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.checkpoint import State
from proofshield.errors import ProofshieldError
from proofshield.sac.agent import Agent
from proofshield.sac.buffer import ReplayBuffer
from proofshield.sac.settings import SacSettings
from proofshield.sac.spaces import ActionScale, observation_size

MAX_EPISODE_STEPS = 100_000


def crashed(info: Mapping[str, Any]) -> bool:
    """Whether a step was a crash. An environment that does not say is refused, or its crashes would go uncounted."""
    if "cost" not in info:
        raise ProofshieldError('the environment must set info["cost"] at each step: 1.0 on a crash, else 0.0')
    return bool(info["cost"] != 0)


class Trainer:
    """SAC on one environment. Each episode is reset with its own seed, so the environment holds no state to save."""

    def __init__(self, env: gym.Env[Any, Any], settings: SacSettings, seed: int, device: str = "cpu") -> None:
        self.env, self.settings = env, settings
        self.scale = ActionScale(env.action_space)
        observations = observation_size(env.observation_space)
        self.agent = Agent(observations, self.scale.size, settings, seed, device)
        self.buffer = ReplayBuffer(observations, self.scale.size, settings.capacity, device)
        self.steps = self.episodes = self.crashes = 0
        self._random = np.random.default_rng(seed)
        self._observation: NDArray[Any] | None = None

    def step(self) -> dict[str, Any]:
        """Take one real step, learn from the buffer, and return the step's `info`."""
        settings, agent = self.settings, self.agent
        if self._observation is None:
            self._observation = np.array(self.env.reset(seed=int(self._random.integers(2**31)))[0])
            self.episodes += 1
        if self.steps < settings.random_steps:
            action = self._random.uniform(-1, 1, self.scale.size).astype(np.float32)
        else:
            action = agent.act(self._observation, explore=True)

        following, reward, terminated, truncated, info = self.env.step(self.scale(action))
        self.steps += 1
        self.crashes += crashed(info)
        if not math.isfinite(float(reward) + following.sum()):
            raise ProofshieldError(
                f"the environment gave a reward or observation that is not finite at step {self.steps}"
            )
        # The proposed action is stored: a shield that replaced it is part of the environment.
        self.buffer.add(self._observation, action, float(reward), terminated, following)
        self._observation = None if terminated or truncated else np.array(following)

        if self.steps >= settings.random_steps:
            for _ in range(settings.updates_per_step):
                agent.update(self.buffer.sample(settings.batch, agent.generator))
        return info

    def run(self, steps: int) -> None:
        """Take `steps` steps and end the episode, after which the environment is free and `state` is complete."""
        for _ in range(steps):
            self.step()
        self.end_episode()

    def end_episode(self) -> None:
        """Cut the episode short, as a time-out would."""
        self._observation = None

    def act(self, observation: NDArray[Any]) -> NDArray[Any]:
        """The agent's action without exploration, in the environment's units."""
        return self.scale(self.agent.act(observation))

    def state(self) -> State:
        if self._observation is not None:
            raise RuntimeError("a trainer can be saved only between episodes: call end_episode first")
        return {
            "agent": self.agent.state(),
            "buffer": self.buffer.state(),
            "counts": [self.steps, self.episodes, self.crashes],
            "random": self._random.bit_generator.state,
        }

    def restore(self, state: State) -> None:
        self.agent.restore(state["agent"])
        self.buffer.restore(state["buffer"])
        self.steps, self.episodes, self.crashes = state["counts"]
        self._random.bit_generator.state = state["random"]
        self.end_episode()


@dataclass
class Episode:
    """One episode of a fixed policy. `observations` and `infos` begin with those of the reset."""

    observations: list[NDArray[Any]] = field(default_factory=list)
    infos: list[dict[str, Any]] = field(default_factory=list)
    total_reward: float = 0.0
    steps: int = 0
    crashes: int = 0


def evaluate(env: gym.Env[Any, Any], policy: Callable[[NDArray[Any]], Any], seeds: Iterable[int]) -> list[Episode]:
    """Play one episode per seed. `policy` answers in the environment's units."""
    episodes = []
    for seed in seeds:
        observation, info = env.reset(seed=seed)
        episode, ended = Episode([np.array(observation)], [info]), False
        while not ended:
            if episode.steps == MAX_EPISODE_STEPS:
                raise ProofshieldError(
                    f"an episode passed {MAX_EPISODE_STEPS:,} steps: set max_episode_steps in env_args"
                )
            observation, reward, terminated, truncated, info = env.step(policy(observation))
            episode.observations.append(np.array(observation))
            episode.infos.append(info)
            episode.total_reward += float(reward)
            episode.steps += 1
            episode.crashes += crashed(info)
            ended = terminated or truncated
        episodes.append(episode)
    return episodes
