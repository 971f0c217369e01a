"""Between an environment's spaces and the agent's flat vectors."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from proofshield.errors import ProofshieldError


def observation_size(space: gym.Space[Any]) -> int:
    if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
        raise ProofshieldError(f"SAC needs observations that are a one-dimensional Box, not {space}")
    return space.shape[0]


class ActionScale:
    """Maps the agent's [-1, 1] onto each axis of a bounded Box."""

    def __init__(self, space: gym.Space[Any]) -> None:
        if (
            not isinstance(space, gym.spaces.Box)
            or len(space.shape) != 1
            or not np.issubdtype(space.dtype, np.floating)
        ):
            raise ProofshieldError(f"SAC needs actions that are a one-dimensional Box of floats, not {space}")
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
