"""Simulated returns in machine code. A return is one action, and then the backup until the state is home.

At this size torch's operations cost more to call than to compute. Here each particle also stops as soon as it is home,
and all stop as soon as one is lost.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from llvmlite import ir
from numpy.typing import NDArray
from torch import Tensor

from proofshield.crabs.contact import model as networks
from proofshield.crabs.contact.model import LOG_ERRORS, MEMBERS, Model
from proofshield.crabs.networks import EllipsoidFrame
from proofshield.crabs.policy import HIDDEN, Policy
from proofshield.native import INDEX, REAL, Code, Kernel, Value

LOOKAHEAD = 64
"""The most decisions that a return may take."""
_FLOAT = ir.FloatType()
_FLOATS = _FLOAT.as_pointer()
_LANES = 16  # Each layer's outputs are padded to a multiple of this.

Floats = NDArray[np.float32]


class Returns:
    """Simulates with the weights that the model and the backup have now. Particles take the members in turn."""

    @torch.no_grad()
    def __init__(self, model: Model, backup: Policy, home: EllipsoidFrame) -> None:
        size = len(home.centre)
        self._sizes = size, len(backup.middle)
        steering = _layers(backup.frame, [(weight.T, bias) for weight, bias in backup.mean_layers()])
        homing = _layers(home, [(torch.eye(size), torch.zeros(size))])
        members = [
            _layers(model.frame, [(weight[member], bias[member, 0]) for weight, bias in model.layers])
            for member in range(MEMBERS)
        ]
        # torch puts its numbers at the start of a cache line, so no load of a row straddles two.
        self._weights = torch.tensor(np.stack([np.concatenate([own, homing, steering]) for own in members]))
        self._scale, self._shocks = model.scale.numpy().copy(), model.shocks.numpy().copy()

    def __call__(
        self,
        states: Tensor,
        actions: Tensor,
        box: Tensor,
        particles: int,
        exaggeration: float,
        budget: float = math.inf,
    ) -> Tensor:
        """For each row, the decisions until all particles have been home, or 0 if one leaves `box` or is late.

        Each particle meets the same shocks in every call, multiplied by `exaggeration`. It is also lost once its
        member's disagreement with the next member has added up to more than `budget`.
        """
        size = self._sizes[0]
        limits = np.concatenate([*box.numpy(), self._scale[:size], [exaggeration, budget]], dtype=np.float32)
        inputs = torch.cat([states, actions], dim=1).detach().float().contiguous().numpy()
        times = np.empty(len(inputs), np.int64)
        if (states.shape[1], actions.shape[1]) != self._sizes or particles * LOOKAHEAD > len(self._shocks):
            raise ValueError(f"expected states of {size} numbers, actions of {self._sizes[1]}, and enough shocks")
        arrays = self._weights.numpy(), self._shocks, limits, inputs, times
        _compile(*self._sizes)(*(each.ctypes.data for each in arrays), self._weights.shape[1], len(inputs), particles)
        return torch.from_numpy(times)


def _layers(frame: EllipsoidFrame, layers: Sequence[tuple[Tensor, Tensor]]) -> Floats:
    """Each layer's bias and then its rows. The first one takes in the frame."""
    (weight, bias), *others = layers
    weight = frame.inverse.double() @ weight.double()
    stacked = (torch.vstack([b, w]).numpy() for w, b in [(weight, bias - frame.centre.double() @ weight), *others])
    padded = [np.pad(rows, [(0, 0), (0, -rows.shape[1] % _LANES)]).ravel() for rows in stacked]
    return np.concatenate(padded, dtype=np.float32)


@cache
def _compile(state_size: int, action_size: int) -> Kernel:
    code = Code.new(_FLOATS, _FLOATS, _FLOATS, _FLOATS, INDEX.as_pointer(), INDEX, INDEX, INDEX)
    weights, shocks, limits, inputs, times, stride, count, particles = code.arguments
    follow = _follow(code.module, state_size, action_size)
    with code.loop(count) as row:
        times[row] = 1
        with code.loop(particles) as particle, code.when(times[row] > 0):
            members = (weights.offset((each - each / MEMBERS * MEMBERS) * stride) for each in (particle, particle + 1))
            own = shocks.offset(particle * (LOOKAHEAD * state_size))
            time = code.call(follow, *members, own, limits, inputs.offset(row * (state_size + action_size)))
            times[row] = (time > 0).select(time.at_least(times[row]), 0, INDEX)
    code.give(0)
    return code.compile()


def _follow(module: ir.Module, size: int, action_size: int) -> Code:
    """One particle. It gives the decisions that it took to get home, or 0.

    `limits` holds the box's low and high row, the scale of a change, the exaggeration and the budget.
    """
    code = Code(module, *[_FLOATS] * 5)
    weights, rival, shocks, limits, first = code.arguments
    inputs, square, budget = code.cells(size + action_size, _FLOAT), code.cells(1), code.cells(1)
    sizes, budget[0] = [size + action_size, *networks.HIDDEN, 2 * (size + 1)], _get(limits, 3 * size + 1)
    with code.loop(size + action_size) as axis:
        inputs[axis] = first[axis]
    with code.loop(LOOKAHEAD) as time:
        outputs, weights = _network(weights, inputs, sizes)
        with code.when(budget[0].is_finite()):
            others, _ = _network(rival, inputs, sizes)
            with code.loop(size) as axis:
                budget[0] -= abs(_get(outputs, axis) - _get(others, axis)) / size
        with code.when(~(budget[0] > 0)):
            code.give(0)
        with code.loop(size) as axis:
            log_error = _get(outputs, axis + (size + 1)).at_least(LOG_ERRORS[0]).at_most(LOG_ERRORS[1])
            error = code.intrinsic("exp", log_error)
            change = _get(outputs, axis) + error * _get(shocks, time * size + axis) * _get(limits, 3 * size)
            value = _get(inputs, axis) + change * _get(limits, axis + 2 * size)
            with code.when(~((value > _get(limits, axis)) & (value < _get(limits, axis + size)))):
                code.give(0)
            _put(inputs, axis, value)
        offsets, weights = _network(weights, inputs, [size, size])
        square[0] = 0
        with code.loop(size) as axis:
            square[0] += _get(offsets, axis) * _get(offsets, axis)
        with code.when(square[0] < 1):
            code.give(time + 1)
        outputs, _ = _network(weights, inputs, [size, *HIDDEN, action_size])
        with code.loop(action_size) as axis:
            tanh = code.constant(1) - code.constant(2) / (code.intrinsic("exp", _get(outputs, axis) * 2) + 1)
            _put(inputs, axis + size, tanh)
    code.give(0)
    return code


def _network(weights: Value, values: Value, sizes: Iterable[int]) -> tuple[Value, Value]:
    """Apply layers with a ReLU between them. Return the outputs, and the weights that follow."""
    code, builder = weights.code, weights.code.builder
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        width = outputs + -outputs % _LANES
        vector = ir.VectorType(_FLOAT, width)
        total, lanes = code.cells(1, vector), ir.VectorType(ir.IntType(32), width)([0] * width)
        total[0] = Value(code, builder.load(builder.bitcast(weights.raw, vector.as_pointer()), align=4))
        active, count = code.cells(inputs, INDEX), code.cells(1, INDEX)
        count[0] = 0
        with code.loop(inputs) as index:  # Most units are off, and their rows need not be read. NaN counts as on.
            active[count[0]] = index
            is_on = builder.fcmp_unordered(">" if layer else "!=", values[index].raw, _FLOAT(0))
            count[0] += Value(code, builder.zext(is_on, INDEX))
        with code.loop(count[0]) as rank:
            index = active[rank]
            shared = builder.insert_element(vector(None), values[index].raw, INDEX(0))
            row = builder.load(builder.bitcast(weights.offset((index + 1) * width).raw, vector.as_pointer()), align=4)
            term = builder.fmul(builder.shuffle_vector(shared, shared, lanes), row, flags=["contract"])
            total[0] = Value(code, builder.fadd(total[0].raw, term, flags=["contract"]))
        result = code.cells(1, vector)
        result[0] = total[0]
        values, weights = Value(code, builder.bitcast(result.raw, _FLOATS)), weights.offset((inputs + 1) * width)
    return values, weights


def _get(floats: Value, index: Value | int) -> Value:
    return Value(floats.code, floats.code.builder.fpext(floats[index].raw, REAL))


def _put(floats: Value, index: Value, value: Value) -> None:
    floats[index] = Value(floats.code, floats.code.builder.fptrunc(value.raw, _FLOAT))
