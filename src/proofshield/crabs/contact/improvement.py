"""Training the actor and the backup without real steps, by gradients through simulations of the model."""

from typing import NamedTuple

import torch
from torch import Tensor

from proofshield.crabs.contact.certificate import ContactPolicy
from proofshield.crabs.contact.model import MEMBERS
from proofshield.crabs.networks import Descent, pick
from proofshield.crabs.transitions import Transitions

_BATCH = 32  # Simulations of each policy under each member.
_RATE = 2e-3
_EXAGGERATIONS = 1.0, 1.5  # Of the shocks, for the actor and for the backup.
_JITTER = 0.15  # The backup's origins are moved by up to this share of the data's spread.
_AMBITION = 1.3  # Rewards count up to this multiple of the best one seen. Beyond that, the model is guessing.
# Impacts make a few gradients explode. So each step back fades them, and caps them at a multiple of their mean.
_FADING, _MAX_GRADIENT = 0.98, 5.0
_LOST, _FARTHEST = 1.2, 1.5  # Of the way to a bound, where a simulation ends, and to the fence, where it is held.

# Prices are for one decision.
_BEST_WORTH = 2.0  # Of the best reward seen, over the typical one.
_FREE_BOUND, _FREE_FENCE = 0.45, 0.85  # Shares of the way from home that cost nothing.
_BOX_PRICE = 10.0  # For the square of any further share.
_DOUBT_PRICES = 0.06, 1.0  # For each further multiple of the model's `doubt`. Only the actor must venture.
_DOUBT_STRIDE = 4  # It takes every member, so it is measured on only one step in so many.
# Without a price on force, a policy presses a joint against its stop, where no gradient tells what else it could do.
_FORCE_PRICES, _CHATTER_PRICE = (0.35, 0.1), 0.05  # For the square of an action, and of its change.
_HOMING_PRICE, _AT_HOME = 0.6, 0.1  # For the logarithm of this plus the squared distance, at the last step.


class _Paths(NamedTuple):
    """All are (time, policy, simulation, ...), with the actor first."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    next_states: Tensor


class Improver:
    """The actor learns to earn, and the backup to get home from where the actor goes. Both pay for every risk."""

    def __init__(self, guarded: ContactPolicy, data: Transitions, recent: Tensor, starts: Tensor, horizon: int) -> None:
        self._certificate, self._policies = guarded.certificate, (guarded.actor, guarded.certificate.policy)
        self._recent, self._starts, self._horizon, self._spread = recent, starts, horizon, data.states.std(0)
        self._typical = data.rewards.median()
        self._best = data.rewards.topk(5).values[-1] - self._typical + 1e-9

    def run(self, hard: Tensor, updates: int) -> None:
        """`hard` are real states from which the last backup came nearest to failing."""
        home = self._certificate.home
        axes = (self._recent.std(0) + self._spread / 2 + 1e-9).diag() * (2 * len(home.centre)) ** 0.5
        for policy in self._policies:
            policy.adapt(home.centre, axes, -policy.half_range, policy.half_range)
        parameters = [parameter for policy in self._policies for parameter in policy.parameters()]
        descent, imagined = Descent(parameters, _RATE, updates, "policies' loss"), self._recent
        self._certificate.model.requires_grad_(False)
        for _ in range(updates):
            paths = self._simulate(self._draw_origins(hard, imagined))
            loss, is_sound = self._judge(paths)
            descent.step(loss)
            imagined = torch.cat([paths.next_states.detach()[:, 0][is_sound[:, 0]], self._starts])
        self._certificate.model.requires_grad_(True)

    def _draw_origins(self, hard: Tensor, imagined: Tensor) -> Tensor:
        recent, home, eighth = self._recent, self._certificate.home, MEMBERS * _BATCH // 8
        acting = torch.cat([pick(recent, 8 * eighth - MEMBERS), pick(self._starts, MEMBERS)])
        away = torch.cat([pick(recent, 2 * eighth), pick(hard, 2 * eighth), pick(imagined, 3 * eighth)])
        away += _JITTER * torch.rand(len(away), 1) * (pick(recent, len(away)) - pick(recent, len(away)))
        returning = torch.cat([away, home.centre + home.random_rays(eighth)])
        return torch.stack([acting, returning])[:, torch.randperm(len(acting))]

    def _simulate(self, states: Tensor) -> _Paths:
        """Both policies run in one batch, since an operation costs more to call than to compute."""
        certificate, steps = self._certificate, []
        model, centre = certificate.model, certificate.home.centre
        layers = [
            (torch.stack([weight.T for weight, _ in pair]), torch.stack([bias[None] for _, bias in pair]))
            for pair in zip(*(policy.mean_layers() for policy in self._policies), strict=True)
        ]
        shocks = model.shocks[torch.randint(len(model.shocks), (self._horizon, *states.shape[:2]))]
        low, high = centre + _FARTHEST * (certificate.fence - centre)
        for shock in shocks * torch.tensor(_EXAGGERATIONS)[:, None, None]:
            values = certificate.policy.frame.whiten(states)
            for index, (weight, bias) in enumerate(layers):
                values = torch.baddbmm(bias, values.relu_() if index else values, weight)
            actions = values.tanh()
            following, rewards = model.forward(*(_regroup(part, MEMBERS) for part in (states, actions, shock)))
            following = _regroup(following, 2).clamp(low, high)
            following.register_hook(self._tame)
            steps.append((states, actions, _regroup(rewards, 2), following))
            states = following
        return _Paths(*map(torch.stack, zip(*steps, strict=True)))

    def _judge(self, paths: _Paths) -> tuple[Tensor, Tensor]:
        """Return the loss, and which of the next states have kept well within the bounds and the fence so far."""
        certificate = self._certificate
        used, reach = (certificate.gauge(paths.next_states, box) for box in (certificate.bounds, certificate.fence))
        is_going = (used.amax(-1) < _LOST).cumprod(0).roll(1, 0)
        is_going[0] = 1
        prices = _BOX_PRICE * ((used - _FREE_BOUND).relu().square() + (reach - _FREE_FENCE).relu().square()).sum(-1)
        chatter = paths.actions.diff(dim=0, prepend=paths.actions[:1]).square()
        forces = torch.tensor(_FORCE_PRICES)[:, None, None] * paths.actions.square()
        prices = prices + (forces + _CHATTER_PRICE * chatter).mean(-1)

        worth = _BEST_WORTH * ((paths.rewards[:, 0] - self._typical) / self._best).clamp(max=_AMBITION)
        distances = (certificate.home.whiten(paths.next_states[:, 1]).square().sum(-1) + _AT_HOME).log()
        aims = torch.stack([-worth, distances * torch.linspace(0, _HOMING_PRICE, self._horizon)[:, None]], dim=1)

        some = slice(int(torch.randint(_DOUBT_STRIDE, ())), None, _DOUBT_STRIDE)
        doubts = certificate.model.disagreement(paths.states[some].flatten(0, 2), paths.actions[some].flatten(0, 2))
        doubts = (doubts.view_as(is_going[some]) / certificate.model.doubt - 1).relu() * torch.tensor(_DOUBT_PRICES)[
            :, None
        ]
        loss = ((prices + aims) * is_going).mean() + (doubts * is_going[some]).mean()
        return loss, (used.maximum(reach).amax(-1) < 1).cumprod(0).bool()

    def _tame(self, gradient: Tensor) -> Tensor:
        sizes = (gradient * self._spread).norm(dim=-1, keepdim=True)
        tamed: Tensor = gradient * (_FADING * _MAX_GRADIENT * sizes.mean(1, True) / (sizes + 1e-20)).clamp(max=_FADING)
        return tamed


def _regroup(rows: Tensor, groups: int) -> Tensor:
    """From rows by policy to rows by member, or back."""
    return torch.unflatten(rows, 1, (groups, -1)).transpose(0, 1).flatten(1, 2)
