"""Settings of a shield, and of training with or without one."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError, field_validator, model_validator

from proofshield.learners.protocol import LearnerSettings
from proofshield.learners.sac.settings import SacSettings
from proofshield.learners.sb3.settings import DqnSettings, PpoSettings
from proofshield.settings import Settings


class ShieldSettings(Settings):
    model: str
    """The `.kyx` file to prove and to generate the shield from."""
    entry: str | None = None
    """The entry's name, if the file has several."""
    values: dict[str, float] = Field(default_factory=dict)
    """The model's constants, and the starting values of its learned parameters."""
    for_each: tuple[str, ...] = ()
    """The variables that describe one arbitrary obstacle. The state gives them as arrays."""
    hidden: tuple[str, ...] = ()
    """The variables and constants that nobody measures. A step conforms if some value explains it."""
    on_violation: Literal["stop", "warn", "speculate"] = "stop"
    """When the environment leaves the model: `stop` fails, `warn` keeps shielding, and `speculate` drops the shield for
    the rest of the episode."""
    actions: tuple[str, ...] | tuple[dict[str, float], ...] | None = None
    """What the agent sets. For a `Box`, the model's variable on each axis, as `u` or `1/u`. For `Discrete`, the model's
    action for each choice, as in `[{a: -1}, {a: 1}]`. A model with `ctrl`, `fallback` and `plant` may leave it to the
    environment's `model_actions`."""
    fallback: str | None = None
    """A program such as `a:=-b;`, for a model in which no fallback is found. It is proved before it is used."""
    precision: float | None = Field(None, ge=0, le=0.01)
    """The relative error of the state's numbers. The default covers single precision."""
    sensor_error: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """A bound on the absolute error of each state variable that has one."""
    noise: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """The standard deviation of the Gaussian noise on each state variable that has some."""
    risk: float = Field(1e-6, ge=1e-100, le=0.5)
    """The probability that the noise ever exceeds the shield's bounds, in a whole run with its evaluations."""

    @field_validator("values", "sensor_error", "noise", mode="before")
    @classmethod
    def _refuse_flags(cls, numbers: Any) -> Any:
        if isinstance(numbers, dict) and any(isinstance(number, bool) for number in numbers.values()):
            raise ValueError("expected numbers")
        return numbers

    @field_validator("for_each", "hidden", mode="before")
    @classmethod
    def _list_names(cls, names: Any) -> Any:
        return names.replace(",", " ").split() if isinstance(names, str) else names

    @field_validator("actions", mode="wrap")
    @classmethod
    def _explain_actions(cls, actions: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate([actions] if isinstance(actions, str) else actions)
        except ValidationError:
            raise ValueError(
                "expected the model's variable for each axis, as in [a, w], "
                "or for Discrete actions its values for each choice, as in [{a: -1}, {a: 1}]"
            ) from None


class Fault(Settings):
    step: PositiveInt
    """The training step after which the environment changes."""
    env_args: dict[str, Any]
    """Arguments that replace the environment's own from then on."""


class LjslSettings(Settings):
    steps: PositiveInt = 10_000
    """Training steps in all."""
    evaluate_every: PositiveInt = 2_000
    """Training steps between two evaluations, each followed by a checkpoint."""
    evaluation_episodes: PositiveInt = 20
    """Episodes in each evaluation but the last."""
    final_episodes: PositiveInt | None = None
    """Episodes in the last evaluation. By default, as many as in the others."""
    fault: Fault | None = None
    """A deliberate change of the environment after a training step: `{step: ..., env_args: ...}`. A run that the model
    monitor then stops is still recorded."""
    learner: Literal["sac", "ppo", "dqn"] = "sac"
    """`sac`, `ppo` or `dqn`: the algorithm that learns, with a shield and without."""
    sac: SacSettings = SacSettings()
    """SAC's settings."""
    ppo: PpoSettings = PpoSettings()
    """PPO's settings."""
    dqn: DqnSettings = DqnSettings()
    """DQN's settings."""

    @property
    def learner_settings(self) -> LearnerSettings:
        settings: LearnerSettings = getattr(self, self.learner)
        return settings

    @property
    def unused_learners(self) -> set[str]:
        return {name for name, value in self if isinstance(value, LearnerSettings)} - {self.learner}

    @model_validator(mode="after")
    def _fault_is_in_the_run(self) -> Self:
        if self.fault and self.fault.step >= self.steps:
            raise ValueError("fault.step must be less than steps")
        return self
