"""What pretraining and the baseline share: plain SAC that trains a `Policy`."""

from typing import Any

import gymnasium as gym

from proofshield.checkpoint import State, save_state
from proofshield.crabs.policy import HIDDEN, Policy
from proofshield.crabs.settings import PretrainSettings, SafetySettings
from proofshield.crabs.simulator import Array, Simulator, TracedSimulator
from proofshield.job import Job
from proofshield.learners.protocol import ActorLearner
from proofshield.learners.sac.settings import SacSettings
from proofshield.training.environment import Env
from proofshield.training.loop import Training

_POLYAK = 0.02  # Faster than usual, since a run has only some ten thousand updates.
_FIRST_TEMPERATURE = 0.05  # Low, for rewards of at most about 1 a step.


class Whitened(gym.ObservationWrapper[Array, Array, Array]):
    """Observes the state in the policy's frame, wherever that is placed later."""

    def __init__(self, env: Env, policy: Policy) -> None:
        super().__init__(env)
        self._centre, self._inverse = policy.frame.centre.numpy(), policy.frame.inverse.numpy()

    def observation(self, observation: Array) -> Array:
        whitened: Array = (observation - self._centre) @ self._inverse
        return whitened


class Unguarded(Training):
    def __init__(
        self, job: Job, safety: SafetySettings, settings: PretrainSettings, entropy: float, random_steps: int
    ) -> None:
        super().__init__(job)
        self.simulator = Simulator(job, safety, self.learning)
        self.evaluator = TracedSimulator(job, safety, self.evaluation)
        self.sizes = self.simulator.sizes
        self.policy = Policy(*self.sizes)
        self.learner = self.make_learner(settings, entropy, random_steps)

    def make_learner(self, settings: PretrainSettings, entropy: float, random_steps: int) -> ActorLearner:
        sac = SacSettings(
            hidden=HIDDEN,
            learning_rate=settings.learning_rate,
            discount=settings.discount,
            polyak=_POLYAK,
            temperature=_FIRST_TEMPERATURE,
            target_entropy=entropy * self.sizes[1],
            random_steps=random_steps,
        )
        return self.job.make_learner(self.simulator, sac)

    def learn(self, env: Env, decisions: int) -> None:
        self.learner.learn(env, decisions)
        self.policy.load_mean_layers(self.learner.mean_layers())

    def save_policy(self, kind: str, **more: Any) -> None:
        stored = {"sizes": list(self.sizes), "weights": dict(self.policy.state_dict())}
        save_state(self.job.agent_path, kind, stored | self.simulator.conditions.state() | more)

    def state(self) -> State:
        return {"trainer": self.learner.state()}

    def restore(self, state: State) -> None:
        self.learner.restore(state["trainer"])
        self.policy.load_mean_layers(self.learner.mean_layers())

    def upgrade(self, saved: State) -> State:
        return upgrade_counts(saved) | {"curve": saved["curve"], "notes": [], "method": saved}


def upgrade_counts(saved: State) -> State:
    """The counts of a checkpoint of format 1, under their present names."""
    return {
        new: {"steps": saved[old]["steps"], "episodes": saved[old]["episodes"], "crashes": saved[old]["violations"]}
        for old, new in (("learning", "learning"), ("playing", "evaluation"))
    }
