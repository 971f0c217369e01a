"""A barrier, a policy and a model, with the claim that joins them: the policy keeps the set h > 0, by a margin.

With a lookahead of k decisions the claim is that the policy is back in that set after k, and within the bounds until
then. That is as safe, by induction in steps of k. It also certifies the states outside from which the policy returns.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from proofshield.crabs.barrier import Barrier, SoftplusBarrier, StarBarrier
from proofshield.crabs.ensemble import Ensemble, Transitions
from proofshield.crabs.policy import Policy
from proofshield.crabs.settings import CrabsSettings, Form

_NEAR = 0.3


class Forecast(NamedTuple):
    """What the model expects of one action in each state."""

    next_states: Tensor
    rewards: Tensor
    clearance: Tensor
    """The least h over the members, the negative of the paper's U. With lookahead, also the least room on the way."""
    doubt: Tensor
    """The multiple of a margin that this step needs. The model errs more on a long way than on a short one."""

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
        self.lookahead = settings.certificate.lookahead if form == "crabs" else 1
        self._spread = settings.model.spread

    def forecast(self, states: Tensor, actions: Tensor) -> Forecast:
        changes, rewards = self.model.forward(states, actions)
        following = states + changes
        paths = self._follow(following)
        length = ((paths.detach().mean(1) - states.detach()) @ self.barrier.frame.inverse).norm(dim=2).amax(0)
        return Forecast(following.mean(0), rewards.mean(0), self._level(paths), (0.1 + 4 * length).clamp(max=1.5))

    @torch.no_grad()
    def covers(self, states: Tensor) -> Tensor:
        """Tell which states are certified: in the set or, for every member, back in it within the lookahead."""
        paths = self._follow(states)
        inside = self.barrier.forward(paths.flatten(0, 2)).view(paths.shape[:-1]) > 0
        return (inside & (self.barrier.room(paths).cummin(0).values > 0)).any(0).all(0)

    def confine(self, states: Tensor) -> Tensor:
        """Pull states back to where the model is trusted: into the set or, with lookahead, within the bounds."""
        if self.lookahead == 1:
            return self.barrier.confine(states)
        return torch.lerp(self.barrier.frame.centre, states, 1 / (1 - self.barrier.room(states)).clamp(min=1)[:, None])

    @torch.no_grad()
    def is_near_boundary(self, states: Tensor) -> Tensor:
        """Tell which states lie at least 70% of the way to the edge of the certified states, or beyond it."""
        if self.lookahead == 1:  # Only the star-shaped barrier falls in proportion to the way.
            return self.barrier.reach(states - self.barrier.frame.centre) < 1 / (1 - _NEAR)
        levels = self._level(self._follow(states))
        return levels < levels.quantile(_NEAR).clamp(min=_NEAR)  # A wide margin keeps all states further in.

    def risk(self, states: Tensor, margin: float | Tensor) -> Tensor:
        """Return the risk of the certified policy's own action. A state in the set where it is positive violates."""
        return self.forecast(states, self.policy.forward(states)).risk(margin)

    def novelty(self, actions: Tensor) -> Tensor:
        """Return how far each action lies beyond the range that the model has seen, in halves of that range."""
        return ((actions - self.policy.middle).abs() / self.policy.half_range - 1).amax(-1).relu()

    @torch.no_grad()
    def calibrate(self, held_out: Transitions, coverage: float) -> float:
        """Return the margin that would have covered the model's optimism on this share of steps near the boundary."""
        forecast = self.forecast(held_out.states, held_out.actions)
        actual = self._level(self._follow(held_out.next_states))
        near = self.is_near_boundary(held_out.next_states)
        errors = ((forecast.clearance - actual) / forecast.doubt)[near & (self.novelty(held_out.actions) < 0.01)]
        return max(0.0, float(errors.quantile(coverage))) if len(errors) else 0.0

    def _follow(self, states: Tensor) -> Tensor:
        """Let each member go on from its own states under the certified policy, to the end of the lookahead.

        Return (time, members, samples, state), with each member's distance from their mean widened by the spread.
        """
        path = [states.expand(self.model.members, -1, -1)]
        for _ in range(self.lookahead - 1):
            path.append(path[-1] + self.model.forward(path[-1], self.policy.forward(path[-1]))[0])
        paths = torch.stack(path)
        return torch.lerp(paths.mean(1, keepdim=True), paths, self._spread)

    def _level(self, paths: Tensor) -> Tensor:
        """Return the least, over the members, of h at the end of a path and of the room to the bounds on the way."""
        level = self.barrier.forward(paths[-1].flatten(0, 1)).view(self.model.members, -1).amin(0)
        return level.minimum(self.barrier.room(paths[:-1]).amin((0, 1))) if len(paths) > 1 else level
