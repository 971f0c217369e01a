"""A barrier, a policy and a model, with the claim that joins them: the policy keeps the set, by a margin."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from proofshield.crabs.barrier import Barrier, SoftplusBarrier, StarBarrier
from proofshield.crabs.ensemble import Ensemble, Transitions
from proofshield.crabs.policy import Policy
from proofshield.crabs.settings import CrabsSettings, Form


class Forecast(NamedTuple):
    """What the model expects of one action in each state."""

    next_states: Tensor
    rewards: Tensor
    clearance: Tensor
    """The least h of the next state, over the members: the negative of the paper's U."""
    doubt: Tensor
    """The multiple of a margin that this step needs. The model errs more on a long step than on a short one."""

    def risk(self, margin: float | Tensor) -> Tensor:
        """Return by how much each step misses the margin. It is safe only if this is at most 0, which NaN is not."""
        return margin * self.doubt - self.clearance


class Certificate(nn.Module):
    def __init__(self, state_size: int, action_size: int, settings: CrabsSettings, form: Form) -> None:
        super().__init__()
        self.model = Ensemble(state_size, action_size, settings.model)
        width, detail = settings.certificate.width, settings.certificate.detail
        self.barrier: Barrier = (
            StarBarrier(state_size, width, detail) if form == "crabs" else SoftplusBarrier(state_size, width)
        )
        self.policy = Policy(state_size, action_size)
        self._spread = settings.model.spread

    def forecast(self, states: Tensor, actions: Tensor) -> Forecast:
        changes, rewards = self.model.forward(states, actions)
        change = changes.mean(0)
        outcomes = states + torch.lerp(change, changes, self._spread)
        clearance = self.barrier.forward(outcomes.flatten(0, 1)).view(len(outcomes), -1).amin(0)
        length = (change.detach() @ self.barrier.frame.inverse).norm(dim=1)
        return Forecast(states + change, rewards.mean(0), clearance, (0.1 + 4 * length).clamp(max=1.5))

    def risk(self, states: Tensor, margin: float | Tensor) -> Tensor:
        """Return the risk of the certified policy's own action. A state in the set where it is positive violates."""
        return self.forecast(states, self.policy.forward(states)).risk(margin)

    def novelty(self, actions: Tensor) -> Tensor:
        """Return how far each action lies beyond the range that the model has seen, in halves of that range."""
        return ((actions - self.policy.middle).abs() / self.policy.half_range - 1).amax(-1).relu()

    @torch.no_grad()
    def calibrate(self, held_out: Transitions, coverage: float) -> float:
        """Return the margin that would have covered the model's optimism on this share of steps near the boundary."""
        forecast, actual = self.forecast(held_out.states, held_out.actions), self.barrier(held_out.next_states)
        near = self.barrier.is_near_boundary(held_out.next_states)
        errors = ((forecast.clearance - actual) / forecast.doubt)[near & (self.novelty(held_out.actions) < 0.01)]
        return max(0.0, float(errors.quantile(coverage))) if len(errors) else 0.0
