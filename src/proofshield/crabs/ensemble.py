"""The learned dynamics and reward."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from proofshield.crabs.errors import require_finite
from proofshield.crabs.networks import Descent, Perceptrons
from proofshield.crabs.settings import ModelSettings

_BATCH = 128
_RATE = 5e-3
_RIDGE = 1e-6
_TINY = 1e-6


class Transitions(NamedTuple):
    """Steps, one in each row."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    next_states: Tensor

    @staticmethod
    def join(parts: "list[Transitions]") -> "Transitions":
        return Transitions(*map(torch.cat, zip(*parts, strict=True)))


class Ensemble(nn.Module):
    """Each member is a linear model plus a network for what that misses, fitted to its own resample of the data."""

    def __init__(self, state_size: int, action_size: int, settings: ModelSettings) -> None:
        super().__init__()
        inputs, outputs, self.members = state_size + action_size, state_size + 1, settings.members
        self.networks = Perceptrons(self.members, [inputs, settings.width, settings.width, outputs])
        self.mean = nn.Buffer(torch.zeros(inputs, 1))
        self.scale = nn.Buffer(torch.ones(inputs, 1))
        self.readout = nn.Buffer(torch.zeros(self.members, outputs, settings.width))
        self.linear = nn.Buffer(torch.zeros(self.members, outputs, inputs))
        self.offset = nn.Buffer(torch.zeros(self.members, outputs, 1))

    def forward(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return each member's change of state, (members, samples, state), and reward, (members, samples)."""
        inputs = ((torch.cat([states.T, actions.T]) - self.mean) / self.scale).expand(self.members, -1, -1)
        linear = torch.baddbmm(self.offset, self.linear, inputs)
        outputs = torch.baddbmm(linear, self.readout, self.networks.features(inputs))
        return outputs[:, :-1].mT, outputs[:, -1]

    def fit(self, data: Transitions, updates: int) -> None:
        """Train the hidden layers from where they are, then solve for the rest exactly, which is far more precise."""
        inputs = torch.cat([data.states, data.actions], dim=1)
        targets = torch.cat([data.next_states - data.states, data.rewards[:, None]], dim=1).double()
        self.mean.copy_(inputs.mean(0)[:, None])
        self.scale.copy_(inputs.std(0)[:, None] + _TINY)
        inputs = (inputs - self.mean.T) / self.scale.T
        affine = nn.functional.pad(inputs, (0, 1), value=1.0).double()
        resamples = torch.randint(len(inputs), (self.members, len(inputs)))

        residuals = targets - affine @ _ridge(affine, targets, 0)
        self._train_features(inputs, (residuals / (residuals.std(0) + _TINY)).float(), resamples, updates)

        features = self.networks.features(inputs.T.expand(self.members, -1, -1)).detach().mT
        width = features.shape[-1]
        for member, rows in enumerate(resamples):
            weights = _ridge(torch.cat([features[member].double(), affine], dim=1)[rows], targets[rows], width).T
            require_finite(float(weights.float().sum()), "learned model")
            self.readout[member], self.linear[member] = weights[:, :width], weights[:, width:-1]
            self.offset[member] = weights[:, -1:]

    def _train_features(self, inputs: Tensor, targets: Tensor, resamples: Tensor, updates: int) -> None:
        descent = Descent(self.parameters(), _RATE, updates, "model's loss")
        for _ in range(updates):
            rows = resamples[:, torch.randint(len(inputs), (_BATCH,))]
            descent.step(nn.functional.smooth_l1_loss(self.networks(inputs[rows].mT), targets[rows].mT, beta=0.1))


def _ridge(design: Tensor, targets: Tensor, penalised: int) -> Tensor:
    """Solve least squares with a penalty on the first columns, and on the others just enough to be well posed."""
    penalty = torch.full((design.shape[1],), 1e-3 * _RIDGE * len(design), dtype=design.dtype)
    penalty[:penalised] = _RIDGE * len(design)
    return torch.linalg.solve_ex(design.T @ design + penalty.diag(), design.T @ targets)[0]  # type: ignore[no-any-return]
