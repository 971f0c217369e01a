"""A Gymnasium vector environment behind shields."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorActionWrapper, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate
from gymnasium.wrappers.vector import DictInfoToList
from numpy.typing import NDArray

from proofshield.shield.core import Shield
from proofshield.shield.errors import ShieldError
from proofshield.shield.infos import batch_without_loss, batched, unbatched
from proofshield.shield.pilot import Pilot, StateReader, check_reader, declared_actions, state_in_info
from proofshield.shield.spaces import Actions


class ShieldedVectorEnv(VectorWrapper):
    """`ShieldedEnv` for a vector environment, in any autoreset mode.

    Each sub-environment learns in its own copy of the shield, in `self.shields`, with an equal share of the risk.
    `state` is called for one at a time. `info["shield"]` is batched, and describes the step just taken, or the reset
    if the call took none.
    """

    def __init__(
        self, env: VectorEnv, shield: Shield, actions: Actions | None = None, state: StateReader = state_in_info
    ) -> None:
        super().__init__(env)
        if any(isinstance(wrapper, DictInfoToList) for wrapper in _wrappers(env)):
            raise ShieldError("put DictInfoToList above the shield, which reads the infos as a dict")
        if actions is None:
            declared = _attribute(env, "model_actions") if _has_attribute(env, "model_actions") else None
            actions = declared_actions(declared, _alters_actions(env), shield)
        self.shields = [shield.copy(share=1 / self.num_envs) for _ in range(self.num_envs)]
        self._pilots = [Pilot(copy, env.single_action_space, actions) for copy in self.shields]
        self._state = check_reader(state)
        batch_without_loss(env.unwrapped)
        # Sub-environments of one class share their metadata, so a later vector may have overwritten this one's mode.
        declared_mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared_mode))
        self._will_reset = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs, bool))).tolist()
        for index in chosen:
            self._pilots[index].forget()
        observations, infos = self.env.reset(seed=seed, options=options)
        self._will_reset[chosen] = False
        each = list(zip(iterate(self.observation_space, observations), unbatched(infos, self.num_envs), strict=True))
        reports = {index: {"shield": self._pilots[index].reset(self._state(*each[index]))} for index in chosen}
        return observations, infos | batched(reports, self.num_envs)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if np.shape(actions)[:1] != (self.num_envs,):
            raise ShieldError(f"pass one action for each of the {self.num_envs} environments, not {actions!r:.60}")
        proposals = zip(self._pilots, iterate(self.action_space, actions), self._will_reset, strict=True)
        try:
            taken = [action if idle else pilot.decide(action) for pilot, action, idle in proposals]
            batch = np.array(taken, self.single_action_space.dtype)
            observations, rewards, terminated, truncated, infos = self.env.step(batch)
            ended = np.logical_or(terminated, truncated)
            each = zip(iterate(self.observation_space, observations), unbatched(infos, self.num_envs), strict=True)
            reports = {
                index: {"shield": self._follow(index, observation, info, ended[index], taken[index])}
                for index, (observation, info) in enumerate(each)
            }
        except BaseException:
            self._will_reset[:] = False
            for pilot in self._pilots:
                pilot.forget()
            raise
        self._will_reset = ended & (self._mode == AutoresetMode.NEXT_STEP)
        return observations, rewards, terminated, truncated, infos | batched(reports, self.num_envs)

    def action_masks(self) -> NDArray[np.bool_]:
        """A row of `ShieldedEnv.action_masks` for each sub-environment."""
        return np.array([pilot.action_mask() for pilot in self._pilots])

    def _follow(self, index: int, observation: Any, info: dict[str, Any], ended: bool, action: Any) -> dict[str, Any]:
        if self._will_reset[index]:
            return self._pilots[index].reset(self._state(observation, info))
        return {**self._pilots[index].follow(self._state, observation, info, ended), "action": action}


def _has_attribute(env: VectorEnv, name: str) -> bool:
    call = getattr(env.unwrapped, "call", None)
    return any(call("has_wrapper_attr", name)) if call else hasattr(env.unwrapped, name)


def _attribute(env: VectorEnv, name: str) -> Any:
    call = getattr(env.unwrapped, "call", None)
    return call(name)[0] if call else getattr(env.unwrapped, name)


def _wrappers(env: VectorEnv) -> Iterator[VectorWrapper]:
    while isinstance(env, VectorWrapper):
        yield env
        env = env.env


def _alters_actions(env: VectorEnv) -> bool:
    # `action` is the method of an ActionWrapper, which may be in another process.
    return any(isinstance(wrapper, VectorActionWrapper) for wrapper in _wrappers(env)) or _has_attribute(env, "action")
