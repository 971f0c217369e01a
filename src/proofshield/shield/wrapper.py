"""A Gymnasium environment behind a shield."""

from typing import Any, SupportsFloat

import gymnasium as gym

from proofshield.shield.core import Shield
from proofshield.shield.pilot import Actions, Pilot, StateReader, declared_actions, state_in_info


class ShieldedEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Filters each action, and checks each step against the model.

    `info["shield"]` holds `intervened`, `fallback`, `violation` and the learned `parameters`, and after a step the
    `action` that was taken. The wrapper learns in its own copy of the shield, `self.shield`, since what one system
    has shown says nothing about another.

    Args:
        actions: For a Box, the model's variable on each axis, as `u` or `1/u`. For a Discrete space, the model's
            action for each choice. By default, the environment's `model_actions`, or the model's only variable.
        state: From an observation and its `info` to the model's state. By default, `info["state"]`.
    """

    def __init__(
        self, env: gym.Env[Any, Any], shield: Shield, actions: Actions | None = None, state: StateReader = state_in_info
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, shield=shield, actions=actions, state=state)
        super().__init__(env)
        if actions is None:
            declared = env.get_wrapper_attr("model_actions") if env.has_wrapper_attr("model_actions") else None
            actions = declared_actions(declared, _alters_actions(env), shield)
        self.shield = shield.copy()
        self._pilot, self._state = Pilot(self.shield, env.action_space, actions), state

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._pilot.forget()
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "shield": self._pilot.reset(self._state(observation, info))}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = self._pilot.decide(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        report = self._pilot.advance(self._state(observation, info))
        report["action"] = action
        return observation, reward, terminated, truncated, {**info, "shield": report}


def _alters_actions(env: gym.Env[Any, Any]) -> bool:
    if not isinstance(env, gym.Wrapper):
        return False
    return isinstance(env, gym.ActionWrapper) or env.action_space != env.env.action_space or _alters_actions(env.env)
