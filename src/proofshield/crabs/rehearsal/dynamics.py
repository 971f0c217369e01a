"""The learned dynamics: a sparse sum of features, with its noise, its uncertainty and the reach of its data."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul

import numpy as np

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
    """Coordinates in which the data lies within ±1. They leave out the free numbers."""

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


@dataclass(frozen=True)
class Dynamics:
    chart: Chart
    features: Features
    weights: Array
    """(features, state): the change of the state in one decision."""
    process: Array
    """The covariance of the process noise. It includes what the features cannot express."""
    sensor: Array
    """The variance of each number's sensor noise."""

    def change(self, states: Array, actions: Array) -> Array:
        change: Array = self.features(self.chart.inputs(states, actions)) @ self.weights
        return change

    def linearise(self, states: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Return the next states, their derivatives by the state, and the features."""
        nudges = self._nudges
        inputs = self.chart.inputs(states[:, None] + nudges, actions[:, None].repeat(len(nudges), 1))
        features = self.features(inputs)
        changes = features @ self.weights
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


def root(covariance: Array) -> Array:
    """A matrix L with L Lᵀ = covariance, also where that is singular or its numbers differ widely in scale."""
    scale = np.sqrt(np.diagonal(covariance, 0, -1, -2).clip(min=1e-30))[..., None]
    values, vectors = np.linalg.eigh(covariance / scale / scale.mT)
    factor: Array = scale * (vectors * np.sqrt(values.clip(min=0))[..., None, :]) @ vectors.mT
    return factor
