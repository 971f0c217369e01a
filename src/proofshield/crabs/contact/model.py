"""The learned dynamics and reward, with the size of their own error in each state."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from proofshield.crabs.networks import Descent, EllipsoidFrame, pick
from proofshield.crabs.transitions import Transitions

MEMBERS = 4
HIDDEN = (80, 80, 80)
LOG_ERRORS = -7.0, 0.5
"""The range of a predicted error's logarithm, in standard deviations of a change."""

_BATCH = 256
_FOLDS = 5  # Each member predicts one of them without having learned from it.
_RECENCY = 1.5  # Above 1, batches favour the later steps.
_RATE, _ORTHOGONAL_RATE, _MOMENTUM = 3e-3, 0.02, 0.9
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 4  # The polynomial of Muon.
_ERROR_WEIGHT = 0.5  # Of the loss on the error's size, against that on the prediction.
_LEAST_ERROR, _MAX_SURPRISE = 1e-3, 20.0  # Beyond these, the loss on the error's size would swamp the other.
_THINNEST = 1e-3  # The least variance of a direction of the inputs, in units of the variance along an axis.
_SHOCKS, _LARGEST_SHOCK = 4_096, 6.0
_ROUGH_STEP = 0.95  # As a quantile of the disagreement.
_TINY = 1e-6


class Model(nn.Module):
    """Each member is a ReLU network, as contact has kinks. It errs far more at an impact than in flight.

    So it also predicts its mean error, and a simulation adds that error times a *shock*: the ratio of real to
    predicted errors in some real step. Shocks keep the tails of the real errors, and how they go together.
    """

    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        sizes = list(pairwise([state_size + action_size, *HIDDEN, 2 * (state_size + 1)]))
        self.weights = nn.ParameterList(torch.randn(MEMBERS, *size) / size[0] ** 0.5 for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(MEMBERS, 1, size[1]) for size in sizes)
        self.layers = list(zip(self.weights, self.biases, strict=True))
        self.weights[-1].data.mul_(0.1)
        self.frame = EllipsoidFrame(state_size + action_size)
        self.scale = nn.Buffer(torch.zeros(state_size + 1))
        self.shocks = nn.Buffer(torch.zeros(_SHOCKS, state_size))
        self.doubt = nn.Buffer(torch.zeros(()))
        """The disagreement at the rougher steps of the data, such as its impacts."""

    def forward(self, states: Tensor, actions: Tensor, shocks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next states and the rewards. All are (members, samples, ...)."""
        size = states.shape[-1]
        means, rewards, log_errors, _ = self._predict(torch.cat([states, actions], -1)).split([size, 1, size, 1], -1)
        changes = torch.addcmul(means, log_errors.clamp(*LOG_ERRORS).exp(), shocks)
        return torch.addcmul(states, changes, self.scale[:-1]), rewards[..., 0] * self.scale[-1]

    def disagreement(self, states: Tensor, actions: Tensor) -> Tensor:
        """For each row, how far one member lies from the next on average, in standard deviations of a change."""
        means = self._predict(torch.cat([states, actions], dim=1).expand(MEMBERS, -1, -1))[..., : states.shape[1]]
        return (means - means.roll(1, 0)).abs().mean((0, 2))

    def fit(self, data: Transitions, updates: int) -> None:
        """Go on from the present weights. `data` must begin with that of the last fit, so that the folds stay.

        A member learns its error only from the fold that it leaves out. Where data is scarce, it knows the others by
        heart, and would call itself accurate.
        """
        inputs, targets = _columns(data)
        self._reframe(inputs, targets)
        targets = targets / self.scale
        *hidden, last = self.weights
        descent = Descent([last, *self.biases], _RATE, updates, "model's loss")
        momenta = [torch.zeros_like(weight) for weight in hidden]
        for _ in range(updates):
            rows = ((len(inputs) - 1) * (1 - torch.rand(MEMBERS, _BATCH) ** _RECENCY)).round().long()
            means, log_errors = self._predict(inputs[rows]).chunk(2, dim=-1)
            errors, precisions = (means - targets[rows]).abs(), (-log_errors.detach()).exp()
            # Laplace's likelihood, but with the root of its weights, or the fit would give up on impacts.
            fitting = errors * precisions.clamp(1, 1 / _LEAST_ERROR).sqrt()
            sizing = (1 - ((errors.detach() + _LEAST_ERROR) * precisions).clamp(max=_MAX_SURPRISE)) * log_errors
            loss = torch.where(_is_left_out(rows)[..., None], _ERROR_WEIGHT * sizing, fitting).mean()
            for weight, momentum, gradient in zip(hidden, momenta, descent.step(loss, hidden), strict=True):
                step = _orthogonal(momentum.lerp_(gradient, 1 - _MOMENTUM))
                weight.data.sub_(step, alpha=_ORTHOGONAL_RATE * descent.pace)

    @torch.no_grad()
    def calibrate(self, data: Transitions, latest: int) -> None:
        """Draw the shocks from the `latest` steps of the data, each with a member that has not learned from it."""
        inputs, targets = _columns(data.last(latest))
        rows = torch.arange(len(data.states))[-latest:].expand(MEMBERS, -1)
        means, log_errors = self._predict(inputs.expand(MEMBERS, -1, -1)).chunk(2, dim=-1)
        shocks = ((targets / self.scale - means) / log_errors.clamp(*LOG_ERRORS).exp())[_is_left_out(rows)]
        self.shocks.copy_(pick(shocks[:, :-1], _SHOCKS).clamp(-_LARGEST_SHOCK, _LARGEST_SHOCK))
        rows = torch.randint(len(data.states), (_SHOCKS,))
        self.doubt.copy_(self.disagreement(data.states[rows], data.actions[rows]).quantile(_ROUGH_STEP) + _TINY)

    def _predict(self, inputs: Tensor) -> Tensor:
        """Return the changes and the reward, and then the logarithms of their errors."""
        values = self.frame.whiten(inputs)
        for weight, bias in self.layers[:-1]:
            values = torch.baddbmm(bias, values, weight).relu_()
        weight, bias = self.layers[-1]
        return torch.baddbmm(bias, values, weight)

    @torch.no_grad()
    def _reframe(self, inputs: Tensor, targets: Tensor) -> None:
        """Whiten the inputs and scale the outputs for this data, without changing what the networks have learned."""
        centre, spread, scale = inputs.mean(0), inputs.std(0) + _TINY, targets.std(0) + _TINY
        values, vectors = torch.linalg.eigh((inputs / spread).T.cov())
        axes = (vectors * (values + _THINNEST).sqrt()).T * spread
        (first, first_bias), *_, (last, last_bias) = self.layers
        if self.scale.any():
            first_bias.add_(self.frame.whiten(centre)[None] @ first)
            first.copy_(axes @ self.frame.inverse @ first)
            ratio, size = self.scale / scale, len(scale)
            last[..., :size] *= ratio
            last_bias[..., :size] *= ratio
            last_bias[..., size:] += ratio.log()
        self.frame.place(centre, axes)
        self.scale.copy_(scale)


def _columns(steps: Transitions) -> tuple[Tensor, Tensor]:
    inputs = torch.cat([steps.states, steps.actions], dim=1)
    return inputs, torch.column_stack([steps.next_states - steps.states, steps.rewards])


def _is_left_out(rows: Tensor) -> Tensor:
    """For each member's row numbers. The rows of the copies alternate, so a plain remainder would leave out a copy."""
    return (rows + rows // 7) % _FOLDS == torch.arange(MEMBERS)[:, None]


def _orthogonal(matrices: Tensor) -> Tensor:
    """Bring all singular values near 1, as the optimiser Muon does. In equal time, it fits closer than Adam."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + _TINY**2)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        bend = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, bend, matrices, beta=linear)
    return matrices
