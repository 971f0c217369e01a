"""The agent that users keep from a rehearsed certificate: its filter, its actor and its safeguard."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proofshield.checkpoint import State
from proofshield.crabs.conditions import Conditions
from proofshield.crabs.deployment import Decision, HeldAgent, Sight
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.rehearsal.certificate import Certificate, Safeguard
from proofshield.crabs.rehearsal.filtering import Belief, first_belief, is_jump, update
from proofshield.crabs.rehearsal.storage import unpack
from proofshield.crabs.safe_set import Array, SafeSet
from proofshield.crabs.settings import SafetySettings


class RehearsingAgent(HeldAgent):
    """Every action that it returns has passed its safeguard, on the estimate from the episode's readings so far."""

    def __init__(self, stored: State, conditions: Conditions) -> None:
        if stored["rehearsal"] is None:
            raise CrabsError("this file holds no agent: its run ended before the first certificate, with a violation")
        self._safety = SafetySettings(**stored["safety"])
        super().__init__(len(self._safety.start), conditions)
        self.certificate = unpack(Certificate, stored["rehearsal"]["certificate"])
        self.actor: Array = stored["rehearsal"]["actor"].numpy()

    @cached_property
    def safeguard(self) -> Safeguard:
        """The task's constraint is imported only now, so that opening a file runs no code that it names."""
        return Safeguard(self.certificate, SafeSet(self._safety))

    def __call__(self, states: Tensor, proposals: Tensor | None = None, *, held: bool = False) -> Tensor:
        """Safeguard a batch of actions in [-1, 1], one for each row. Each state counts as a single reading."""
        self._require_holding(held or self._seen is not None)
        belief = first_belief(self.certificate.model, states.detach().numpy())
        if proposals is None:
            return torch.from_numpy(self.safeguard(belief, self._propose(belief)).actions).to(states.dtype)
        return torch.from_numpy(self.safeguard(belief, proposals.detach().double().numpy()).actions).to(states.dtype)

    def _believe(self, state: Tensor, before: tuple[Sight, Decision] | None) -> Belief:
        model, readings = self.certificate.model, state.numpy().astype(float)
        if before is not None:
            belief, actions = before[0].belief, self._scale.normalise(before[1].action[None])
            if not is_jump(model, belief, updated := update(model, belief, actions, readings)):
                return updated
        return first_belief(model, readings)

    def _certifies(self, sight: Sight) -> bool:
        return bool(self.safeguard.covers(sight.belief)[0])

    def _decide(self, sight: Sight, proposal: np.ndarray[Any, Any] | None) -> Decision:
        scale = self._scale
        proposals = self._propose(sight.belief) if proposal is None else scale.normalise(proposal[None])
        (action,), (replaced,), _ = self.safeguard(sight.belief, proposals)
        return Decision(scale(action) if replaced or proposal is None else proposal, bool(replaced))

    def _propose(self, belief: Belief) -> Array:
        return self.certificate.act(self.actor, belief.states)
