"""Hyperparameters of PPO and DQN."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proofshield.errors import ProofshieldError
from proofshield.learners.protocol import Learner, LearnerSettings

if TYPE_CHECKING:
    from gymnasium import Space

UnitInterval = Annotated[float, Field(ge=0, le=1)]


class PpoSettings(LearnerSettings):
    name = "ppo"

    hidden: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)
    """Widths of the hidden layers of the actor and of the critic."""
    rollout: int = Field(512, ge=2)
    """The most steps between two updates. The steps between two evaluations are split into equal rollouts."""
    batch: int = Field(64, ge=2)
    """Transitions per gradient step."""
    epochs: PositiveInt = 10
    """Passes over each rollout."""
    learning_rate: PositiveFloat = 3e-4
    """Adam's step size."""
    discount: UnitInterval = 0.99
    """Weight of the next state's value."""
    gae_lambda: UnitInterval = 0.95
    """How far advantages rest on later rewards, rather than on the critic."""
    clip: PositiveFloat = 0.2
    """The relative change of an action's probability past which an update gains nothing."""
    entropy_weight: NonNegativeFloat = 0.0
    """Weight of the policy's entropy in the objective."""

    def check(self, actions: "Space[Any]") -> None:
        from proofshield.learners.spaces import ActionScale, is_discrete

        _require_library(self.name)
        if not is_discrete(actions):
            ActionScale(actions)

    def make(self, observations: "Space[Any]", actions: "Space[Any]", seed: int, device: str) -> Learner:
        self.check(actions)
        from proofshield.learners.sb3.learners import Ppo

        return Ppo(observations, actions, self, seed, device)


class DqnSettings(LearnerSettings):
    name = "dqn"

    hidden: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)
    """Widths of the hidden layers."""
    batch: PositiveInt = 64
    """Transitions per update."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's step size."""
    discount: UnitInterval = 0.99
    """Weight of the next state's value."""
    random_steps: NonNegativeInt = 200
    """Steps with uniform random actions before the first update."""
    steps_per_update: PositiveInt = 2
    """Steps between two later updates."""
    steps_per_target: PositiveInt = 100
    """Steps between two copies of the network to the target network."""
    capacity: PositiveInt = 100_000
    """Transitions that the replay buffer keeps."""
    exploration_steps: PositiveInt = 2_000
    """Steps over which the share of random actions falls from 1 to `final_exploration`."""
    final_exploration: UnitInterval = 0.05
    """The share of random actions from then on."""

    def check(self, actions: "Space[Any]") -> None:
        from proofshield.learners.spaces import is_discrete

        _require_library(self.name)
        if not is_discrete(actions):
            raise ProofshieldError(f"DQN needs Discrete actions, not {actions}. Set `ljsl.learner` to sac or ppo")

    def make(self, observations: "Space[Any]", actions: "Space[Any]", seed: int, device: str) -> Learner:
        self.check(actions)
        from proofshield.learners.sb3.learners import Dqn

        return Dqn(observations, actions, self, seed, device)


def _require_library(learner: str) -> None:
    if find_spec("stable_baselines3") is None:
        raise ProofshieldError(f"the learner {learner} needs Stable-Baselines3: pip install stable-baselines3")
