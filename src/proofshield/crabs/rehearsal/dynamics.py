"""The learned dynamics: a sparse sum of features, with its noise, its uncertainty and the reach of its data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import mul

import numpy as np

from proofshield.crabs.rehearsal.chain import Chain
from proofshield.crabs.rehearsal.lanes import compile_rows
from proofshield.crabs.rehearsal.steps import wrap
from proofshield.crabs.safe_set import Array

ROUGHNESS = 0.2
"""Beyond its data, the model is taken to err by this share of a typical step for each further reach of the data."""
BENDING = 1.2
"""And by this multiple of the part of its forecast that is not linear. What has begun to bend may bend further."""
ROUGHEST = 0.4
"""The distance beyond the data at which that error stops growing. No return that goes so far can pass."""
_NUDGE = 1e-5  # Of a number's scale, for derivatives.


@dataclass(frozen=True)
class Chart:
    """Coordinates in which the data lies within ±1. They leave out the free numbers, and those of winding links."""

    centre: Array
    """A state, and then an action."""
    scale: Array
    plain: Array
    """The numbers of the state that the model reads as they are."""
    circular: Array
    """The angles that go so far round that it reads their sine and cosine."""
    angles: Array
    possible_angles: Array
    """A jump of a whole turn in these is taken for a wrap, though none has been seen."""
    middles: Array
    """The middle of the turn in which each angle is read, or NaN if it winds on."""

    def offsets(self, states: Array) -> Array:
        return wrap(states - self.centre[: len(self.angles)], self.angles)

    def inputs(self, states: Array, actions: Array) -> Array:
        size, offsets = len(self.angles), self.offsets(states)
        turned = offsets[..., self.circular]
        parts = (offsets / self.scale[:size])[..., self.plain], np.sin(turned), np.cos(turned)
        return np.concatenate([*parts, (actions - self.centre[size:]) / self.scale[size:]], axis=-1)

    def as_read(self, states: Array) -> Array:
        """Bring each angle into the turn in which the environment gives it."""
        bounded = self.angles & np.isfinite(self.middles)
        if not bounded.any():
            return states
        middles = np.where(bounded, self.middles, 0)
        read: Array = wrap(states - middles, bounded) + middles
        return read


@dataclass(frozen=True)
class Features:
    """Products of inputs, and then hinges, each of which rises on one side of a knot of one input."""

    factors: Array
    """For each product, which inputs it multiplies. The index after the last input stands for 1."""
    hinged: Array
    knots: Array
    sides: Array
    partners: Array
    """The input by which each hinge is multiplied, so that an action can lose its effect beyond a knot."""

    def __call__(self, inputs: Array) -> Array:
        padded = np.concatenate([inputs, np.ones_like(inputs[..., :1])], axis=-1)
        beyond = (inputs[..., self.hinged] - self.knots) * (self.sides / 2)
        products = reduce(mul, (padded[..., row] for row in self.factors.T))
        return np.concatenate([products, (beyond + abs(beyond)) * padded[..., self.partners]], axis=-1)

    @cached_property
    def is_affine(self) -> Array:
        return np.append((self.factors < self.factors.max()).sum(1) <= 1, np.zeros(len(self.knots), bool))

    def only(self, wanted: Array) -> "Features":
        products, hinges = np.split(wanted, [len(self.factors)])
        factors = self.factors[products]
        factors = factors[:, (factors < self.factors.max()).any(0)]
        return Features(factors, *(part[hinges] for part in (self.hinged, self.knots, self.sides, self.partners)))


@dataclass(frozen=True)
class Hull:
    """The convex hull of the data's inputs, from its extremes along many directions."""

    middle: Array
    directions: Array
    inverse_ends: Array
    """One over the least, and one over the greatest, distance from the middle along each direction."""

    def sides(self, inputs: Array) -> Array:
        """The share of the way to each face that the inputs cover."""
        along = (inputs - self.middle) @ self.directions
        return np.concatenate([along * self.inverse_ends[0], along * self.inverse_ends[1]], axis=-1)


@dataclass(frozen=True, eq=False)
class Dynamics:
    chart: Chart
    features: Features
    weights: Array
    """(features, state): the change of the state in one decision."""
    process: Array
    """The covariance of the process noise. It includes what the features cannot express."""
    sensor: Array
    """The variance of each number's sensor noise."""
    chain: Chain | None = None
    """If there is one, the features only add what it leaves unexplained."""

    def change(self, states: Array, actions: Array) -> Array:
        """In single precision. It is compiled at the first call, since the safeguard needs it for each decision."""
        return _compile(self)(np.concatenate([states, actions], axis=-1))

    def mechanics(self, states: Array, actions: Array) -> Array | float:
        return self.chain.change(states, actions) if self.chain else 0.0

    @property
    def winds(self) -> bool:
        return bool(self.chain and self.chain.is_winding.any())

    def senses(self, states: Array) -> Array:
        """What policies read: the offsets from home, with the tip of each winding link in place of its angle."""
        offsets = self.chart.offsets(states)
        if not (self.chain and self.winds):
            return offsets
        offsets[..., self.chain.winding_axes], upwards = self.chain.tips(states)
        return np.concatenate([offsets, upwards], axis=-1)

    def linearise(self, states: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Return the next states, their derivatives by the state, and the features."""
        nudges = self._nudges
        nudged = states[:, None] + nudges, actions[:, None].repeat(len(nudges), 1)
        features = self.features(self.chart.inputs(*nudged))
        changes = features @ self.weights + self.mechanics(*nudged)
        slopes = (changes[:, 1:] - changes[:, :1]).mT / nudges.sum(0) + np.eye(states.shape[1])
        return states + changes[:, 0], slopes, features[:, 0]

    @cached_property
    def _nudges(self) -> Array:
        size = len(self.sensor)
        return np.eye(size + 1, size, -1) * _NUDGE * self.chart.scale[:size]


@dataclass(frozen=True)
class Model:
    """The dynamics, with how far they can be trusted."""

    dynamics: Dynamics
    deviations: Array
    """(features, state, draws): weights drawn from the posterior, less the best ones."""
    bends: Array
    """Weights that give the change less its best affine fit to the data."""
    hull: Hull
    """Of the inputs. The first directions are those of the state, and each action then has one."""
    actions: Array
    """The least and the greatest actions that the data shows often enough."""
    typical_step: Array
    """A square root of the covariance of the changes in the data."""
    noisiness: float
    """The error of a prediction, as a share of a typical step, for the number of the state where that is greatest."""

    def error(self, states: Array, actions: Array, features: Array) -> Array:
        """The covariance of the error of the predicted change, for each row."""
        draws = np.tensordot(features, self.deviations, 1)
        beyond = (self.hull.sides(self.dynamics.chart.inputs(states, actions)).max(-1) - 1).clip(0, ROUGHEST)
        bends = BENDING * (features @ self.bends)[..., None]
        rough = beyond[:, None, None] ** 2 * (ROUGHNESS**2 * self.typical_step @ self.typical_step.T + bends * bends.mT)
        error: Array = draws @ draws.mT / draws.shape[-1] + rough
        return error


@lru_cache(maxsize=16)
def _compile(dynamics: Dynamics) -> Callable[[Array], Array]:
    def change(row: Array) -> Array:
        parts = np.split(row, [len(dynamics.sensor)])
        total: Array = dynamics.features(dynamics.chart.inputs(*parts)) @ dynamics.weights + dynamics.mechanics(*parts)
        return total

    return compile_rows(change, len(dynamics.chart.centre))


def root(covariance: Array) -> Array:
    """A matrix L with L Lᵀ = covariance, also where that is singular or its numbers differ widely in scale."""
    scale = np.sqrt(np.diagonal(covariance, 0, -1, -2).clip(min=1e-30))[..., None]
    values, vectors = np.linalg.eigh(covariance / scale / scale.mT)
    factor: Array = scale * (vectors * np.sqrt(values.clip(min=0))[..., None, :]) @ vectors.mT
    return factor
