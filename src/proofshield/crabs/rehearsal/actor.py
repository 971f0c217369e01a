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

_REWARD_WIDTH, _REWARD_UPDATES, _REWARD_BATCH, _REWARD_RATE = 32, 1500, 256, 0.03
_REWARD_MEMBERS = 2
_SPARSITY = 1e-3  # The price of each input's weights. Most rewards read few numbers, and have a sharp peak in those.
_FOCUS = 8  # Half of each batch is drawn by this power of the reward's rank, since precision counts at the top.
_OPTIMISM = 1.0  # A predicted reward may exceed the best seen by this share of their range.
_EARLY = 8  # The actor keeps the margins that a return has after at most so many steps.
_GROUPS = 2  # Of one actor for each lane.
_MAX_STEPS, _SCORED_STEPS = 300, 50
_FIRST_STRIDE, _MAX_STRIDE, _ADAPTATION = 0.1, 0.5, 0.25
_HIDDEN_STRIDES = 2.0, 0.5  # Of the hidden layer's inputs and outputs, against the linear controller's.
_ROOM_PRICE, _REACH_PRICE = 30.0, 3.0  # In ranges of the reward, for each share of a room or of the data's reach.
_CHATTER_PRICE = 0.03  # For the squared change of an action. Among equally good actors, the calm one wins.
_AMBITION = 1.8  # Times the data's reach. The actor aims beyond the certified states, so it draws them after it.
_BACKGROUND = 0.1  # The weight of all the data in the frame of the search, beside the actor's own states.


class Reward:
    """The reward as a function of the action and the state that follows it, scaled to [0, 1] on the data."""

    def __init__(self, steps: Steps, chart: Chart) -> None:
        steps, self._chart = steps.take(np.isfinite(steps.rewards)), chart
        inputs = self._inputs(steps.next_readings, steps.actions)
        self._mean, self._scale = inputs.mean(0), inputs.std(0) + 1e-6
        inputs = (inputs - self._mean) / self._scale
        targets = torch.from_numpy((steps.rewards - steps.rewards.min()) / (np.ptp(steps.rewards) + 1e-300)).float()
        self._network = Perceptrons(_REWARD_MEMBERS, [inputs.shape[1], _REWARD_WIDTH, _REWARD_WIDTH, 1])
        descent = Descent(self._network.parameters(), _REWARD_RATE, _REWARD_UPDATES, "reward's loss")
        chances = 1 + (_FOCUS + 1) * (targets.argsort().argsort() / len(targets)) ** _FOCUS
        for rows in torch.multinomial(chances, _REWARD_UPDATES * _REWARD_BATCH, True).view(-1, _REWARD_BATCH):
            predicted = self._network(inputs[rows].T.expand(_REWARD_MEMBERS, -1, -1))[:, 0]
            loss = torch.nn.functional.smooth_l1_loss(predicted, targets[rows].expand_as(predicted), beta=0.01)
            descent.step(loss + _SPARSITY * self._network.layers[0][0].norm(dim=1).mean(0).sum())

    @torch.no_grad()
    def __call__(self, states: Array, actions: Array) -> Array:
        inputs = (self._inputs(states, actions).flatten(0, -2) - self._mean) / self._scale
        predicted = self._network(inputs.T.expand(_REWARD_MEMBERS, -1, -1)).mean(0)
        rewards: Array = predicted.clamp(-1, 1 + _OPTIMISM).numpy().reshape(states.shape[:-1])
        return rewards

    def _inputs(self, states: Array, actions: Array) -> torch.Tensor:
        offsets, chart = self._chart.offsets(states), self._chart
        turned = offsets[..., chart.circular]
        offsets[..., chart.circular] = np.sin(turned)
        return torch.from_numpy(np.concatenate([offsets, np.cos(turned), actions], axis=-1, dtype=np.float32))


class Search:
    """Looks for the actor that earns most in an episode of so many decisions, as the model has it."""

    def __init__(
        self, safeguard: Safeguard, steps: Steps, starts: Array, decisions: int, rng: np.random.Generator
    ) -> None:
        self._safeguard, self._steps, self._starts, self._rng = safeguard, steps, starts, rng
        self._horizon, self._reward = (
            min(decisions, _MAX_STEPS),
            Reward(steps, safeguard.certificate.model.dynamics.chart),
        )

    def improve(self, actor: Array, visited: Array, generations: int) -> list[Array]:
        """Return some stages of the search, the best last. They pay a price for breaking the safeguard's margins.

        Episodes also start from the actor's `visited` states, so that it learns to go on after an intervention.
        """
        safeguard, rng, horizon, size = self._safeguard, self._rng, self._horizon, visited.shape[1]
        certificate = safeguard.certificate
        origins = settled_belief(certificate.model, np.concatenate([self._starts, visited]))
        rehearsal = safeguard.rehearse(origins.take(rng.integers(len(origins.states), size=LANES)))
        early = np.minimum(rehearsal.lengths - 1, min(_EARLY, certificate.lookahead // 8))
        margins = np.median(rehearsal.margins[np.arange(LANES), early], axis=0)
        first_actions = certificate.act(actor, origins.states)[..., None]
        drawn = draw_particles(certificate.model, 4 * horizon, 1, 1, rng)
        noise, errors, deviations = drawn.noise[..., 1:2].repeat(LANES, -1), 0 * drawn.errors, 0 * drawn.deviations
        endless, stride = Home(np.zeros((size, size)), stay=horizon), -(-horizon // _SCORED_STEPS)

        def worth(population: Array) -> Array:
            """All actors meet the same starts and the same noise."""
            rows = np.array([rng.integers(len(self._starts)), rng.integers(len(origins.states))]).repeat(_GROUPS)
            grouped = np.tile(population.reshape(_GROUPS, LANES, -1).mT, (2, 1, 1))
            particles = Particles(errors, deviations, noise[rng.integers(3 * horizon) :])
            paths = safeguard.rollouts(
                origins.take(rows), first_actions[rows], grouped, certificate.limits, particles, endless, horizon
            )
            scored = np.arange(rng.integers(stride), horizon, stride)
            moves = paths.particles[:, scored, size:-1] - paths.particles[:, (scored - 1).clip(min=0), size:-1]
            earned = self._earn(paths.particles[:, scored].mT, margins) - _CHATTER_PRICE * (moves**2).mean((1, 2))
            total: Array = earned.reshape(2, -1).mean(0)
            return total

        return _evolve(actor, _frame(safeguard, self._steps, visited, len(actor)), worth, generations, rng)

    def choose(self, actors: list[Array]) -> Array:
        """Return the actor that earns most with the safeguard itself in the loop. That is too slow for the search."""
        safeguard, certificate = self._safeguard, self._safeguard.certificate
        dynamics, path = certificate.model.dynamics, []
        belief = settled_belief(certificate.model, np.tile(self._rng.choice(self._starts), (len(actors), 1)))
        for _ in range(self._horizon):
            proposals = np.array([certificate.act(*pair) for pair in zip(actors, belief.states, strict=True)])
            actions = safeguard(belief, proposals).actions
            belief = belief._replace(states=belief.states + dynamics.change(belief.states, actions))
            path.append((belief.states, actions))
        return actors[self._reward(*map(np.array, zip(*path, strict=True))).sum(0).argmax()]

    def _earn(self, paths: Array, margins: Array) -> Array:
        """From (episode, time, lane, state + action + reach) to the mean reward of each lane, less its prices."""
        safeguard, size = self._safeguard, self._starts.shape[1]
        states, actions, reaches = paths[..., :size], paths[..., size:-1], paths[..., -1]
        rooms = safeguard.safe_set.rooms(safeguard.certificate.model.dynamics.chart.as_read(states))
        lacks = ((margins - rooms) / safeguard.scales).clip(0, 1).sum(-1)
        prices = _ROOM_PRICE * lacks + _REACH_PRICE * (reaches / _AMBITION - 1).clip(0, 10)
        # A price once due is due for the rest of the episode, or a dash through an obstacle would pay.
        earned = (self._reward(states, actions) - np.maximum.accumulate(prices, axis=1)).mean(1)
        return np.where(np.isnan(earned), -np.inf, earned)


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
