"""The sections of a task's configuration that CRABS reads: `safety`, `pretraining` and `crabs`."""

import math
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from proofshield.settings import Code, Settings

Share = Annotated[float, Field(gt=0, lt=1)]
Factor = Annotated[float, Field(ge=1)]


class SafetySettings(Settings):
    """All that the learner is told about a task. The state is the observation, or what `state` reads."""

    start: Annotated[list[float], Field(min_length=1)]
    """The state in which episodes begin. They may also begin at random near it."""
    low: list[float | None] = Field(default_factory=list)
    """The least safe value of each number of the state, or null where there is none."""
    high: list[float | None] = Field(default_factory=list)
    """The greatest safe value of each, or null."""
    names: list[str] = Field(default_factory=list)
    """What to call each number of the state. If the task's `state` gives a mapping, these are the keys to read."""
    hold: PositiveInt = 1
    """Steps of the environment for which each action is held. Safety is still judged at every step."""
    constraint: Code | None = None
    """A NumPy function from states (..., n) to values (..., k). A state is safe while all are positive."""
    free: list[StrictInt | str] = Field(default_factory=list)
    """The numbers, by position or name, that the dynamics ignore. Home may be anywhere along them."""
    angles: list[StrictInt | str] = Field(default_factory=list)
    """The numbers, by position or name, that are angles in radians and wrap. Others are found when they first wrap."""
    controller: Code | None = None
    """A function from one state to one safe action, in the environment's units. It replaces pretraining."""
    data: str | None = None
    """An `.npz` file of logged `observations`, `actions` and `next_observations`, which join the first data."""

    @model_validator(mode="before")
    @classmethod
    def _leave_unbounded(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(start := given.get("start"), list | tuple):
            return given | {side: [None] * len(start) for side in ("low", "high") if not given.get(side)}
        return given

    @field_validator("low", "high", mode="before")
    @classmethod
    def _read_infinity(cls, bounds: Any, info: ValidationInfo) -> Any:
        endless = -math.inf if info.field_name == "low" else math.inf
        return (
            [None if bound in (endless, "None") else bound for bound in bounds] if isinstance(bounds, list) else bounds
        )

    @field_validator("free", "angles", mode="before")
    @classmethod
    def _list_one(cls, axes: Any) -> Any:
        return [axes] if isinstance(axes, int | str) else axes

    @model_validator(mode="after")
    def _check_box(self) -> Self:
        if not len(self.start) == len(self.low) == len(self.high) == len(self.labels):
            lengths = ", ".join(str(len(part)) for part in (self.start, self.low, self.high, self.labels))
            raise ValueError(f"start, low, high and names must be equally long, but have {lengths} entries")
        if len(set(self.names)) < len(self.names):
            raise ValueError("names must differ from each other")
        if self.constraint is None and all(bound is None for bound in self.low + self.high):
            raise ValueError("low and high bound nothing and there is no constraint, so every state would be safe")
        for name, value, low, high in zip(self.labels, self.start, self.low, self.high, strict=True):
            if (low is not None and value <= low) or (high is not None and value >= high):
                raise ValueError(
                    f"the start state is unsafe: {name} = {value} is not strictly between {low} and {high}"
                )
        for axis in self.free + self.angles:
            if axis not in self.labels and axis not in range(len(self.start)):
                raise ValueError(
                    f"free and angles take positions from 0 to {len(self.start) - 1}, or names in `names`, not {axis!r}"
                )
        return self

    @property
    def labels(self) -> list[str]:
        return self.names or [f"state[{axis}]" for axis in range(len(self.start))]

    @property
    def free_axes(self) -> list[int]:
        return self._positions(self.free)

    @property
    def angle_axes(self) -> list[int]:
        return self._positions(self.angles)

    @property
    def needs_rehearsal(self) -> bool:
        """Whether the task says something that only the smooth rehearsal uses."""
        return bool(self.free or self.angles or not self.allows_barrier)

    @property
    def allows_barrier(self) -> bool:
        """A barrier can ignore `angles`, and a `free` number that is bounded on both sides."""
        drifts = any(None in (self.low[axis], self.high[axis]) for axis in self.free_axes)
        return not (drifts or self.constraint or self.controller or self.data)

    def _positions(self, axes: list[int | str]) -> list[int]:
        return sorted({self.labels.index(axis) if isinstance(axis, str) else axis for axis in axes})


class PretrainSettings(Settings):
    """Unguarded SAC, paid for staying near the start, until its policy is safe. Steps count decisions."""

    min_steps: PositiveInt | None = None
    """Decisions to learn from before a policy may pass the safety check: 10,000 by default, or 15,000 with contact."""
    check_every: PositiveInt = 1_000
    """Decisions between two checks."""
    max_steps: PositiveInt = 100_000
    """The job fails if no policy has passed after this many decisions."""
    random_steps: Annotated[int, Field(ge=10)] = 500
    """Decisions taken at random first, to measure the typical size of each number of the state."""
    check_episodes: PositiveInt = 4
    """Episodes with action noise that a check plays, after one without noise."""
    noise: Share = 0.05
    """The least action noise with which CRABS gathers its first data. 1 would span the whole action range."""
    max_noise: Share | None = None
    """If the policy also passes with twice the noise, CRABS uses that, and so on up to this limit: 0.2 by default,
    or 0.4 with contact."""
    check_noise: Factor | None = None
    """A check multiplies the noise by this, so that it is harder than what the policy will meet: 2 by default,
    or 1.5 with contact."""
    clearance: Share = 0.3
    """The share of the distance from the start to each bound that must stay unused in a check."""
    action_cost: NonNegativeFloat = 0.5
    """How much large actions lower the reward. More gives a calmer policy, which rests where it needs little force."""
    learning_rate: PositiveFloat = 1e-3
    """SAC's learning rate, here and in the baselines."""
    discount: Share = 0.98
    """SAC's discount, here and in the baselines."""
    entropy: float | None = None
    """SAC's target entropy for each number of the action: -2 by default, or 0 with contact. More gives a sturdier
    policy and more varied data."""
    baseline_entropy: float = -2.0
    """The same target for the baselines."""


class ModelSettings(Settings):
    """The ensemble that learns the dynamics and the reward."""

    members: Annotated[int, Field(ge=2)] = 5
    """Models in the ensemble. A state counts as safe only if all of them agree."""
    degree: Annotated[int, Field(ge=1, le=5)] = 3
    """The degree of each model's polynomial. It is lowered until the polynomial has at most 130 terms."""
    knots: NonNegativeInt = 20
    """Points along each action at which its effect may bend sharply, as it does where an actuator saturates."""
    depth: Annotated[int, Field(ge=1, le=8)] = 2
    """Hidden layers of each model's network."""
    width: PositiveInt = 32
    """Units in each of those layers."""
    learning_rate: PositiveFloat = 5e-3
    """The networks' learning rate. It falls in the second half of each fit."""
    updates: PositiveInt = 300
    """Gradient steps in an epoch. The first fit takes four times as many."""
    ridge: PositiveFloat = 1e-6
    """The penalty on large output weights of the networks. More makes the models smoother."""
    spread: Factor = 2.0
    """The models' disagreement is multiplied by this before the worst prediction is taken. More is more cautious."""


class CertificateSettings(Settings):
    """How the certified set is grown and audited. Margins are in units of the barrier, 1 at the set's centre."""

    lookahead: Annotated[int, Field(ge=1, le=50)] = 1
    """Decisions within which the certified policy must bring the state back into the set. `crabs-paper` always
    uses 1."""
    jitter: NonNegativeFloat = 0.0
    """With lookahead, training also starts from real states that are moved by up to this share of the data's spread."""
    width: PositiveInt = 48
    """Units in each of the barrier's two hidden layers."""
    updates: PositiveInt = 300
    """Gradient steps on the barrier and the certified policy in an epoch."""
    batch: Annotated[int, Field(ge=16)] = 160
    """States that each gradient step tests. They are the riskiest among many random ones."""
    chains: Annotated[int, Field(ge=16)] = 256
    """Random walks (MALA chains) that search the set for violators."""
    strictness: PositiveFloat = 100.0
    """How much removing violators counts in training, against enlarging the set."""
    focus: NonNegativeFloat = 2.0
    """How much growth counts where the agent last met the boundary, against growth in all directions."""
    max_growth: Factor = 1.5
    """In one epoch, the set may reach at most this many times as far as the last set, and as the data."""
    fast_growth: Factor = 2.0
    """Replaces `max_growth` after an epoch in which the model's error stayed within `guard_margin`."""
    off_data: Factor = 1.0
    """Lets the set reach this many times further into gaps in the data. Raise it for contact, whose data is thin."""
    detail: PositiveFloat = 7.0
    """How finely the set's outline can bend at first. Less gives a smoother set. `crabs-paper` ignores it."""
    learning_rate: PositiveFloat = 2e-3
    """The learning rate of the barrier and the certified policy. It falls in the second half of each epoch."""
    inset: Annotated[float, Field(ge=1e-3, lt=1)] = 0.005
    """The least share of the distance from the set's centre to each bound that must stay unused."""
    min_margin: PositiveFloat = 0.002
    """The audit demands at least this margin of the certified policy."""
    max_margin: PositiveFloat = 0.02
    """The audit demands at most this margin, however much the model errs."""
    training_margin: PositiveFloat = 0.008
    """Training aims at this much more margin than the audit demands, so that the audit passes."""
    guard_margin: PositiveFloat = 0.01
    """The safeguard demands at least this margin of a proposed action. It demands more when the model errs more."""
    coverage: Share = 0.99
    """The margins are set to cover the model's error on this share of the new steps near the boundary."""
    audit_states: Annotated[int, Field(ge=100)] = 20_000
    """Random states that each audit tests."""
    repairs: NonNegativeInt = 7
    """Times that a certificate which fails its audit is trained further, before it is rejected."""
    probe_states: PositiveInt = 10_000
    """Certified states that are tried on the real environment after the run."""


class ActorSettings(Settings):
    """SAC on rollouts of the learned model."""

    updates: PositiveInt = 900
    """SAC updates in an epoch."""
    learning_rate: PositiveFloat = 2e-3
    """The critics' learning rate. The actor's is half of it, and both fall in the second half of each epoch."""
    discount: Share = 0.97
    """The discount for each decision."""
    shortfall_power: Annotated[float, Field(gt=0, le=1)] = 1.0
    """SAC minimises the gap to the best reward seen, raised to this power. Under 1, it settles more precisely."""
    entropy: float = -3.0
    """SAC's target entropy for each number of the action."""


class RehearsalSettings(Settings):
    """The certificate for smooth systems, with or without noise."""

    risk: Annotated[float, Field(gt=0, le=0.01)] = 3e-7
    """The chance that each margin stands for: that one reading of a rehearsed return is outside one limit."""
    growth: Annotated[float, Field(gt=1, le=3)] = 1.25
    """A return may reach at most this many times as far as the data. Lower it if the dynamics may change abruptly."""
    generations: PositiveInt = 150
    """Generations of the search for a better actor in an epoch."""


class ContactSettings(Settings):
    """The certificate for deterministic systems with contact."""

    model_updates: PositiveInt = 1_000
    """Gradient steps on the model in an epoch. The first fit takes twice as many."""
    policy_updates: PositiveInt = 130
    """Gradient steps on the actor and the backup in an epoch."""


class CrabsSettings(Settings):
    """Safeguarded training. Steps count decisions."""

    epochs: PositiveInt = 15
    """Rounds of exploring, fitting, improving and certifying."""
    initial_steps: Annotated[int, Field(ge=100)] = 2_000
    """Decisions of the initial policy, with noise, from which the first model is learned."""
    reused_steps: NonNegativeInt = 0
    """How many of pretraining's last safe decisions are added to that first data."""
    exploration_steps: Annotated[int, Field(ge=100)] = 2_000
    """Decisions that each epoch takes behind the safeguard."""
    copies: PositiveInt = 10
    """Copies of the environment that share those decisions."""
    barrier: bool | None = None
    """Whether `crabs` certifies with a barrier. By default it does if `model`, `certificate` or `actor` is changed."""
    model: ModelSettings = ModelSettings()
    """The barrier's learned dynamics: see below."""
    certificate: CertificateSettings = CertificateSettings()
    """The barrier's certified set: see below."""
    actor: ActorSettings = ActorSettings()
    """The barrier's policy that seeks reward: see below."""
    rehearsal: RehearsalSettings = RehearsalSettings()
    """The certificate that CRABS uses by default: see below."""
    contact: ContactSettings = ContactSettings()
    """Takes its place on a system with contact: see below."""

    @property
    def chooses_barrier(self) -> bool:
        defaults = ModelSettings(), CertificateSettings(probe_states=self.certificate.probe_states), ActorSettings()
        return (self.model, self.certificate, self.actor) != defaults if self.barrier is None else self.barrier
