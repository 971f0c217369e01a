"""The user's controller, as a policy that takes many states and answers in [-1, 1]."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.crabs.errors import CrabsError
from proofshield.crabs.settings import SafetySettings
from proofshield.learners.spaces import ActionScale
from proofshield.names import resolve

Array = NDArray[Any]


def load_controller(safety: SafetySettings, action_space: gym.Space[Any]) -> Callable[[Array], Array]:
    """From states (rows, n) to actions (rows, m). Those beyond the environment's range are clipped."""
    assert safety.controller is not None
    name, function, scale = safety.controller, resolve(safety.controller), ActionScale(action_space)

    def act(state: Array) -> Array:
        try:
            answer = function(state.copy())
        except Exception as error:
            raise CrabsError(
                f"the controller {name} failed on the state {state}: {type(error).__name__}: {error}"
            ) from error
        try:
            action = np.array(answer, dtype=np.float64).ravel()
        except (TypeError, ValueError, RuntimeError):
            action = np.empty(0)
        if action.size != scale.size or not np.isfinite(action).all():
            raise CrabsError(
                f"the controller {name} must give a finite action of shape ({scale.size},). "
                f"For the state {state} it gave {answer!r:.200}"
            )
        return action

    def control(states: Array) -> Array:
        actions = np.array([act(state) for state in np.asarray(states, dtype=np.float64)])
        return scale.normalise(actions.reshape(-1, scale.size)).clip(-1, 1)

    return control
