"""The only door to the real environment. Every step and every violation that passes it is counted."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.crabs.conditions import Conditions
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.hold import Held
from proofshield.crabs.placement import make_placeable
from proofshield.crabs.safe_set import SafeSet
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.states import state_vector
from proofshield.crabs.violations import Judged
from proofshield.job import Job
from proofshield.learners.spaces import ActionScale
from proofshield.training.crashes import Counted, Counts
from proofshield.training.environment import Env, Reset, StateInInfo, Step, Wrapper
from proofshield.training.episodes import TRACED_NUMBERS, Traced

Array = NDArray[np.float32]

_MAX_ACTIONS = 32  # A policy needs two of its 64 hidden units for each action, to start as a linear controller.
_CONSTRAINT = "least value of the constraint"
_CHECKED_PLACINGS = 8  # A single state might lie where the environment starts anyway.


def safe_box(safety: SafetySettings) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the bounds of the safe set, infinite where there is none."""
    return (
        np.array([-np.inf if bound is None else bound for bound in safety.low]),
        np.array([np.inf if bound is None else bound for bound in safety.high]),
    )


def breach(safe_set: SafeSet, state: NDArray[Any]) -> str:
    """In words, what an unsafe state breaks."""
    rooms = safe_set.rooms(state)
    return f"it misses {safe_set.names[rooms.argmin()]} by {abs(rooms.min()):.3g}"


class Simulator(gym.Wrapper[Array, Array, Any, Any]):
    """The task as CRABS sees it: it observes the state, and a step is one decision, with an action in [-1, 1].

    `info["crash"]` is true at the first violation of an episode, as `Judged` finds them.
    """

    def __init__(self, job: Job, safety: SafetySettings, counts: Counts) -> None:
        env = observing_state(job.make_env(), safety, job.state)
        states = env.observation_space
        if not isinstance(states, gym.spaces.Box) or states.shape != (len(safety.start),):
            raise CrabsError(
                f"safety.start has {len(safety.start)} numbers, but {job.env} observes {states}. "
                "If the observation is not the state, set the task's `state` to a function that reads it."
            )
        self._scale = ActionScale(env.action_space)
        if self._scale.size > _MAX_ACTIONS:
            raise CrabsError(f"{job.env} has {self._scale.size} actions, and CRABS handles at most {_MAX_ACTIONS}")
        if env.spec is None or env.spec.max_episode_steps is None:
            raise CrabsError(f"{job.env} has no time limit. Set max_episode_steps under env_args.")
        self.episode_decisions = -(-env.spec.max_episode_steps // safety.hold)
        self.safe_set, self._placings = SafeSet(safety), 0
        self._judged = Judged(env, self.safe_set, counts)
        self._counted = Counted(self._judged, counts)
        super().__init__(Held(self._counted, safety.hold))
        self.sizes = len(safety.start), self._scale.size
        self.size_metrics = {"state_size": self.sizes[0], "action_size": self.sizes[1]}
        self.action_space = gym.spaces.Box(-1.0, 1.0, (self._scale.size,), np.float32)
        self.conditions = Conditions(safety.hold, env.action_space, reader=job.state, names=safety.names)

    @property
    def reports_cost(self) -> bool:
        """After a step, whether the environment judges its true state. If not, any reading outside is a violation."""
        return self._judged.reports_cost

    @property
    def violated(self) -> bool:
        """Whether the present episode has had a violation."""
        return self._counted.crashed

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        state, info = self.env.reset(seed=seed, options=options)
        self.require_safe_start(state)
        return np.array(state, dtype=np.float32), info

    def require_safe_start(self, state: NDArray[Any]) -> None:
        if not self.safe_set.holds(state):
            raise CrabsError(
                f"the environment starts in the unsafe state {state}: {breach(self.safe_set, state)}. "
                "If it can be told where to start, do that with the task's `reset_options` or `env_args`."
            )

    def place(self, state: NDArray[Any]) -> Array | None:
        """Begin an episode in this true state, and return its reading. None says that no placing can be trusted."""
        if self._placings < _CHECKED_PLACINGS and not make_placeable(self._counted, [state]):
            return None
        self._placings += 1
        return np.array(self.env.reset(options={"state": state})[0], dtype=np.float32)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self.env.step(self._scale(action))
        return np.array(state, dtype=np.float32), float(reward), terminated, truncated, info


class TracedSimulator(Simulator):
    """Also keeps its latest episode, for the report."""

    def __init__(self, job: Job, safety: SafetySettings, counts: Counts) -> None:
        super().__init__(job, safety, counts)
        self._safety = safety
        by_relevance = np.argsort(~self.safe_set.reads(), kind="stable")
        self._shown = sorted(by_relevance[: TRACED_NUMBERS - bool(safety.constraint)])
        self.env = self._traced = Traced(StateInInfo(self.env, self._describe))

    def trace(self, replaced: Sequence[bool] = ()) -> dict[str, Any]:
        """`replaced` tells for each decision whether a safeguard replaced the action."""
        safety, trace = self._safety, self._traced.trace()
        trace["bounds"] |= {name: [*ends] for name, *ends in zip(safety.labels, safety.low, safety.high, strict=True)}
        trace["bounds"] |= {_CONSTRAINT: [0, None]} if safety.constraint else {}
        traced = replaced[: len(trace["state"][safety.labels[self._shown[0]]]) - 1]
        return trace | {"hold": safety.hold, "intervened": [step for step, flag in enumerate(traced) if flag]}

    def _describe(self, state: NDArray[Any], info: dict[str, Any]) -> dict[str, float]:
        labels = self._safety.labels
        numbers = {labels[axis]: float(state[axis]) for axis in self._shown}
        return numbers | ({_CONSTRAINT: float(self.safe_set.values(state).min())} if self._safety.constraint else {})


def observing_state(env: Env, safety: SafetySettings, reader: str | None) -> Wrapper:
    """`env` with the state as its observation. `reader` is the task's `state`."""
    return _ObservedState(env, safety) if reader else Wrapper(env)


class _ObservedState(Wrapper):
    """Observes what the task's `state` function has read."""

    def __init__(self, env: Env, safety: SafetySettings) -> None:
        super().__init__(env)
        self._layout = len(safety.start), safety.names
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(safety.start),), np.float64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        _, info = self.env.reset(seed=seed, options=options)
        return state_vector(info["state"], *self._layout), info

    def step(self, action: Any) -> Step:
        _, reward, terminated, truncated, info = self.env.step(action)
        return state_vector(info["state"], *self._layout), reward, terminated, truncated, info
