"""Between an environment's spaces and the agent's flat vectors."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from proofshield.errors import ProofshieldError


def flattened(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """`env` with each observation as one vector. A `Discrete` part becomes one number for each of its values."""
    space = env.observation_space
    if isinstance(space, gym.spaces.Box) and len(space.shape) == 1:
        return env
    describe_space(space)  # refuses one that cannot be saved
    return gym.wrappers.FlattenObservation(env)


def flat_observation(space: gym.Space[Any], observation: Any) -> NDArray[Any]:
    """What `flattened` makes of an observation that a user gives."""
    try:
        flat = np.asarray(gym.spaces.flatten(space, observation))
    except (LookupError, TypeError, ValueError):
        flat = np.empty(0)
    if flat.size != gym.spaces.flatdim(space) or not np.isfinite(flat).all():
        raise ProofshieldError(f"expected an observation of finite numbers in {space}, not {observation!r:.200}")
    return flat


def describe_space(space: gym.Space[Any]) -> list[Any]:
    """The space as plain data, for `make_space`."""
    match space:
        case gym.spaces.Box():
            return ["Box", space.low.tolist(), space.high.tolist(), str(space.dtype)]
        case gym.spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case gym.spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
        case gym.spaces.MultiBinary():
            return ["MultiBinary", list(space.shape)]
        case gym.spaces.Tuple():
            return ["Tuple", *map(describe_space, space.spaces)]
        case gym.spaces.Dict():
            return ["Dict", *([key, describe_space(part)] for key, part in space.spaces.items())]
    raise ProofshieldError(f"a learner needs a space of a fixed number of numbers, not {space}")


def make_space(description: list[Any]) -> gym.Space[Any]:
    match description:
        case ["Box", low, high, dtype]:
            return gym.spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case ["Discrete", count, start]:
            return gym.spaces.Discrete(count, start=start)
        case ["MultiDiscrete", counts, starts]:
            return gym.spaces.MultiDiscrete(counts, start=starts)
        case ["MultiBinary", shape]:
            return gym.spaces.MultiBinary(shape)
        case ["Tuple", *parts]:
            return gym.spaces.Tuple(map(make_space, parts))
        case ["Dict", *items]:
            return gym.spaces.Dict([(key, make_space(part)) for key, part in items])
    raise ProofshieldError(f"a space of the kind {description[0]} needs a newer proofshield")


def is_discrete(space: gym.Space[Any]) -> bool:
    return isinstance(space, gym.spaces.Discrete)


def observation_size(space: gym.Space[Any]) -> int:
    if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
        raise ProofshieldError(f"observations must be a one-dimensional Box, not {space}")
    return space.shape[0]


class ActionScale:
    """Maps the agent's [-1, 1] onto each axis of a bounded Box."""

    def __init__(self, space: gym.Space[Any]) -> None:
        if (
            not isinstance(space, gym.spaces.Box)
            or len(space.shape) != 1
            or not np.issubdtype(space.dtype, np.floating)
        ):
            raise ProofshieldError(f"continuous actions must be a one-dimensional Box of floats, not {space}")
        for axis, (low, high) in enumerate(zip(space.low, space.high, strict=True)):
            if not np.isfinite([low, high]).all():
                raise ProofshieldError(
                    f"axis {axis} of the action space is unbounded ({low} to {high}): give it limits"
                )
        self.size: int = space.shape[0]
        self._dtype = space.dtype
        self._low, self._high = space.low.astype(np.float64), space.high.astype(np.float64)
        self._middle, self._reach = (self._high + self._low) / 2, (self._high - self._low) / 2

    def __call__(self, action: ArrayLike) -> NDArray[Any]:
        scaled = self._middle + self._reach * np.asarray(action)
        clipped: NDArray[Any] = np.minimum(np.maximum(scaled, self._low), self._high)
        return clipped.astype(self._dtype)

    def normalise(self, actions: ArrayLike) -> NDArray[np.float64]:
        """From the environment's units back to the agent's, without clipping."""
        normalised: NDArray[np.float64] = (np.asarray(actions) - self._middle) / np.where(self._reach, self._reach, 1)
        return normalised
