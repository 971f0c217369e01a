"""Searching for a policy without real steps: an evolution strategy on rollouts of the model, one policy to a lane."""

from collections.abc import Callable

import numpy as np

from proofshield.crabs.rehearsal.certificate import Safeguard
from proofshield.crabs.rehearsal.dynamics import root
from proofshield.crabs.rehearsal.filtering import Belief, settled_belief
from proofshield.crabs.rehearsal.lanes import LANES
from proofshield.crabs.rehearsal.policies import HIDDEN, layers, respond
from proofshield.crabs.rehearsal.rollouts import Home, Particles, draw_particles
from proofshield.crabs.safe_set import Array

_GROUPS = 2  # Of lanes. Together they hold one generation.
_SCORED_STEPS = 50
_FIRST_STRIDE, _MAX_STRIDE, _ADAPTATION = 0.1, 0.5, 0.25
_HIDDEN_STRIDES = 2.0, 0.5  # Of the hidden layer's inputs and outputs, against the linear controller's.
_BACKGROUND = 0.1  # The weight of all the data in the frame of the search, beside the states that it starts from.
_EARLY = 8  # A policy keeps the margins that a return has after at most so many steps.
_AMBITION = 1.8  # Times the data's reach. A policy aims beyond the certified states, so it draws them after it.
# Prices are in units of the worth of a step, which spans about 1.
_ROOM_PRICE, _REACH_PRICE = 30.0, 3.0  # For each share of a room that is lacking, and of the ambition that is passed.
_CHATTER_PRICE = 0.03  # For the squared change of an action. Among equally good policies, the calm one wins.

Worth = Callable[[Array, Array], Array]
"""Of steps, from the states that they led to and their actions."""


class Evolution:
    """Looks for the policy that gathers most worth in so many steps, and keeps the safeguard's margins by itself."""

    def __init__(self, safeguard: Safeguard, worth: Worth, limits: Array, steps: int, rng: np.random.Generator) -> None:
        self._safeguard, self._worth, self._limits, self._steps, self._rng = safeguard, worth, limits, steps, rng
        drawn = draw_particles(safeguard.certificate.model, 4 * steps, 1, 1, rng)
        self._particles = Particles(0 * drawn.errors, 0 * drawn.deviations, drawn.noise[..., 1:2].repeat(LANES, -1))

    def run(self, policy: Array, pools: list[Array], seen: Array, generations: int) -> list[Array]:
        """Return some stages of the search, the best last. Each generation starts from one state of each pool.

        The last pool should be typical of the policy's states, and `seen` of all the data.
        """
        safeguard, rng, sizes = self._safeguard, self._rng, np.array([len(pool) for pool in pools])
        certificate = safeguard.certificate
        origins = settled_belief(certificate.model, np.concatenate(pools))
        rehearsal = safeguard.rehearse(origins.take(rng.integers(sizes.sum(), size=LANES)))
        early = np.minimum(rehearsal.lengths - 1, min(_EARLY, certificate.lookahead // 8))
        margins = np.median(rehearsal.margins[np.arange(LANES), early], axis=0)

        def judge(population: Array) -> Array:
            return self._judge(population, origins.take(sizes.cumsum() - 1 - rng.integers(sizes)), margins)

        return _evolve(policy, self._frame(len(policy), pools[-1], seen), judge, generations, rng)

    def _judge(self, population: Array, origins: Belief, margins: Array) -> Array:
        """The mean worth of a step, less its prices. All policies meet the same starts and the same noise."""
        safeguard, rng, steps = self._safeguard, self._rng, self._steps
        dynamics, (count, size) = safeguard.certificate.model.dynamics, origins.states.shape
        origins = origins.take(np.arange(count).repeat(_GROUPS))
        first_actions = respond(population.mean(0), dynamics.senses(origins.states)).clip(*self._limits)[..., None]
        grouped = np.tile(population.reshape(_GROUPS, LANES, -1).mT, (count, 1, 1))
        particles = self._particles._replace(noise=self._particles.noise[rng.integers(3 * steps) :])
        endless = Home(np.zeros((size, size)), stay=steps)
        paths = safeguard.rollouts(origins, first_actions, grouped, self._limits, particles, endless, steps).particles

        stride = -(-steps // _SCORED_STEPS)
        times = np.arange(rng.integers(stride), steps, stride)
        states, actions, reaches = np.split(paths[:, times].mT, [size, -1], axis=-1)
        moves = actions - paths[:, (times - 1).clip(min=0), size:-1].mT
        lacks = (
            ((margins - safeguard.safe_set.rooms(dynamics.chart.as_read(states))) / safeguard.scales).clip(0, 1).sum(-1)
        )
        prices = _ROOM_PRICE * lacks + _REACH_PRICE * (reaches[..., 0] / _AMBITION - 1).clip(0, 10)
        # A price once due is due for the rest of the episode, or a dash through an obstacle would pay.
        prices = np.maximum.accumulate(prices, axis=1) + _CHATTER_PRICE * (moves**2).mean(-1)
        earned = (self._worth(states, actions) - prices).mean(1).reshape(count, -1).mean(0)
        return np.where(np.isnan(earned), -np.inf, earned)

    def _frame(self, count: int, typical: Array, seen: Array) -> Array:
        """Directions in the parameters, as rows, that each change the actions about equally in typical states."""
        own, seen = map(self._safeguard.certificate.model.dynamics.senses, (typical, seen))
        (low, high), size = self._limits, seen.shape[1]
        covariance = np.cov(own.T) + _BACKGROUND * np.cov(seen.T)
        whitening = np.linalg.inv(root(covariance + np.diag((1e-2 * abs(seen).max(0) + 1e-8) ** 2))).T
        inputs = np.eye(size + 1)
        inputs[:size, :size], inputs[size, :size] = whitening, -own.mean(0) @ whitening
        directions = np.eye(count)
        first, second = layers(directions, size)
        first[:] = inputs @ first * np.append((high - low) / 2, [_HIDDEN_STRIDES[0]] * HIDDEN)
        second *= _HIDDEN_STRIDES[1] * (high - low) / 2
        return directions


def with_hidden_units(policy: Array, senses: Array, rng: np.random.Generator) -> Array:
    """Give a linear policy random hidden units that have no effect yet, so that the search can find a use for them."""
    policy = policy.copy()
    first, second = layers(policy, senses.shape[1])
    if not second.any():
        scale = np.append(senses.std(0) + 1e-3 * abs(senses).max() + 1e-9, 1)
        first[:, -HIDDEN:] = rng.standard_normal((len(first), HIDDEN)) / scale[:, None] / len(first) ** 0.5
    return policy


def _evolve(
    mean: Array, directions: Array, worth: Callable[[Array], Array], generations: int, rng: np.random.Generator
) -> list[Array]:
    """The matrix adaptation evolution strategy of Beyer and Sendhoff."""
    count, size = _GROUPS * LANES, len(mean)
    weights = (np.log((count + 1) / 2) - np.log(np.arange(1, count + 1))).clip(min=0)
    weights /= weights.sum()
    parents = 1 / (weights @ weights)
    fading, rate = (parents + 2) / (size + parents + 5), min(_ADAPTATION, _ADAPTATION * parents / size)
    stride, path = _FIRST_STRIDE, np.zeros(size)
    means = []
    for _ in range(generations):
        draws = rng.standard_normal((count, size))
        moves = draws @ directions
        order = np.argsort(-worth(mean + stride * moves), kind="stable")
        draws, moves = draws[order], moves[order]
        mean = mean + stride * weights @ moves
        path = (1 - fading) * path + (fading * (2 - fading) * parents) ** 0.5 * weights @ draws
        directions = (1 - rate / 2) * directions + rate / 2 * (draws.T * weights) @ moves
        stride = min(_MAX_STRIDE, stride * np.exp(fading / 2 * (path @ path / size - 1)))
        means.append(mean)
    return [means[len(means) // 8], means[len(means) // 2], mean]
