"""Plain SAC, paid for staying near the start, until its policy is safe. Its violations are expected, and counted."""

import math
from pathlib import Path
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
import torch

from proofshield.checkpoint import State, load_state
from proofshield.crabs.checks import check_task
from proofshield.crabs.conditions import INITIAL_POLICY
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.policy import Policy
from proofshield.crabs.rollouts import collect, play, seeded, with_noise
from proofshield.crabs.roughness import is_rough, repeats_itself
from proofshield.crabs.settings import PretrainSettings, SafetySettings
from proofshield.crabs.simulator import Array, Simulator
from proofshield.crabs.transitions import Transitions
from proofshield.crabs.unguarded import Unguarded, Whitened
from proofshield.job import Job
from proofshield.learners.buffer import ReplayBuffer, unpack
from proofshield.results.record import Outcome
from proofshield.training.loop import Row

_KEPT_STEPS = 1_000_000
_WARM_UP_STEPS = 500  # Random ones that fill SAC's buffer before its first update.
_LEAST_SCALE = 1e-6  # For a number of the state that never moves.
_NEARLY_DONE = 0.95  # Nobody knows which check will pass, so the progress waits here.
_JUDGED_AT = 0.3  # The share of `min_steps` after which the steps are searched for contact.


class _Regime(NamedTuple):
    """The settings whose defaults depend on the system."""

    min_steps: int
    entropy: float
    max_noise: float
    check_noise: float

    def under(self, settings: PretrainSettings) -> Self:
        return self._replace(**settings.model_dump(include=set(self._fields), exclude_none=True))


_SMOOTH = _Regime(min_steps=10_000, entropy=-2.0, max_noise=0.2, check_noise=2.0)
# A calm policy leans on its joints' stops and never lifts a foot, so its steps show a model nothing of larger motions.
_CONTACT = _Regime(min_steps=15_000, entropy=0.0, max_noise=0.4, check_noise=1.5)


def pretrain(job: Job, safety: SafetySettings, settings: PretrainSettings) -> Outcome:
    """Train until a policy passes the safety check, and save it."""
    check_task(job, safety)
    return _Pretraining(job, safety, settings).run()


def load_initial_policy(path: Path, state_size: int, action_size: int) -> tuple[Policy, float, Transitions]:
    """Return what `pretrain` saved: the policy, the action noise under which it may be run, and its safe steps."""
    stored = load_state(path, INITIAL_POLICY)
    if stored["sizes"] != [state_size, action_size]:
        raise CrabsError(f"{path} was trained on another task")
    policy = Policy(state_size, action_size)
    policy.load_state_dict(stored["weights"])
    return policy, stored["noise"], _transitions(stored["steps"], state_size, action_size)


def found_contact(path: Path) -> bool:
    """Tell whether the pretraining that saved this policy found its system deterministic but rough."""
    return bool(load_state(path, INITIAL_POLICY).get("contact"))


def _transitions(rows: torch.Tensor, state_size: int, action_size: int) -> Transitions:
    states, actions, rewards, _, following = unpack(rows, state_size, action_size)
    return Transitions(states, actions, rewards, following)


class _Pretraining(Unguarded):
    def __init__(self, job: Job, safety: SafetySettings, settings: PretrainSettings) -> None:
        self.regime = _SMOOTH.under(settings)
        super().__init__(job, safety, settings, self.regime.entropy, _WARM_UP_STEPS)
        self.safety, self.settings = safety, settings
        self.contact: bool | None = None
        """Whether the system has contact, once that is known."""
        self.safe_steps = ReplayBuffer(*self.sizes, _KEPT_STEPS)
        self.start, self.ignored = np.array(safety.start), ~self.simulator.safe_set.reads()
        """Whether safety ignores each number of the state."""
        whitened = Whitened(_Recorded(self.simulator, self.safe_steps), self.policy)
        adrift = [axis for axis in safety.free_axes if self.ignored[axis]]
        self.env = _StayingPut(whitened, settings.action_cost, self.policy, adrift, safety.angle_axes)

    @property
    def done(self) -> bool:
        return bool(self.curve and self.curve[-1]["noise"])

    @property
    def progress(self) -> float:
        return 1.0 if self.done else min(_NEARLY_DONE, self.learner.steps / self.regime.min_steps)

    def advance(self) -> Row:
        settings = self.settings
        if self.learner.steps >= settings.max_steps:
            raise CrabsError(
                f"no safe initial policy was found in {settings.max_steps:,} steps. "
                "Raise pretraining.max_steps, or lower pretraining.noise."
            )
        if not self.curve:
            self._place_frame()
        self.learn(self.env, settings.check_every if self.curve else 0)
        if self.contact is None and self.learner.steps >= _JUDGED_AT * self.regime.min_steps:
            self._adapt(self._has_contact())
        with seeded(self.job.seed, self.learner.steps):
            total, states = play(self.evaluator, self.policy)
            ready = self.learner.steps >= self.regime.min_steps and self._is_clear(states)
            return {"return": total, "noise": self._tolerated_noise() if ready else 0.0}

    def finish(self) -> dict[str, Any]:
        steps = self.safe_steps.rows.clone()
        self.save_policy(INITIAL_POLICY, noise=self.curve[-1]["noise"], steps=steps, contact=self.contact)
        return {"metrics": self.simulator.size_metrics}

    def state(self) -> State:
        frame = dict(self.policy.frame.state_dict())
        return super().state() | {"steps": self.safe_steps.state(), "frame": frame, "contact": self.contact}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.safe_steps.restore(state["steps"])
        self.policy.frame.load_state_dict(state["frame"])
        self._adapt(state.get("contact"))

    def upgrade(self, saved: State) -> State:
        self._place_frame()  # Format 1 did not store it, but repeated the seeded steps, which it had already counted.
        return super().upgrade(saved | {"frame": self.policy.frame.state_dict()})

    def _has_contact(self) -> bool:
        if self.safety.needs_rehearsal or not is_rough(_transitions(self.safe_steps.rows, *self.sizes)):
            return False
        return repeats_itself(self.evaluator, self.policy, self.job.seed)

    def _adapt(self, contact: bool | None) -> None:
        """With contact, go on under other defaults."""
        self.contact = contact
        if contact:
            self.regime, learned = _CONTACT.under(self.settings), self.learner.state()
            self.learner = self.make_learner(self.settings, self.regime.entropy, _WARM_UP_STEPS)
            self.learner.restore(learned)

    def _place_frame(self) -> None:
        """Scale each number of the state by how far random actions take it from the start."""
        start, at_random = torch.tensor(self.safety.start), with_noise(lambda _: torch.zeros(1, self.sizes[1]), 1)
        with seeded(self.job.seed):
            steps = collect([self.simulator], at_random, self.settings.random_steps)
        self.policy.frame.place(start, ((steps.next_states - start).square().mean(0).sqrt() + _LEAST_SCALE).diag())
        self._name_odd_axes((steps.next_states - steps.states).numpy())

    def _name_odd_axes(self, moves: Array) -> None:
        for axis, (name, move) in enumerate(zip(self.safety.labels, moves.T, strict=True)):
            if not move.any():
                self.note(f"{name} has not moved at all. If it never does, leave it out with the task's `state`.")
            elif self.ignored[axis] and axis not in self.safety.free_axes and abs(np.sign(move).mean()) == 1:
                self.note(f"{name} only ever moved one way. If it cannot rest, as an odometer, list it in safety.free.")

    def _tolerated_noise(self) -> float:
        """Return the most action noise under which the policy passes its check, or 0 if it fails under the least."""
        settings, tolerated, noise = self.settings, 0.0, self.settings.noise
        while noise <= max(settings.noise, self.regime.max_noise):
            noisy = with_noise(self.policy, noise * self.regime.check_noise)
            if not all(self._is_clear(play(self.evaluator, noisy)[1]) for _ in range(settings.check_episodes)):
                break
            tolerated, noise = noise, 2 * noise
        return tolerated

    def _is_clear(self, states: torch.Tensor) -> bool:
        """Tell whether the episode just played stayed well inside the safe set."""
        rooms = self.evaluator.safe_set.rooms
        least = self.settings.clearance * rooms(self.start)
        return not self.evaluator.violated and bool((rooms(states.numpy()) >= least).all())


class _Recorded(gym.Wrapper[Array, Array, Array, Array]):
    """Keeps the safe steps, in the task's own units and with its own reward."""

    def __init__(self, simulator: Simulator, steps: ReplayBuffer) -> None:
        super().__init__(simulator)
        self._steps = steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        self._state, info = self.env.reset(seed=seed, options=options)
        return self._state, info

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self.env.step(action)
        if not info["crash"]:
            self._steps.add(self._state, action, float(reward), terminated, state)
        self._state = state
        return state, float(reward), terminated, truncated, info


class _StayingPut(gym.Wrapper[Array, Array, Array, Array]):
    """Pays for staying calm near the start, since the task's own reward pulls towards the edge.

    Args:
        adrift: The numbers of the state that may go where they like.
    """

    def __init__(self, env: Whitened, action_cost: float, policy: Policy, adrift: list[int], angles: list[int]) -> None:
        super().__init__(env)
        self._action_cost, self._adrift, self._angles = action_cost, adrift, angles
        self._inverse_scales = policy.frame.inverse.numpy().diagonal()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        offset, _, terminated, truncated, info = self.env.step(action)
        away = offset.copy()
        away[self._adrift] = 0
        for axis in self._angles:
            away[axis] = math.remainder(away[axis], math.tau * self._inverse_scales[axis])
        unrest = float(away @ away) / len(away) + self._action_cost * float(action @ action) / len(action)
        return offset, 1 / (1 + unrest), terminated or bool(info["crash"]), truncated, info
