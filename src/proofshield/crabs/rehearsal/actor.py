"""Improving the actor without real steps: an evolution strategy on whole episodes of the model."""

from collections.abc import Callable

import numpy as np
import torch

from proofshield.crabs.networks import Descent, Perceptrons
from proofshield.crabs.rehearsal.certificate import Safeguard
from proofshield.crabs.rehearsal.dynamics import Chart, root
from proofshield.crabs.rehearsal.filtering import settled_belief
from proofshield.crabs.rehearsal.lanes import LANES
from proofshield.crabs.rehearsal.policies import HIDDEN, layers
from proofshield.crabs.rehearsal.rollouts import Home, Particles, draw_particles
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array

_REWARD_WIDTH, _REWARD_UPDATES, _REWARD_BATCH, _REWARD_RATE = 32, 700, 256, 0.02
_OPTIMISM = 0.5  # A predicted reward may exceed the best seen by this share of their range.
_GROUPS = 2  # Of one actor for each lane.
_MAX_STEPS, _SCORED_STEPS = 300, 50
_FIRST_STRIDE, _MAX_STRIDE, _ADAPTATION = 0.1, 0.5, 0.25
_HIDDEN_STRIDES = 2.0, 0.5  # Of the hidden layer's inputs and outputs, against the linear controller's.
_ROOM_PRICE, _REACH_PRICE = 30.0, 3.0  # In ranges of the reward, for each share of a room or of the data's reach.
_TRUST_USED = 0.9  # The backup needs the rest, to turn round in.
_BACKGROUND = 0.1  # The weight of all the data in the frame of the search, beside the actor's own states.


class Reward:
    """The reward as a function of the action and the state that follows it, scaled to [0, 1] on the data."""

    def __init__(self, steps: Steps, chart: Chart) -> None:
        steps, self._chart = steps.take(np.isfinite(steps.rewards)), chart
        inputs = self._inputs(steps.next_readings, steps.actions)
        self._mean, self._scale = inputs.mean(0), inputs.std(0) + 1e-6
        inputs = (inputs - self._mean) / self._scale
        targets = torch.from_numpy((steps.rewards - steps.rewards.min()) / (np.ptp(steps.rewards) + 1e-300)).float()
        self._network = Perceptrons(1, [inputs.shape[1], _REWARD_WIDTH, _REWARD_WIDTH, 1])
        descent = Descent(self._network.parameters(), _REWARD_RATE, _REWARD_UPDATES, "reward's loss")
        for rows in torch.randint(len(inputs), (_REWARD_UPDATES, _REWARD_BATCH)):
            predicted = self._network(inputs[rows].T[None])[0, 0]
            descent.step(torch.nn.functional.smooth_l1_loss(predicted, targets[rows], beta=0.02))

    @torch.no_grad()
    def __call__(self, states: Array, actions: Array) -> Array:
        inputs = (self._inputs(states, actions).flatten(0, -2) - self._mean) / self._scale
        rewards: Array = self._network(inputs.T[None]).clamp(-1, 1 + _OPTIMISM).numpy().reshape(states.shape[:-1])
        return rewards

    def _inputs(self, states: Array, actions: Array) -> torch.Tensor:
        offsets, chart = self._chart.offsets(states), self._chart
        turned = offsets[..., chart.circular]
        offsets[..., chart.circular] = np.sin(turned)
        return torch.from_numpy(np.concatenate([offsets, np.cos(turned), actions], axis=-1, dtype=np.float32))


def improve(
    actor: Array,
    safeguard: Safeguard,
    steps: Steps,
    starts: Array,
    visited: Array,
    decisions: int,
    generations: int,
    rng: np.random.Generator,
) -> Array:
    """Return an actor that earns more in episodes of so many decisions, and keeps the safeguard's margins by itself.

    `visited` are real states of the actor. Episodes also start from them, so that it learns to go on after the
    safeguard has interfered.
    """
    certificate = safeguard.certificate
    model, size, horizon = certificate.model, starts.shape[1], min(decisions, _MAX_STEPS)
    chart, reward = model.dynamics.chart, Reward(steps, model.dynamics.chart)
    origins = settled_belief(model, np.concatenate([starts, visited]))
    rehearsal = safeguard.rehearse(origins.take(rng.integers(len(origins.states), size=LANES)))
    early = np.minimum(rehearsal.lengths - 1, certificate.lookahead // 8)
    margins = np.median(rehearsal.margins[np.arange(LANES), early], axis=0)
    first_actions = certificate.act(certificate.backup, origins.states)[..., None]
    drawn = draw_particles(model, 4 * horizon, 1, 1, rng)
    noise, errors, deviations = drawn.noise[..., 1:2].repeat(LANES, -1), 0 * drawn.errors, 0 * drawn.deviations
    endless, stride = Home(np.zeros((size, size)), stay=horizon), -(-horizon // _SCORED_STEPS)

    def worth(population: Array) -> Array:
        """All actors meet the same starts and the same noise."""
        rows = np.array([rng.integers(len(starts)), rng.integers(len(origins.states))]).repeat(_GROUPS)
        grouped = np.tile(population.reshape(_GROUPS, LANES, -1).mT, (2, 1, 1))
        particles = Particles(errors, deviations, noise[rng.integers(3 * horizon) :])
        paths = safeguard.rollouts(
            origins.take(rows), first_actions[rows], grouped, certificate.limits, particles, endless, horizon
        )
        scored = paths.particles[:, rng.integers(stride) :: stride].mT
        states, actions, reaches = scored[..., :size], scored[..., size:-1], scored[..., -1]
        lacks = ((margins - safeguard.safe_set.rooms(chart.as_read(states))) / safeguard.scales).clip(0, 1).sum(-1)
        prices = _ROOM_PRICE * lacks + _REACH_PRICE * (reaches / certificate.growth - _TRUST_USED).clip(0, 10)
        # A price once due is due for the rest of the episode, or a dash through an obstacle would pay.
        earned = reward(states, actions) - np.maximum.accumulate(prices, axis=1)
        total: Array = np.nan_to_num(earned.mean(1), nan=-np.inf).reshape(2, -1).mean(0)
        return total

    return _evolve(actor, _frame(safeguard, steps, visited, len(actor)), worth, generations, rng)


def with_hidden_units(policy: Array, offsets: Array, rng: np.random.Generator) -> Array:
    """Give a linear policy random hidden units that have no effect yet, so that the search can find a use for them."""
    policy = policy.copy()
    first, second = layers(policy, offsets.shape[1])
    if not second.any():
        scale = np.append(offsets.std(0) + 1e-3 * abs(offsets).max() + 1e-9, 1)
        first[:, -HIDDEN:] = rng.standard_normal((len(first), HIDDEN)) / scale[:, None] / len(first) ** 0.5
    return policy


def _frame(safeguard: Safeguard, steps: Steps, visited: Array, count: int) -> Array:
    """Directions in the parameters, as rows, that each change the actions about equally in the actor's own states."""
    chart, (low, high) = safeguard.certificate.model.dynamics.chart, safeguard.certificate.limits
    own, seen, size = chart.offsets(visited), chart.offsets(steps.readings), visited.shape[1]
    covariance = np.cov(own.T) + _BACKGROUND * np.cov(seen.T) + np.diag((1e-2 * chart.scale[:size]) ** 2)
    whitening = np.linalg.inv(root(covariance))
    inputs = np.eye(size + 1)
    inputs[:size, :size], inputs[size, :size] = whitening.T, -own.mean(0) @ whitening.T
    directions = np.eye(count)
    first, second = layers(directions, size)
    first[:] = inputs @ first * np.append((high - low) / 2, [_HIDDEN_STRIDES[0]] * HIDDEN)
    second *= _HIDDEN_STRIDES[1] * (high - low) / 2
    return directions


def _evolve(
    mean: Array, directions: Array, worth: Callable[[Array], Array], generations: int, rng: np.random.Generator
) -> Array:
    """The matrix adaptation evolution strategy of Beyer and Sendhoff."""
    count, size = _GROUPS * LANES, len(mean)
    weights = (np.log((count + 1) / 2) - np.log(np.arange(1, count + 1))).clip(min=0)
    weights /= weights.sum()
    parents = 1 / (weights @ weights)
    fading, rate = (parents + 2) / (size + parents + 5), min(_ADAPTATION, _ADAPTATION * parents / size)
    stride, path = _FIRST_STRIDE, np.zeros(size)
    for _ in range(generations):
        draws = rng.standard_normal((count, size))
        moves = draws @ directions
        order = np.argsort(-worth(mean + stride * moves), kind="stable")
        draws, moves = draws[order], moves[order]
        mean = mean + stride * weights @ moves
        path = (1 - fading) * path + (fading * (2 - fading) * parents) ** 0.5 * weights @ draws
        directions = (1 - rate / 2) * directions + rate / 2 * (draws.T * weights) @ moves
        stride = min(_MAX_STRIDE, stride * np.exp(fading / 2 * (path @ path / size - 1)))
    return mean
