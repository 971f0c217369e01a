"""ReLU networks with a hand-written backward pass.

At these sizes autograd spends more time on bookkeeping than on arithmetic. So all weights lie in one flat tensor,
every buffer is allocated once, and samples are columns above a row of ones, which makes a layer and its bias one
matrix product in each direction.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from proofshield.sac.arrays import Array, view

_relu_backward = torch.ops.aten.threshold_backward.grad_input


class Networks:
    """`count` networks of the same `sizes` that read the same input."""

    def __init__(self, count: int, sizes: Sequence[int], generator: torch.Generator) -> None:
        self.count, self.sizes = count, tuple(sizes)
        self._shapes = [(count, outputs, inputs + 1) for inputs, outputs in pairwise(sizes)]
        self._lengths = [count * rows * columns for count, rows, columns in self._shapes]
        self.weights = torch.empty(sum(self._lengths), device=generator.device)
        self.layers = self.split(self.weights)
        for layer, inputs in zip(self.layers, sizes, strict=False):
            layer.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)

    def split(self, flat: Tensor) -> list[Tensor]:
        """View a tensor shaped like `weights` as layers: (count, outputs, inputs + 1), the bias last."""
        return [part.view(shape) for part, shape in zip(flat.split(self._lengths), self._shapes, strict=True)]

    def __call__(self, inputs: Tensor, weights: Tensor | None = None) -> Tensor:
        """Map (batch, inputs) to (count, batch, outputs). Autograd can follow this, into `weights` too."""
        values = inputs.expand(self.count, -1, -1)
        for depth, layer in enumerate(self.layers if weights is None else self.split(weights)):
            values = torch.baddbmm(layer[:, None, :, -1], values.relu() if depth else values, layer[..., :-1].mT)
        return values


class Pass:
    """Buffers to run `networks` on `batch` columns, and to differentiate the first `learning` of them."""

    def __init__(self, networks: Networks, batch: int, learning: int = 0) -> None:
        count, (first, *hidden, last), new = networks.count, networks.sizes, networks.weights.new_ones
        padded = [new(first + 1, batch).expand(count, -1, -1), *(new(count, width + 1, batch) for width in hidden)]
        self._outputs, output_gradient = new(count, last, batch), new(count, last, learning)
        self.inputs: Array = view(padded[0][0, :-1])
        """(inputs, batch). Fill it before `forward`."""
        self.output_gradient: Array = view(output_gradient)
        """(count, outputs, learning). Fill it before either backward pass."""
        self.gradient = torch.zeros_like(networks.weights)

        self._layers = networks.layers
        self._padded = padded
        self._hidden = [(before, after[:, :-1], after) for before, after in pairwise(padded)]
        deltas = [*(new(count, width, learning) for width in hidden), output_gradient]
        self._backward = [
            (layer[..., :-1].mT, above, below, values[:, :-1, :learning])
            for layer, (below, above), values in zip(networks.layers[1:], pairwise(deltas), padded[1:], strict=True)
        ][::-1]
        self._products = [
            (delta, values[..., :learning].mT, gradient)
            for delta, values, gradient in zip(deltas, padded, networks.split(self.gradient), strict=True)
        ]
        self._first = networks.layers[0][..., :-1].mT, deltas[0]

    def forward(self, layers: Sequence[Tensor] | None = None) -> Array:
        """Return (count, outputs, batch), under other `layers` if given."""
        layers = layers or self._layers
        for layer, (before, after, whole) in zip(layers, self._hidden, strict=False):
            torch.bmm(layer, before, out=after)
            whole.relu_()
        return view(torch.bmm(layers[-1], self._padded[-1], out=self._outputs))

    def backward_to_weights(self) -> Tensor:
        """Return the gradient, shaped like the networks' `weights`."""
        self._propagate()
        for delta, values, gradient in self._products:
            torch.bmm(delta, values, out=gradient)
        return self.gradient

    def backward_to_inputs(self) -> Array:
        """Return the gradient of `inputs`, summed over the networks."""
        self._propagate()
        return view(torch.bmm(*self._first)).sum(0)

    def _propagate(self) -> None:
        for transposed, above, below, values in self._backward:
            # A product over one element is an outer product, at which BLAS is slow.
            (torch.mul if transposed.shape[-1] == 1 else torch.bmm)(transposed, above, out=below)
            _relu_backward(below, values, 0, grad_input=below)
