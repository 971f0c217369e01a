"""Choosing, from many features, the few that each number of the state needs."""

import math
from itertools import combinations_with_replacement

import numpy as np

from proofshield.crabs.rehearsal.dynamics import Features
from proofshield.crabs.rehearsal.estimation import PRECISION, Pass
from proofshield.crabs.safe_set import Array

_MAX_DEGREE, _MAX_PRODUCTS = 5, 350
_STANDING_KNOTS = 2  # The first few of these, which are shares of the way to the edge of the data:
_KNOTS = np.array([0.6, 0.85, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.78, 0.92])
_MAX_PAIRS = 8  # Of a number of the state and an action. With more, their products with hinges cost too much.
_MAX_CHOSEN = 36  # Features for each number of the state, beside the standing ones.
_SIGNIFICANT, _WORTHWHILE = 16, 0.002  # A feature must lower χ² by so much, and the squared error by this share.
_HINGE_PRIOR, _CHOSEN_PRIOR, _LINEAR_PRIOR = 0.3, 5, 100  # Standard deviations of the weights, in typical steps.


def make_dictionary(inputs: Array, actions: int) -> tuple[Features, Array, Array]:
    """Return all the features to choose from, the prior deviation of each weight, and the standing features.

    Those are the linear ones, and two hinges near each edge of the data. The hinges keep the model unsure of a bend
    there until the data has ruled it out.
    """
    size = inputs.shape[1]
    degree = max(k for k in range(1, _MAX_DEGREE + 1) if k == 1 or math.comb(size + k, k) <= _MAX_PRODUCTS)
    factors = np.array(list(combinations_with_replacement(range(size + 1), degree)))
    middle = np.median(inputs, axis=0)
    knots = middle + _KNOTS[:, None, None] * (np.stack([inputs.min(0), inputs.max(0)]) - middle)
    states, count = size - actions, len(_KNOTS)
    partners = [size, *(range(states, size) if states * actions <= _MAX_PAIRS else ())]
    partner, which, sides, hinged = np.array(
        [
            (partner, *place)
            for partner in partners
            for place in np.ndindex(count, 2, size if partner == size else states)
        ]
    ).T
    features = Features(factors, hinged, knots[which, sides, hinged], 2.0 * sides - 1, partner)
    standing = features.is_affine.copy()
    standing[len(factors) :] = (which < _STANDING_KNOTS) & (partner == size)
    priors = np.append(np.full(len(factors), _LINEAR_PRIOR), _HINGE_PRIOR * (1 + which))
    return features, np.where(standing, priors, _CHOSEN_PRIOR), standing


def choose(features: Array, run: Pass, begins: Array, priors: Array, standing: Array, step: Array) -> Array:
    """Choose features greedily for each number of the state, and return first weights for them.

    Each number is treated as if it had a filter of its own, which is exact without sensor noise.
    """
    weights = np.zeros_like(priors)
    for axis in range(len(step)):
        columns = np.concatenate([features, run.changes[..., axis, None]], axis=-1)
        kept = (1 - run.gains[:-1, :, axis, axis]).clip(0, 1) * ~begins[1:]
        for time in range(1, len(columns) if kept.any() else 0):
            columns[time] += kept[time - 1, :, None] * columns[time - 1]
        columns[..., -1] += run.innovations[..., axis]
        columns = columns.reshape(-1, columns.shape[-1])
        scales = np.append(priors[:, axis], 1)
        products = columns.T @ columns * np.outer(scales, scales)
        variance = (PRECISION * step[axis]) ** 2
        for _ in range(2):  # The first selection measures the noise, against which the second weighs the prior.
            chosen, error = _select(products, standing, variance, len(columns))
            variance = max(error / len(columns), variance)
        gram = products[np.ix_(chosen, chosen)] + variance * np.eye(len(chosen))
        weights[chosen, axis] = np.linalg.solve(gram, products[chosen, -1]) * priors[chosen, axis]
    return weights


def _select(products: Array, standing: Array, variance: float, count: int) -> tuple[list[int], float]:
    """Forward selection, as a pivoted Cholesky factorisation. The last row of `products` is the target's."""
    pending, chosen = list(np.flatnonzero(standing)), list[int]()
    factor = np.zeros((len(pending) + _MAX_CHOSEN, len(products)))
    norms, overlaps = products.diagonal().copy(), products[-1].copy()
    least = variance + 1e-12 * norms[:-1]
    for done in range(len(factor)):
        gains = overlaps[:-1] ** 2 / (norms[:-1].clip(min=0) + least)
        gains[chosen] = 0
        best = int(pending[done] if done < len(pending) else gains.argmax())
        needed = max(_SIGNIFICANT * norms[-1] / count, _WORTHWHILE * max(norms[-1], variance * count))
        if done >= len(pending) and gains[best] < needed:
            break
        factor[done] = (products[best] - factor[:done, best] @ factor[:done]) / (
            max(norms[best], 0) + least[best]
        ) ** 0.5
        norms, overlaps = norms - factor[done] ** 2, overlaps - factor[done] * factor[done, -1]
        chosen.append(best)
    return chosen, float(norms[-1])
