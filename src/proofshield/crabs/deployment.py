"""Trained agents as users run them: in the environment's units, and at the time step of their training."""

import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from proofshield.checkpoint import load_state
from proofshield.crabs.conditions import INITIAL_POLICY, MAX_RESETS, UNGUARDED_POLICY, Conditions
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.hold import Held
from proofshield.crabs.policy import Policy
from proofshield.crabs.states import state_vector
from proofshield.learners.spaces import ActionScale
from proofshield.names import resolve
from proofshield.training.environment import Env, Reader, Reset

Info = dict[str, Any]


class Decision(NamedTuple):
    action: NDArray[Any]
    """In the environment's units."""
    intervened: bool


class Sight(NamedTuple):
    """What an agent knows when it decides."""

    observation: Any
    info: Info
    state: Tensor
    belief: Any = None
    """The estimate of an agent that filters its readings."""


class HeldAgent(ABC):
    """An agent each of whose actions is meant to last for `hold` steps of the environment."""

    def __init__(self, state_size: int, conditions: Conditions) -> None:
        self.hold, self.action_space, self.refuted = conditions.hold, conditions.action_space, conditions.refuted
        self.intervened = False
        """Whether a safeguard replaced the actor's choice in the latest call of `act`."""
        self._state_size, self._names = state_size, conditions.names
        self._reader: str | Reader | None = conditions.reader
        self._seen: Sight | None = None
        """The latest observation of a protected environment."""
        self._chosen: tuple[Sight, Decision] | None = None
        """The latest sight given to `act`, with the decision."""

    def act(
        self,
        observation: Any,
        action_space: gym.Space[Any] | None = None,
        *,
        held: bool = False,
        info: Info | None = None,
    ) -> NDArray[Any]:
        """Choose the action for one observation, in the environment's units.

        Apply it through `protect`, or else promise with `held` to apply it for `hold` steps yourself. Pass `info` if
        the task's `state` function reads it, and the observation is not the latest of a protected environment.
        """
        seen = self._seen
        if info is None and seen and observation is seen.observation:
            info = seen.info
        state = self._read(observation, info or {})
        is_seen = seen is not None and torch.equal(state, seen.state)
        if action_space is None:
            self._require_holding(held or seen is not None)
        else:  # This is how programs of the first release call it, on a bare environment.
            self._require_holding(held or is_seen)
            self._adopt(action_space)
        sight = seen if seen and is_seen else Sight(observation, info or {}, state, self._believe(state, self._chosen))
        decision = self._decide(sight, None)
        self._chosen, self.intervened = (sight, decision), decision.intervened
        return decision.action.copy()

    def reset(self) -> None:
        """Begin a new episode, so that a filter forgets the last. An environment from `protect` needs no such call."""
        self._chosen = None

    def protect(self, env: Env, state: Reader | None = None) -> "ProtectedEnv":
        """Return `env` as this agent knew it: one `step` is one decision, behind the safeguard if there is one.

        If the task named a `state` function, it is imported when first needed, unless another is given.
        """
        self._reader = state or self._reader
        return ProtectedEnv(env, self)

    def _judge(self, sight: Sight, action: ArrayLike) -> Decision:
        """Decide what becomes of anyone's action. For the agent's own latest one, that is known already."""
        action = np.asarray(action)
        if action.shape != (self._scale.size,):
            raise CrabsError(f"expected an action of {self._scale.size} numbers: {action.tolist()}")
        if self._chosen and sight is self._chosen[0] and np.array_equal(action, self._chosen[1].action):
            return self._chosen[1]
        return self._decide(sight, action)

    def _believe(self, state: Tensor, before: tuple[Sight, Decision] | None) -> Any:
        """Filter a reading. `before` is the step that led to it, if that is known."""
        return None

    @abstractmethod
    def _certifies(self, sight: Sight) -> bool | None:
        """Tell whether the state is certified, or None if the agent has no certificate."""

    @abstractmethod
    def _decide(self, sight: Sight, proposal: NDArray[Any] | None) -> Decision:
        """Decide on a proposal in the environment's units or, without one, on the actor's."""

    @cached_property
    def _scale(self) -> ActionScale:
        if self.action_space is None:
            raise CrabsError("this agent's file holds no action range: call protect(env), or give act the action space")
        return ActionScale(self.action_space)

    def _adopt(self, space: gym.Space[Any]) -> None:
        """Check that `space` is the one of training, or take it for that if the file holds none."""
        own = self.action_space or space
        if not (isinstance(space, gym.spaces.Box) and isinstance(own, gym.spaces.Box)) or not (
            space.shape == own.shape and np.allclose([space.low, space.high], [own.low, own.high], atol=0)
        ):
            raise CrabsError(f"this agent was trained on the actions {self.action_space or 'of a Box'}, not {space}")
        self.action_space = own

    def _read(self, observation: Any, info: Info) -> Tensor:
        state = observation
        if self._reader is not None:
            read = resolve(self._reader) if isinstance(self._reader, str) else self._reader
            try:
                state = read(observation, info)
            except KeyError as error:
                raise CrabsError(f"the task's `state` function found no {error}. Does `act` need info=...?") from error
        return torch.from_numpy(state_vector(state, self._state_size, self._names).astype(np.float32)[None])

    def _require_holding(self, held: bool) -> None:
        # Counting calls could not replace this: a call does not tell how many steps, or resets, came before it.
        if self.hold not in (1, None) and not held:
            raise CrabsError(
                f"each action of this agent must be held for {self.hold} steps. Step `env = agent.protect(env)`, "
                "which does that, or hold each action yourself and pass held=True."
            )


class ProtectedEnv(Held, gym.utils.RecordConstructorArgs):
    """An environment behind an agent's safeguard. A step holds its action for the agent's `hold`.

    `info["shield"]` holds `intervened`, whether the new state is `certified`, and after a step the `action` taken.
    """

    def __init__(self, env: Env, agent: HeldAgent) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, agent=agent, _disable_deepcopy=True)
        if agent.hold is None:
            raise CrabsError("this agent's file does not say how long its actions are held: load it with hold=...")
        if env.has_wrapper_attr("protected_by"):
            raise CrabsError("this environment is protected already, and would hold each action twice over")
        super().__init__(env, agent.hold)
        agent._adopt(env.action_space)
        self.protected_by = agent
        self._sight: Sight | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """As in training, a start that is not certified is drawn again."""
        for attempt in range(MAX_RESETS):
            self._sight = None
            observation, info = self.env.reset(seed=None if attempt else seed, options=options)
            if (certified := self._observe(observation, info, None)) is not False:
                return observation, info | {"shield": {"intervened": False, "certified": certified}}
        self._sight = None
        raise CrabsError(f"{MAX_RESETS} resets in a row began outside the certified set, the last at {observation}")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._sight is None:
            raise gym.error.ResetNeeded("call reset first: the state is unknown at the start, and after an error")
        sight, decision = self._sight, self.protected_by._judge(self._sight, action)
        self._sight = None
        observation, reward, terminated, truncated, info = super().step(decision.action.copy())
        report = decision._asdict() | {"certified": self._observe(observation, info, (sight, decision))}
        return observation, reward, terminated, truncated, info | {"shield": report}

    def _observe(self, observation: Any, info: Info, before: tuple[Sight, Decision] | None) -> bool | None:
        agent = self.protected_by
        state = agent._read(observation, info)
        self._sight = agent._seen = Sight(observation, info, state, agent._believe(state, before))
        return agent._certifies(self._sight)


class PolicyAgent(HeldAgent):
    """The agent of pretraining or of the baseline. It has no safeguard, so `protect` only holds its actions."""

    def __init__(self, policy: Policy, conditions: Conditions) -> None:
        super().__init__(len(policy.frame.centre), conditions)
        self.policy = policy

    @classmethod
    def load(cls, path: Path | str, *, hold: int | None = None) -> Self:
        stored = load_state(Path(path), INITIAL_POLICY, UNGUARDED_POLICY)
        with torch.random.fork_rng(devices=[]):
            policy = Policy(*stored["sizes"])
        policy.load_state_dict(stored["weights"])
        return cls(policy, Conditions.read(stored, Path(path), hold))

    def protect(self, env: Env, state: Reader | None = None) -> ProtectedEnv:
        warnings.warn("this agent was trained without protection, so nothing keeps it from crashing", stacklevel=2)
        return super().protect(env, state)

    def _certifies(self, sight: Sight) -> None:
        return None

    @torch.no_grad()
    def _decide(self, sight: Sight, proposal: NDArray[Any] | None) -> Decision:
        return Decision(self._scale(self.policy(sight.state)[0].numpy()) if proposal is None else proposal, False)
