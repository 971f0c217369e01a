"""Real steps behind the safeguard, with drills that compare its forecasts with what then happens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proofshield.crabs.conditions import MAX_RESETS
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.rehearsal.certificate import Safeguard
from proofshield.crabs.rehearsal.filtering import Belief, first_belief, update
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array
from proofshield.crabs.simulator import Simulator

_FOLLOWERS, _NOISE = 0.4, 0.25  # The share of copies that follow the actor, and the most that they are pushed.
_KINDS = 0.2, 0.3, 0.5  # The chances that another copy next pushes the actor, runs an errand, or only pushes.
_PUSH_DURATION, _ERRAND_DURATION = 5, 30  # Mean decisions.
_ERRAND = 1.5  # On an errand, the backup heads for a goal so many times as far from home as the data.
_DRILL_CHANCES = 0.01, 0.15  # After an intervention, for a follower and for any other copy.
_MAX_DRILL = 30
_PUSH = 1.2  # In halves of the trusted range, so that some pushes lie at its ends, which is how it grows.


class Trip(NamedTuple):
    """Real steps as (copy, time, ...)."""

    readings: Array
    actions: Array
    rewards: Array
    next_readings: Array
    estimates: Array
    """Before each step."""
    replaced: Array
    certified: Array

    @property
    def steps(self) -> Steps:
        """Copy after copy."""
        return Steps(*(part.reshape(-1, *part.shape[2:]) for part in self[:4]))

    @staticmethod
    def join(trips: "list[Trip]") -> "Trip":
        return Trip(*(np.concatenate(parts, axis=1) for parts in zip(*trips, strict=True)))


class Explorer:
    """Proposes the actor's actions with a little noise in some copies, and random pushes in the others.

    In a drill it proposes the backup's, so that the very return which the safeguard relies on is tried for real.
    """

    def __init__(self, actor: Array, copies: int, action_size: int, rng: np.random.Generator) -> None:
        self._actor, self._rng = actor, rng
        self.follows = np.arange(copies) < _FOLLOWERS * copies
        self._pushes = np.zeros((copies, action_size))
        self._bases = np.zeros(copies, int)  # What a push is added to: the actor's action, an errand's, or none.
        self._goals, self._is_new = np.zeros(1), True
        self._drills: dict[int, list[tuple[Array, Array]]] = {}
        """For each copy in a drill, the rooms and margins that are still to come, the last first."""
        self._overruns: list[float] = []

    def propose(self, safeguard: Safeguard, belief: Belief) -> Array:
        certificate, rng, copies = safeguard.certificate, self._rng, len(self.follows)
        low, high = certificate.limits
        chart, size = certificate.model.dynamics.chart, belief.states.shape[1]
        renew = (rng.random(copies) * np.where(self._bases == 2, _PUSH_DURATION, _ERRAND_DURATION) < 1) | self._is_new
        self._is_new = False
        self._bases = np.where(renew & ~self.follows, rng.choice(3, copies, p=_KINDS), self._bases)
        sizes = np.where(self.follows | (self._bases == 1), _NOISE * rng.random(copies) ** 2, _PUSH)[:, None]
        pushes = sizes * (high - low) / 2 * rng.uniform(-1, 1, self._pushes.shape)
        self._pushes = np.where(renew[:, None], pushes, self._pushes)
        goals = np.eye(size)[rng.integers(size, size=copies)] * rng.choice([-_ERRAND, _ERRAND], (copies, 1))
        self._goals = np.where(renew[:, None], goals + rng.uniform(-0.5, 0.5, goals.shape), self._goals)
        own, backup = certificate.act(self._actor, belief.states), certificate.fall_back(belief.states)
        errands = certificate.act(certificate.backup, belief.states - self._goals * chart.scale[:size])
        bases = np.choose(self._bases[:, None], [own, errands, (low + high) / 2])
        proposals: Array = (bases + self._pushes).clip(low, high)
        proposals[list(self._drills)] = backup[list(self._drills)]
        return proposals

    def observe(self, safeguard: Safeguard, belief: Belief, readings: Array, replaced: Array, ended: Array) -> None:
        """Score the running drills by these readings, and begin others where the safeguard has just interfered."""
        rooms = safeguard.safe_set.rooms(readings)
        for copy, forecast in list(self._drills.items()):
            expected, margins = forecast.pop()
            if not replaced[copy]:
                self._overruns.append(float(((expected - rooms[copy]) / margins).max()))
            if replaced[copy] or ended[copy] or not forecast:
                del self._drills[copy]
        chosen = replaced & ~ended & (self._rng.random(len(ended)) < np.where(self.follows, *_DRILL_CHANCES))
        if len(copies := np.flatnonzero(chosen)):
            rehearsal = safeguard.rehearse(belief.take(copies))
            for copy, rooms, margins, length in zip(copies.tolist(), *rehearsal[:3], strict=True):
                self._drills[copy] = list(zip(rooms, margins, strict=True))[: min(length, _MAX_DRILL)][::-1]

    def debrief(self) -> Array:
        """End all drills. For each of their steps, return the share of a margin by which the forecast was too good."""
        overruns, self._overruns, self._drills = self._overruns, [], {}
        return np.array(overruns)


class Fleet:
    """Copies of the real system in lockstep. Their episodes go on from one call of `drive` to the next."""

    def __init__(self, simulators: Sequence[Simulator], safeguard: Safeguard, rng: np.random.Generator) -> None:
        self._simulators, self._rng = simulators, rng
        self._readings = np.array([self._begin(simulator, safeguard) for simulator in simulators])
        self._belief = first_belief(safeguard.certificate.model, self._readings)

    def drive(self, safeguard: Safeguard, policy: Explorer | Array, decisions: int) -> Trip:
        """Take so many decisions in each copy. A violation ends the trip, and so does the end of an actor's episode."""
        certificate, simulators, rows = safeguard.certificate, self._simulators, []
        for _ in range(decisions):
            belief = self._belief
            if isinstance(policy, Explorer):
                choice = safeguard(belief, policy.propose(safeguard, belief), careful=False)
            else:
                choice = safeguard(belief, certificate.act(policy, belief.states))
            results = [simulator.step(action)[:4] for simulator, action in zip(simulators, choice.actions, strict=True)]
            following, rewards, terminated, truncated = (np.array(part, float) for part in zip(*results, strict=True))
            rows.append((self._readings, choice.actions, rewards, following, belief.states, *choice[1:]))
            self._readings, self._belief = (
                following.copy(),
                update(certificate.model, belief, choice.actions, following),
            )
            ended = terminated + truncated > 0
            if any(simulator.violated for simulator in simulators):
                break
            if isinstance(policy, Explorer):
                policy.observe(safeguard, self._belief, following, choice.replaced, ended)
            elif ended.any():
                break
            for copy in np.flatnonzero(ended).tolist():
                self._readings[copy] = self._begin(simulators[copy], safeguard)
                self._belief.put(slice(copy, copy + 1), first_belief(certificate.model, self._readings[[copy]]))
        return Trip(*(np.stack(part, axis=1) for part in zip(*rows, strict=True)))

    def _begin(self, simulator: Simulator, safeguard: Safeguard) -> Array:
        """Start an episode, and draw again until the start is certified."""
        for _ in range(MAX_RESETS):
            reading = simulator.reset(seed=int(self._rng.integers(2**31)))[0].astype(float)
            if safeguard.covers(first_belief(safeguard.certificate.model, reading[None])):
                return reading
        raise CrabsError(f"{MAX_RESETS} resets in a row began outside the certified set, the last at {reading}")
