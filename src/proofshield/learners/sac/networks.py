"""ReLU networks with a hand-written backward pass.

At these sizes autograd spends more time on bookkeeping than on arithmetic. So all weights lie in one flat tensor,
every buffer is allocated once, and samples are columns above a row of ones, which makes a layer and its bias one
matrix product in each direction.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from proofshield.learners.arrays import Array, view
from proofshield.learners.sac.products import Product, in_turn, samples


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

    def __call__(self, inputs: Tensor) -> Tensor:
        """Map (batch, inputs) to (count, batch, outputs)."""
        values = inputs.expand(self.count, -1, -1)
        for depth, layer in enumerate(self.layers):
            values = torch.baddbmm(layer[:, None, :, -1], values.relu() if depth else values, layer[..., :-1].mT)
        return values


class Pass:
    """Buffers to run `networks` on `batch` columns, and to differentiate the first `learning` of them.

    Other `weights` may stand for the networks' own.
    """

    def __init__(self, networks: Networks, batch: int, learning: int = 0, weights: Tensor | None = None) -> None:
        count, (first, *hidden, last), new = networks.count, networks.sizes, partial(samples, networks.weights)
        layers = networks.layers if weights is None else networks.split(weights)
        padded = [new(1, first + 1, batch, 1).expand(count, -1, -1), *(new(count, n + 1, batch, 1) for n in hidden)]
        deltas = [new(count, width, learning, 0) for width in networks.sizes]
        outputs = new(count, last, batch, 0)
        self.inputs: Array = view(padded[0][0, :-1])
        """(inputs, batch). Fill it before `forward`."""
        self.output_gradient: Array = view(deltas[-1])
        """(count, outputs, learning). Fill it before either backward pass."""
        self.gradient = torch.zeros_like(networks.weights)
        self._outputs, self._input_gradients = view(outputs), view(deltas[0])

        forward: list[Product] = []
        propagate: list[Product] = []
        for depth, (before, after) in enumerate(pairwise(padded), 1):
            forward.append(Product(layers[depth - 1], before, after[:, :-1], relu=True))
            gate = after[:, :-1, :learning]
            propagate.insert(0, Product(layers[depth][..., :-1].mT, deltas[depth + 1], deltas[depth], gate=gate))
        by_weights = [
            Product(delta, values[..., :learning].mT, gradient, by_samples=True)
            for delta, values, gradient in zip(deltas[1:], padded, networks.split(self.gradient), strict=True)
        ]
        self._forward = in_turn([*forward, Product(layers[-1], padded[-1], outputs)])
        self._to_inputs = in_turn([*propagate, Product(layers[0][..., :-1].mT, deltas[1], deltas[0])])
        self._to_weights = in_turn([*propagate, *by_weights])

    def forward(self) -> Array:
        """Return (count, outputs, batch)."""
        self._forward()
        return self._outputs

    def backward_to_weights(self) -> Tensor:
        """Return the gradient, shaped like the networks' `weights`."""
        self._to_weights()
        return self.gradient

    def backward_to_inputs(self) -> Array:
        """Return the gradient of `inputs`, summed over the networks."""
        self._to_inputs()
        return self._input_gradients.sum(0)
