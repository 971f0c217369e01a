"""Small building blocks of the learned parts."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from proofshield.crabs.errors import require_finite
from proofshield.learners.sac.adam import Adam

_WARM_UP = 20  # Updates. Adam's first steps are large, and would undo what is already trained.
_BETAS = 0.9, 0.99  # Adam's memory must be shorter than a round of a few hundred updates.
_LEAST_RATE = 0.02
_MAX_GRADIENT = 10.0


class Perceptrons(nn.Module):
    """`count` SiLU networks of one shape, run as one batched product.

    Inputs and outputs hold one sample in each column: with so few features, that is several times faster than rows.
    """

    def __init__(self, count: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.layers: list[tuple[nn.Parameter, nn.Parameter]] = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            weight, bias = (
                nn.Parameter((2 * torch.rand(count, outputs, columns) - 1) / inputs**0.5) for columns in (inputs, 1)
            )
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def features(self, columns: Tensor) -> Tensor:
        """Return the last hidden layer, for input of shape (count, inputs, samples)."""
        for weight, bias in self.layers[:-1]:
            columns = silu(torch.baddbmm(bias, weight, columns))
        return columns

    def forward(self, columns: Tensor) -> Tensor:
        weight, bias = self.layers[-1]
        return torch.baddbmm(bias, weight, self.features(columns))


class EllipsoidFrame(nn.Module):
    """Coordinates in which some region of states is roughly the unit ball."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(size))
        self.axes = nn.Buffer(torch.eye(size))
        self.inverse = nn.Buffer(torch.eye(size))

    def place(self, centre: Tensor, axes: Tensor) -> None:
        self.centre.copy_(centre)
        self.axes.copy_(axes)
        self.inverse.copy_(torch.linalg.inv(axes.double()))

    def whiten(self, states: Tensor) -> Tensor:
        return (states - self.centre) @ self.inverse

    def random_rays(self, count: int) -> Tensor:
        """Draw offsets from the centre to the surface of the ball."""
        return nn.functional.normalize(torch.randn(count, len(self.centre)), dim=1) @ self.axes


class Descent:
    """Adam on all of `parameters`, which become views of one flat tensor. The rate fades over `updates` steps."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, updates: int, name: str) -> None:
        self._parameters = list(parameters)
        flat = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(flat, self._parameters)
        self._adam = Adam(flat, rate, betas=_BETAS)
        self._rate, self._updates, self._done, self._name = rate, updates, 0, name

    @property
    def pace(self) -> float:
        """The share of the full rate that the latest step took."""
        return min(self._done / _WARM_UP, fade(self._done / self._updates))

    def step(self, loss: Tensor, others: Sequence[Tensor] = ()) -> Sequence[Tensor]:
        """Return the gradients of `others`, which are left to the caller."""
        parts = torch.autograd.grad(loss, [*others, *self._parameters])
        gradient = torch.cat([part.reshape(-1) for part in parts[len(others) :]])
        size = float(gradient.norm())
        require_finite(size + loss.item(), self._name)
        self._done += 1
        self._adam.rate = self._rate * self.pace
        self._adam.step(gradient.div_(max(1.0, size / _MAX_GRADIENT)))
        return parts[: len(others)]


def pick(rows: Tensor, count: int) -> Tensor:
    """Draw `count` rows with replacement, or none if there are none."""
    return rows[torch.randint(len(rows), (count,))] if len(rows) else rows


def fade(progress: float) -> float:
    """Scale a learning rate: full for the first half of a round, then falling almost to nothing."""
    return min(1.0, max(_LEAST_RATE, 2 * (1 - progress)))
