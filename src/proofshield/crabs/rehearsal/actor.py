"""Improving the actor without real steps."""

import numpy as np

from proofshield.crabs.rehearsal.certificate import Safeguard
from proofshield.crabs.rehearsal.evolution import Evolution
from proofshield.crabs.rehearsal.filtering import settled_belief
from proofshield.crabs.rehearsal.reward import Reward
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array

_MAX_STEPS = 300


class Improver:
    """Works on episodes of so many decisions from these starts, with a reward that it learns from the steps."""

    def __init__(
        self, safeguard: Safeguard, steps: Steps, starts: Array, decisions: int, rng: np.random.Generator
    ) -> None:
        self._safeguard, self._seen, self._starts, self._rng = safeguard, steps.readings, starts, rng
        self._horizon = min(decisions, _MAX_STEPS)
        self._reward = Reward(steps, safeguard.certificate.model.dynamics.chart)

    def search(self, actor: Array, visited: Array, generations: int) -> list[Array]:
        """Episodes also start from the actor's `visited` states, so that it learns to go on after an intervention."""
        limits = self._safeguard.certificate.limits
        evolution = Evolution(self._safeguard, self._reward, limits, self._horizon, self._rng)
        return evolution.run(actor, [self._starts, np.concatenate([self._starts, visited])], self._seen, generations)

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
        return actors[int(self._reward(*map(np.array, zip(*path, strict=True))).sum(0).argmax())]
