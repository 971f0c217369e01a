"""The two forms of CRABS. They differ in the barrier, and in whether the certified policy is the actor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from torch import Tensor

from proofshield.crabs.barrier import SoftplusBarrier, StarBarrier
from proofshield.crabs.certificate import Certificate, Guess
from proofshield.crabs.ensemble import Ensemble
from proofshield.crabs.invariant import InvariantCertificate
from proofshield.crabs.lookahead import LookaheadCertificate
from proofshield.crabs.policy import Policy
from proofshield.crabs.settings import CrabsSettings

if TYPE_CHECKING:
    from proofshield.crabs.safeguard import GuardedPolicy

Penalty = Callable[[Tensor, Tensor], Tensor]
"""A further loss for the actor, from states and its actions in them."""
Improve = Callable[["GuardedPolicy", Penalty | None], None]
"""Trains the actor for one epoch."""

_LEAVING_WEIGHT = 10.0  # Against rewards that are scaled to [-1, 0], so that a tenth of h outweighs any reward.


class Form(ABC):
    name: ClassVar[str]
    """Stored with each agent."""
    may_rehearse: ClassVar[bool] = False
    """Whether a rehearsed certificate takes its place on a task that a barrier does not suit."""

    @abstractmethod
    def build(self, state_size: int, action_size: int, settings: CrabsSettings) -> tuple[Certificate, Policy]:
        """Return an untrained certificate, and the actor."""

    @abstractmethod
    def start_policy(self, policy: Policy, guess: Guess, rest: Tensor) -> None:
        """Turn the initial policy into the first to be certified. `rest` is the mean action of the first data."""

    @abstractmethod
    def adapt_actor(self, guarded: "GuardedPolicy") -> None:
        """Let the actor follow a newly accepted certificate."""

    @abstractmethod
    def before_audit(self, candidate: "GuardedPolicy", improve: Improve) -> None:
        """Do what must be done to the actor before an epoch's certificate is grown and audited."""

    @abstractmethod
    def after_audit(self, accepted: "GuardedPolicy", improve: Improve) -> None:
        """Do what may be done to it afterwards."""


class BackupForm(Form):
    """A star-shaped barrier certifies a backup policy, which leaves the actor free to seek reward."""

    name = "crabs"
    may_rehearse = True

    def build(self, state_size: int, action_size: int, settings: CrabsSettings) -> tuple[Certificate, Policy]:
        wanted = settings.certificate
        kind = InvariantCertificate if wanted.lookahead == 1 else LookaheadCertificate
        model = Ensemble(state_size, action_size, settings.model)
        barrier = StarBarrier(state_size, wanted.width, wanted.detail)
        backup, actor = Policy(state_size, action_size), Policy(state_size, action_size)
        return kind(model, barrier, backup, wanted.lookahead), actor

    def start_policy(self, policy: Policy, guess: Guess, rest: Tensor) -> None:
        if guess.gain is not None:
            policy.imitate(guess.gain, rest)

    def adapt_actor(self, guarded: "GuardedPolicy") -> None:
        barrier, backup = guarded.certificate.barrier, guarded.certificate.policy
        low, high = backup.middle - backup.half_range, backup.middle + backup.half_range
        guarded.actor.adapt(barrier.frame.centre, barrier.measure()[0], low, high)

    def before_audit(self, candidate: "GuardedPolicy", improve: Improve) -> None:
        """The actor is no part of the certificate, so it can wait for the larger set."""

    def after_audit(self, accepted: "GuardedPolicy", improve: Improve) -> None:
        self.adapt_actor(accepted)
        improve(accepted, None)


class PublishedForm(Form):
    """As Luo and Ma have it, a softplus barrier certifies the actor itself, one decision at a time."""

    name = "crabs-paper"

    def build(self, state_size: int, action_size: int, settings: CrabsSettings) -> tuple[Certificate, Policy]:
        model = Ensemble(state_size, action_size, settings.model)
        barrier = SoftplusBarrier(state_size, settings.certificate.width)
        actor = Policy(state_size, action_size)
        return InvariantCertificate(model, barrier, actor), actor

    def start_policy(self, policy: Policy, guess: Guess, rest: Tensor) -> None:
        """The initial policy is certified as it is."""

    def adapt_actor(self, guarded: "GuardedPolicy") -> None:
        """The actor was adapted as a part of the certificate."""

    def before_audit(self, candidate: "GuardedPolicy", improve: Improve) -> None:
        improve(candidate, partial(_leaving_penalty, candidate))

    def after_audit(self, accepted: "GuardedPolicy", improve: Improve) -> None:
        """Any change to the actor would void the audit."""


def _leaving_penalty(guarded: "GuardedPolicy", states: Tensor, actions: Tensor) -> Tensor:
    """An actor that is itself to be certified must learn to keep the set without the safeguard."""
    return _LEAVING_WEIGHT * guarded.certificate.forecast(states, actions).risk(guarded.margin).relu().mean()


FORMS: dict[str, Form] = {form.name: form for form in (BackupForm(), PublishedForm())}
