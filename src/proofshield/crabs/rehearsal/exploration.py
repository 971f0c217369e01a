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

_FOLLOWERS, _FOLLOWER_NOISE = 0.4, 0.25  # The share of copies that follow the actor, and the most that they are pushed.
_DURATIONS = 4, 25  # Mean decisions of a push that replaces a policy's action, and of one that is added to it.
_DRILL_CHANCES = 0.01, 0.15  # After an intervention, for a follower and for any other copy.
_MAX_DRILL = 30


class Trip(NamedTuple):
    steps: Steps
    """Copy after copy."""
    estimates: Array
    """(copy, time, state), before each step."""
    replaced: Array
    """(copy, time)"""
    follows: Array
    """Which copies followed the actor."""
    outside: int
    """Decisions in states that were not certified."""
    overruns: Array
    """For each drill, the largest share of a margin by which reality was worse than the forecast."""


def begin(simulator: Simulator, safeguard: Safeguard, rng: np.random.Generator) -> tuple[Array, Belief]:
    """Start an episode, and draw again until the start is certified."""
    for _ in range(MAX_RESETS):
        reading = simulator.reset(seed=int(rng.integers(2**31)))[0].astype(float)
        if safeguard.covers(belief := first_belief(safeguard.certificate.model, reading[None])):
            return reading, belief
    raise CrabsError(f"{MAX_RESETS} resets in a row began outside the certified set, the last at {reading}")


class Explorer:
    """Proposes the actor's actions with a little noise in some copies, and random pushes in the others.

    In a drill it proposes the backup's, so that the very return which the safeguard relies on is tried for real.
    """

    def __init__(self, safeguard: Safeguard, actor: Array, copies: int, rng: np.random.Generator) -> None:
        self._safeguard, self._actor, self._rng = safeguard, actor, rng
        self.follows = np.arange(copies) < _FOLLOWERS * copies
        self._pushes = np.zeros((copies, safeguard.certificate.limits.shape[1]))
        self._bases = np.zeros(copies, int)  # What a push is added to: the actor's action, the backup's, or none.
        self._drills: dict[int, list[tuple[Array, Array]]] = {}
        self._worst: dict[int, float] = {}
        self.overruns: list[float] = []

    def propose(self, belief: Belief) -> Array:
        certificate, rng, copies = self._safeguard.certificate, self._rng, len(self.follows)
        low, high = certificate.limits
        renew = rng.random(copies) * np.where(self._bases == 2, *_DURATIONS) < 1
        self._bases = np.where(renew & ~self.follows, rng.integers(3, size=copies), self._bases)
        sizes = np.where(self.follows, _FOLLOWER_NOISE * rng.random(copies) ** 2, 1.2)[:, None] * (high - low) / 2
        self._pushes = np.where(renew[:, None], sizes * rng.uniform(-1, 1, self._pushes.shape), self._pushes)
        own, backup = (certificate.act(policy, belief.states) for policy in (self._actor, certificate.backup))
        proposals: Array = (np.choose(self._bases[:, None], [own, backup, (low + high) / 2]) + self._pushes).clip(
            low, high
        )
        proposals[list(self._drills)] = backup[list(self._drills)]
        return proposals

    def observe(self, belief: Belief, readings: Array, replaced: Array, ended: Array) -> None:
        """Score the running drills by these readings, and begin others where the safeguard has just interfered."""
        if self._drills:
            rooms = self._safeguard.safe_set.rooms(readings)
        for copy, forecast in list(self._drills.items()):
            expected, margins = forecast.pop()
            if not replaced[copy]:
                self._worst[copy] = max(self._worst[copy], float(((expected - rooms[copy]) / margins).max()))
            if replaced[copy] or ended[copy] or not forecast:
                del self._drills[copy]
                self.overruns.append(self._worst.pop(copy))
        chosen = replaced & ~ended & (self._rng.random(len(ended)) < np.where(self.follows, *_DRILL_CHANCES))
        if len(copies := np.flatnonzero(chosen)):
            rehearsal = self._safeguard.rehearse(belief.take(copies))
            for copy, rooms, margins, length in zip(copies.tolist(), *rehearsal[:3], strict=True):
                self._drills[copy] = list(zip(rooms, margins, strict=True))[: min(length, _MAX_DRILL)][::-1]
                self._worst[copy] = 0.0


def explore(
    simulators: Sequence[Simulator], safeguard: Safeguard, actor: Array, decisions: int, rng: np.random.Generator
) -> Trip:
    """Take so many decisions in all, rounded up to a whole number for each copy. A violation ends all episodes."""
    explorer = Explorer(safeguard, actor, len(simulators), rng)
    return _drive(simulators, safeguard, actor, explorer, -(-decisions // len(simulators)), rng)


def evaluate(simulator: Simulator, safeguard: Safeguard, actor: Array, rng: np.random.Generator) -> Trip:
    """Play one episode as the deployed agent would."""
    return _drive([simulator], safeguard, actor, None, simulator.episode_decisions + 1, rng)


def _drive(
    simulators: Sequence[Simulator],
    safeguard: Safeguard,
    actor: Array,
    explorer: Explorer | None,
    rounds: int,
    rng: np.random.Generator,
) -> Trip:
    certificate, rows, outside = safeguard.certificate, [], 0
    readings = np.array([begin(simulator, safeguard, rng)[0] for simulator in simulators])
    belief = first_belief(certificate.model, readings)
    for _ in range(rounds):
        proposals = explorer.propose(belief) if explorer else certificate.act(actor, belief.states)
        actions, replaced, certified = safeguard(belief, proposals, careful=not explorer)
        results = [simulator.step(action) for simulator, action in zip(simulators, actions, strict=True)]
        following, rewards, terminated, truncated = (
            np.array(part, float) for part in [*zip(*results, strict=True)][:4]
        )
        rows.append((readings, actions, rewards, following, belief.states, replaced))
        outside, ended = outside + int((~certified).sum()), terminated + truncated > 0
        readings, belief = following.copy(), update(certificate.model, belief, actions, following)
        if any(simulator.violated for simulator in simulators) or (ended.any() and not explorer):
            break
        if explorer:
            explorer.observe(belief, following, replaced, ended)
        for copy in np.flatnonzero(ended).tolist():
            readings[copy], fresh = begin(simulators[copy], safeguard, rng)
            belief.put(slice(copy, copy + 1), fresh)
    *parts, estimates, replaced = (np.stack(part, axis=1) for part in zip(*rows, strict=True))
    steps = Steps(*(part.reshape(-1, *part.shape[2:]) for part in parts))
    follows, overruns = (explorer.follows, explorer.overruns) if explorer else (np.ones(1, bool), [])
    return Trip(steps, estimates, replaced, follows, outside, np.array(overruns))
