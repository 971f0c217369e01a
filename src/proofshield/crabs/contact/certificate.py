"""The claim that the backup gets home from a state, within the bounds and near the data, despite the model's error."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from proofshield.checkpoint import State
from proofshield.crabs.contact.model import MEMBERS, Model
from proofshield.crabs.contact.returns import Returns
from proofshield.crabs.networks import EllipsoidFrame
from proofshield.crabs.policy import Policy

_PARTICLES = 32
_EXAGGERATION = 1.5  # Of the shocks. Among so few ordinary particles there would be no rare event.
_MARGIN = 0.22  # The share of the way from home to each bound that they must leave unused.
# The backup is trained on the model, so it finds ways home that only the model has. They show as returns along which
# the members disagree for long. A return may gather this many times the model's `doubt`.
_BUDGET = 14.0
_MAX_BUDGET = 0.55  # In standard deviations of a change. Else the worse the model, the more it would be allowed.
_SHARES = (1.0, 0.7, 0.35)  # Of the way from the backup's action to the proposal, as the safeguard tries them.
_DETOURS, _WIDEST_DETOUR = 192, 1.2  # Offsets to the backup's action, and the deviation of the largest.
_DETOUR_STEPS, _RESCUE_STEPS = 3, 16
_DISTANCE_PRICE, _DETOUR_PRICE = 0.1, 0.02  # Against the share of the way to a bound that a rescue uses.
_AUDITED_STATES, _ON_THE_EDGE = 2_000, 0.7


class ReturnCertificate(nn.Module):
    """`policy` is the backup. Once the certificate has judged a state, its weights must not change."""

    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self.model, self.policy = Model(state_size, action_size), Policy(state_size, action_size)
        self.home = EllipsoidFrame(state_size)
        self.bounds = nn.Buffer(torch.zeros(2, state_size))
        self.fence = nn.Buffer(torch.zeros(2, state_size))
        """A box just beyond the data. Like `bounds`, it has a low and a high row."""

    @torch.no_grad()
    def return_times(self, states: Tensor, exaggeration: float = 0.0) -> Tensor:
        """Return the decisions that the backup needs to get home under every member, or 0 where it does not."""
        return self._returns(states, self.policy.forward(states), self._box(0.0), MEMBERS, exaggeration)

    def covers(self, states: Tensor) -> Tensor:
        """Tell which states are certified."""
        return (self.return_times(states) > 0) & (self.gauge(states, self.bounds) < 1).all(1)

    def passes(self, states: Tensor, actions: Tensor) -> Tensor:
        """Tell after which actions the return is a familiar one, and every particle gets home with the margin."""
        box, budget = self._box(_MARGIN), min(_BUDGET * float(self.model.doubt), _MAX_BUDGET)
        passed = self._returns(states, actions, box, MEMBERS, 0.0, budget) > 0
        rows = passed.nonzero()[:, 0]
        passed[rows] = self._returns(states[rows], actions[rows], box, _PARTICLES, _EXAGGERATION) > 0
        return passed

    def rescue(self, state: Tensor) -> Tensor:
        """For a state that is not certified, begin the detour from the backup that stays furthest from the bounds."""
        draws = torch.randn(_DETOURS, len(self.policy.middle), generator=torch.Generator().manual_seed(0))
        offsets = draws * torch.linspace(0, _WIDEST_DETOUR, _DETOURS)[:, None]
        states, used = state.expand(MEMBERS, _DETOURS, -1), torch.zeros(MEMBERS, _DETOURS)
        for time in range(_RESCUE_STEPS):
            actions = (self.policy.forward(states) + offsets * (time < _DETOUR_STEPS)).clamp(-1, 1)
            states = self.model.forward(states, actions, torch.zeros(()))[0]
            used = used.maximum(self.gauge(states, self.bounds).amax(-1))
        distances = self.home.whiten(states).norm(dim=-1).clamp(min=1).log()
        prices = (used + _DISTANCE_PRICE * distances).mean(0) + _DETOUR_PRICE * offsets.square().mean(1)
        return (self.policy.forward(state) + offsets[prices.nan_to_num(torch.inf).argmin()]).clamp(-1, 1)

    def risks(self, states: Tensor) -> Tensor:
        """Rank states by how small the shocks are that keep the backup from getting home."""
        return torch.stack([self.return_times(states, level) == 0 for level in (1.0, 2.0, 3.0)]).sum(0)

    def audit(self, starts: Tensor) -> str | None:
        """Return why the certificate may not be used. From home the backup must come home again, and so on for ever."""
        depths = (torch.rand(_AUDITED_STATES, 1) / (1 - _ON_THE_EDGE)).clamp(max=1)
        if not self.covers(self.home.centre + depths * self.home.random_rays(_AUDITED_STATES)).all():
            return "from a state at home, the backup does not come home again"
        return None if self.covers(starts).all() else "from a start, the backup does not get home"

    def gauge(self, states: Tensor, box: Tensor) -> Tensor:
        """Return for each axis the share of the way from home to the box that the states have gone."""
        rays, inverse = states - self.home.centre, 1 / (box - self.home.centre)
        return torch.maximum(rays * inverse[0], rays * inverse[1])

    @cached_property
    def _returns(self) -> Returns:
        return Returns(self.model, self.policy, self.home)

    def _box(self, margin: float) -> Tensor:
        """Where a return must stay. Without the margin, it may go as far beyond the fence."""
        centre = self.home.centre
        bounds, fence = (1 - margin) * (self.bounds - centre), (1 + _MARGIN - margin) * (self.fence - centre)
        return centre + torch.stack([bounds[0].maximum(fence[0]), bounds[1].minimum(fence[1])])


class ContactPolicy(nn.Module):
    """An actor behind its certificate. It answers as a barrier's `GuardedPolicy` does."""

    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self._sizes = [state_size, action_size]
        self.certificate, self.actor = ReturnCertificate(state_size, action_size), Policy(state_size, action_size)

    def forward(self, states: Tensor, proposals: Tensor | None = None) -> Tensor:
        return self.intervene(states, proposals)[0]

    @torch.no_grad()
    def intervene(self, states: Tensor, proposals: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return safeguarded actions in [-1, 1], and whether each differs from its proposal, by default the actor's.

        If none passes on the way to the backup's action, take that. It goes on with the return that passed last.
        If the model no longer expects that to get home, search for a rescue.
        """
        proposals = self.actor.forward(states) if proposals is None else proposals
        backups = self.certificate.policy.forward(states)
        actions = backups.clone()
        wanted = torch.where(proposals.isfinite(), proposals.clamp(-1, 1), actions)
        undecided = (wanted != actions).any(1).nonzero()[:, 0]
        for share in _SHARES:
            if len(undecided):
                tried = torch.lerp(actions, wanted, share)[undecided]
                passed = self.certificate.passes(states[undecided], tried)
                actions[undecided[passed]], undecided = tried[passed], undecided[~passed]
        if len(rows := (actions == backups).all(1).nonzero()[:, 0]):
            for row in rows[~self.certificate.covers(states[rows])]:
                actions[row] = self.certificate.rescue(states[row])
        return actions, (actions != proposals).any(1)

    def state(self) -> State:
        return {"contact": self._sizes, "weights": dict(self.state_dict())}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The result is a copy, whose weights may change until it first judges a state."""
        with torch.random.fork_rng(devices=[]):
            policy = cls(*state["contact"])
        policy.load_state_dict(state["weights"])
        return policy
