"""Improving the actor without real steps."""

import numpy as np

from proofshield.crabs.rehearsal.certificate import Safeguard
from proofshield.crabs.rehearsal.evolution import Evolution, with_hidden_units
from proofshield.crabs.rehearsal.filtering import settled_belief
from proofshield.crabs.rehearsal.reward import Reward
from proofshield.crabs.safe_set import Array

_MAX_STEPS = 300
_NEARER = 0.3  # Of the way home, at most.
_CLEARLY = 0.05  # Of the worth of a step, which spans about 1.


def wishes(
    safeguard: Safeguard, actor: Array, start: Array, decisions: int, count: int, rng: np.random.Generator
) -> Array:
    """Draw safe states to which the actor would go on the model, with no safeguard. Some lie a little nearer home."""
    certificate, path = safeguard.certificate, [start]
    dynamics = certificate.model.dynamics
    for _ in range(min(decisions, _MAX_STEPS)):
        state = path[-1] + dynamics.change(path[-1], certificate.act(actor, path[-1]))
        if not safeguard.safe_set.holds(dynamics.chart.as_read(state)):
            break
        path.append(state)
    states = rng.choice(np.array(path), count)
    wished: Array = states - _NEARER * rng.random((count, 1)) ** 3 * dynamics.chart.offsets(states)
    return wished


class Improver:
    """Works on episodes of so many decisions from these starts, with the reward as its guide."""

    def __init__(
        self, safeguard: Safeguard, reward: Reward, seen: Array, starts: Array, decisions: int, rng: np.random.Generator
    ) -> None:
        self._safeguard, self._seen, self._starts, self._rng = safeguard, seen, starts, rng
        self._reward, self._horizon = reward, min(decisions, _MAX_STEPS)

    def search(self, actor: Array, visited: Array, generations: int) -> list[Array]:
        """Episodes also start from the actor's `visited` states, so that it learns to go on after an intervention."""
        limits = self._safeguard.certificate.limits
        evolution = Evolution(self._safeguard, self._reward, limits, self._horizon, self._rng)
        return evolution.run(actor, self._pools(visited), self._seen, generations)

    def search_afresh(self, visited: Array, generations: int) -> Array:
        """Start again from the backup, since a search can end up where no small change helps."""
        safeguard, rng = self._safeguard, self._rng.spawn(1)[0]
        certificate = safeguard.certificate
        start = with_hidden_units(certificate.backup, certificate.model.dynamics.senses(self._seen), rng)
        evolution = Evolution(safeguard, self._reward, certificate.limits, self._horizon, rng)
        return evolution.run(start, self._pools(visited), self._seen, generations)[-1]

    def choose(self, actors: list[Array], fresh: Array) -> Array:
        """Return the actor that earns most with the safeguard itself in the loop. That is too slow for the search.

        The `fresh` one is less refined than the others, so it must be clearly better.
        """
        actors = [*actors, fresh]
        safeguard, certificate = self._safeguard, self._safeguard.certificate
        dynamics, path = certificate.model.dynamics, []
        belief = settled_belief(certificate.model, np.tile(self._rng.choice(self._starts), (len(actors), 1)))
        for _ in range(self._horizon):
            proposals = np.array([certificate.act(*pair) for pair in zip(actors, belief.states, strict=True)])
            actions = safeguard(belief, proposals).actions
            belief = belief._replace(states=belief.states + dynamics.change(belief.states, actions))
            path.append((belief.states, actions))
        earned = self._reward(*map(np.array, zip(*path, strict=True))).sum(0)
        earned[-1] -= _CLEARLY * self._horizon
        return actors[int(earned.argmax())]

    def _pools(self, visited: Array) -> list[Array]:
        return [self._starts, np.concatenate([self._starts, visited])]
