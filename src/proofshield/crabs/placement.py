"""Putting an environment in a chosen state, which the escape probe and the animations need."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from proofshield.training.environment import Reset, Wrapper

_TESTED_STATES, _READINGS = 4, 32
_STANDARD_ERRORS = 6
_CLASSIC_CONTROL = "gymnasium.envs.classic_control"


def make_placeable(env: Wrapper, states: ArrayLike) -> bool:
    """Make `env`, which observes the state, obey `reset(options={"state": state})`. Tell whether it now does.

    If it does not of its own accord, the state of the innermost environment is set, as Gymnasium's own allow.
    """
    rows = np.asarray(states, dtype=np.float32)
    tested = rows[:: -(-len(rows) // _TESTED_STATES)]
    if _obeys(env, tested):
        return True
    lowest = env
    while isinstance(lowest.env, gym.Wrapper):
        lowest = lowest.env
    lowest.env = _StateSet(lowest.env)
    return _obeys(env, tested)


def _obeys(env: Wrapper, states: NDArray[np.float32]) -> bool:
    """Sensors may be noisy, so the mean of several readings is compared."""
    for state in states:
        try:
            readings = np.array([env.reset(options={"state": state})[0] for _ in range(_READINGS)], dtype=np.float64)
        except Exception:  # Nobody promised that the environment takes this option, or has a state to set.
            return False
        noise = _STANDARD_ERRORS * readings.std(0) / np.sqrt(_READINGS)
        if not (np.abs(readings.mean(0) - state) <= noise + 1e-6 + 1e-5 * np.abs(state)).all():
            return False
    return True


class _StateSet(Wrapper):
    """For MuJoCo, a state is the joints' last positions and all their velocities. Classic control keeps a `state`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        options = dict(options or {})
        state = options.pop("state", None)
        observation, info = self.env.reset(seed=seed, options=options or None)
        if state is None:
            return observation, info
        inner: Any = self.env
        if hasattr(inner, "set_state"):
            whole = np.concatenate([inner.data.qpos, inner.data.qvel])
            whole[-len(state) :] = state
            inner.set_state(*np.split(whole, [inner.model.nq]))
        elif type(inner).__module__.startswith(_CLASSIC_CONTROL):  # Anyone else's `state` may be a mere copy.
            inner.state = np.array(state, dtype=np.float64)
        else:
            return observation, info
        return (inner._get_obs() if hasattr(inner, "_get_obs") else inner.state.astype(observation.dtype)), info
