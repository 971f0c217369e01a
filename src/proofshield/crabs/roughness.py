"""Telling from real steps whether a system is smooth, noisy or has contact. That decides which certificate suits it."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from proofshield.crabs.policy import Policy
from proofshield.crabs.simulator import Simulator
from proofshield.crabs.transitions import Transitions

_CALM_STEPS = 2_000
_ROUGH = 0.04  # Of a typical step. The smooth built-in tasks stay under 0.01, and the hopper is above 0.1.
_KNOTS = np.linspace(-1, 1, 41)[1:-1]  # Where an actuator may saturate.
_REPEATED_STEPS = 20


def is_rough(steps: Transitions) -> bool:
    """Tell whether the steps nearest to rest scatter about a smooth model. So near, any curve is nearly a parabola."""
    states, actions, _, next_states = (part.double().numpy() for part in steps)
    offsets = (states - np.median(states, axis=0)) / (states.std(0) + 1e-12)
    calm = (offsets**2).sum(1).argsort()[: min(_CALM_STEPS, len(states) // 2)]
    inputs, changes = np.column_stack([offsets, actions, np.ones(len(states))])[calm], (next_states - states)[calm]
    first, second = np.triu_indices(inputs.shape[1])
    design = np.hstack([inputs[:, first] * inputs[:, second], *(actions[calm] - _KNOTS[:, None, None]).clip(min=0)])
    errors = changes - design @ np.linalg.lstsq(design, changes, rcond=1e-9)[0]
    return bool((errors.std(0) > _ROUGH * changes.std(0) + 1e-6 * abs(states).max(0)).any())


def repeats_itself(simulator: Simulator, policy: Policy, seed: int) -> bool:
    """Tell whether the policy meets the same states twice from one start. Contact lets it, and noise does not."""
    paths = []
    for draws in (0, 1):
        path = [simulator.reset(seed=seed)[0]]
        for generator in _generators(simulator):  # The seed that repeats the start would repeat the noise too.
            generator.random(draws)
        ended = False
        while len(path) <= _REPEATED_STEPS and not ended:
            state, _, terminated, truncated, info = simulator.step(policy(torch.from_numpy(path[-1])).detach().numpy())
            path.append(state)
            ended = terminated or truncated or info["crash"]
        paths.append(path)
    return np.array_equal(paths[0], paths[1])


def _generators(env: gym.Env[Any, Any]) -> list[np.random.Generator | np.random.RandomState]:
    own = [value for value in vars(env).values() if isinstance(value, np.random.Generator | np.random.RandomState)]
    return own + (_generators(env.env) if isinstance(env, gym.Wrapper) else [])
