"""Simulated returns in machine code. A return is one action, and then the backup until the state is home.

At this size torch's operations cost more to call than to compute. Here a group of particles also stops as soon as it
is home, and all stop as soon as one particle is lost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from llvmlite import ir
from numpy.typing import NDArray
from torch import Tensor

from proofshield.crabs.contact import model as networks
from proofshield.crabs.contact.model import LOG_ERRORS, MEMBERS, Model
from proofshield.crabs.networks import EllipsoidFrame
from proofshield.crabs.policy import HIDDEN, Policy
from proofshield.native import FLAG, INDEX, REAL, Code, Kernel, Value, some

LOOKAHEAD = 64
"""The most decisions that a return may take."""
FIRST_SHOCK = 3.0
"""Multiplies the shock of a return's first step. That step is really taken, often where the model has no data yet."""
_FLOAT = ir.FloatType()
_FLOATS = _FLOAT.as_pointer()
_LANES = 16  # Each layer's outputs are padded to a multiple of this.
_GROUP = 4  # Particles of one member that share each load of a weight. Their sums fill half of AVX2's registers.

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
        self._shocks[::LOOKAHEAD] *= FIRST_SHOCK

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

        `particles` is a multiple of the members. Each meets the same shocks in every call, multiplied by
        `exaggeration`. It is also lost once its member's disagreement with the next has added up to more than `budget`.
        """
        size = self._sizes[0]
        limits = np.concatenate([*box.numpy(), self._scale[:size], [exaggeration, budget]], dtype=np.float32)
        inputs = torch.cat([states, actions], dim=1).detach().float().contiguous().numpy()
        times = np.empty(len(inputs), np.int64)
        if (states.shape[1], actions.shape[1]) != self._sizes or particles * LOOKAHEAD > len(self._shocks):
            raise ValueError(f"expected states of {size} numbers, actions of {self._sizes[1]}, and enough shocks")
        arrays = self._weights.numpy(), self._shocks, limits, inputs, times
        kernel = _compile(*self._sizes, math.gcd(particles // MEMBERS, _GROUP))
        kernel(*(each.ctypes.data for each in arrays), self._weights.shape[1], len(inputs), particles)
        return torch.from_numpy(times)


def _layers(frame: EllipsoidFrame, layers: Sequence[tuple[Tensor, Tensor]]) -> Floats:
    """Each layer's bias and then its rows. The first one takes in the frame."""
    (weight, bias), *others = layers
    weight = frame.inverse.double() @ weight.double()
    stacked = (torch.vstack([b, w]).numpy() for w, b in [(weight, bias - frame.centre.double() @ weight), *others])
    padded = [np.pad(rows, [(0, 0), (0, -rows.shape[1] % _LANES)]).ravel() for rows in stacked]
    return np.concatenate(padded, dtype=np.float32)


@cache
def _compile(state_size: int, action_size: int, group: int) -> Kernel:
    code = Code.new(_FLOATS, _FLOATS, _FLOATS, _FLOATS, INDEX.as_pointer(), INDEX, INDEX, INDEX)
    weights, shocks, limits, inputs, times, stride, count, particles = code.arguments
    follow = _follow(code.module, state_size, action_size, group)
    with code.loop(count) as row:
        times[row] = 1
        with code.loop(particles, step=MEMBERS * group) as first, code.loop(MEMBERS) as own, code.when(times[row] > 0):
            members = (weights.offset(each * stride) for each in (own, (own < MEMBERS - 1).select(own + 1, 0, INDEX)))
            met = shocks.offset((first + own) * (LOOKAHEAD * state_size))
            time = code.call(follow, *members, met, limits, inputs.offset(row * (state_size + action_size)))
            times[row] = (time > 0).select(time.at_least(times[row]), 0, INDEX)
    code.give(0)
    return code.compile()


def _follow(module: ir.Module, size: int, action_size: int, group: int) -> Code:
    """A group of one member's particles. It gives the decisions until each has been home, or 0.

    `limits` holds the box's low and high row, the scale of a change, the exaggeration and the budget.
    """
    code = Code(module, *[_FLOATS] * 5, may_fuse=True)
    weights, rival, shocks, limits, first = code.arguments
    sizes = [size + action_size, *networks.HIDDEN, 2 * (size + 1)]
    inputs, square = _Rows.new(code, group, sizes[0]), code.cells(1)
    budgets, is_away = code.cells(group), code.cells(group, FLAG)
    with code.loop(group) as row:
        budgets[row], is_away[row] = _get(limits, 3 * size + 1), True
        with code.loop(sizes[0]) as axis:
            inputs[row][axis] = first[axis]
    with code.loop(LOOKAHEAD) as time:
        outputs, weights = _network(weights, inputs, sizes)
        with code.when(budgets[0].is_finite()):
            others, _ = _network(rival, inputs, sizes)
            with code.loop(group) as row, code.loop(size) as axis:
                budgets[row] -= abs(_get(outputs[row], axis) - _get(others[row], axis)) / size
        with code.loop(group) as row, code.when(is_away[row]):
            with code.when(~(budgets[row] > 0)):
                code.give(0)
            met = shocks.offset((row * (MEMBERS * LOOKAHEAD) + time) * size)
            with code.loop(size) as axis:
                log_error = _get(outputs[row], axis + (size + 1)).at_least(LOG_ERRORS[0]).at_most(LOG_ERRORS[1])
                error = code.intrinsic("exp", log_error)
                change = _get(outputs[row], axis) + error * _get(met, axis) * _get(limits, 3 * size)
                value = _get(inputs[row], axis) + change * _get(limits, axis + 2 * size)
                with code.when(~((value > _get(limits, axis)) & (value < _get(limits, axis + size)))):
                    code.give(0)
                _put(inputs[row], axis, value)
        offsets, weights = _network(weights, inputs, [size, size])
        with code.loop(group) as row:
            square[0] = 0
            with code.loop(size) as axis:
                square[0] += _get(offsets[row], axis) * _get(offsets[row], axis)
            is_away[row] &= ~(square[0] < 1)
        with code.when(~some(code, (is_away[row] for row in range(group)))):
            code.give(time + 1)
        outputs, _ = _network(weights, inputs, [size, *HIDDEN, action_size])
        with code.loop(group) as row, code.loop(action_size) as axis:
            tanh = code.constant(1) - code.constant(2) / (code.intrinsic("exp", _get(outputs[row], axis) * 2) + 1)
            _put(inputs[row], axis + size, tanh)
    code.give(0)
    return code


@dataclass(frozen=True)
class _Rows:
    """Numbers on the stack, with a row for each particle of a group."""

    cells: Value
    count: int
    width: int

    @classmethod
    def new(cls, code: Code, count: int, size: int) -> Self:
        width = size + -size % _LANES
        return cls(code.cells(count * width, _FLOAT), count, width)

    def __getitem__(self, row: Value | int) -> Value:
        return self.cells.offset(row * self.width)


def _network(weights: Value, values: _Rows, sizes: Sequence[int]) -> tuple[_Rows, Value]:
    """Apply layers with a ReLU between them. Return the outputs, and the weights that follow."""
    code, builder = weights.code, weights.code.builder
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        active, count = _active_units(values) if layer else (None, inputs)
        results = _Rows.new(code, values.count, outputs)
        span = results.width if values.count == 1 else _LANES
        totals = code.cells(values.count, ir.VectorType(_FLOAT, span))
        with code.loop(results.width, step=span) as column:
            for row in range(values.count):
                totals[row] = weights.offset(column).load_vector(span)
            with code.loop(count) as rank:
                unit = rank if active is None else active[rank]
                shared = weights.offset((unit + 1) * results.width + column).load_vector(span)
                for row in range(values.count):
                    totals[row] += shared * values[row][unit]
            for row in range(values.count):
                total, zero = totals[row].raw, totals[row].raw.type(None)
                if layer < len(sizes) - 2:  # NaN stays.
                    total = builder.select(builder.fcmp_ordered("<", total, zero), zero, total)
                results[row].offset(column).store_vector(Value(code, total))
        values, weights = results, weights.offset((inputs + 1) * results.width)
    return values, weights


def _active_units(values: _Rows) -> tuple[Value, Value]:
    """List and count the units that are not 0 in every row. Most are, and their weights need not be read."""
    code, bits = values.cells.code, ir.IntType(values.width)
    builder, rows = code.builder, (values[row].load_vector(values.width).raw for row in range(values.count))
    flags = reduce(builder.or_, (builder.fcmp_unordered("!=", row, row.type(None)) for row in rows))
    active, left = code.cells(values.width, INDEX), code.cells(1, bits)
    left[0] = Value(code, builder.bitcast(flags, bits))
    count = Value(code, builder.trunc(builder.ctpop(left[0].raw), INDEX))
    with code.loop(count) as rank:
        active[rank] = Value(code, builder.trunc(builder.cttz(left[0].raw, FLAG(True)), INDEX))
        left[0] &= left[0] - 1
    return active, count


def _get(floats: Value, index: Value | int) -> Value:
    return Value(floats.code, floats.code.builder.fpext(floats[index].raw, REAL))


def _put(floats: Value, index: Value, value: Value) -> None:
    floats[index] = Value(floats.code, floats.code.builder.fptrunc(value.raw, _FLOAT))
