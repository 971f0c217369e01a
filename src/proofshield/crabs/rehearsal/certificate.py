"""The claim that a backup gets home with room to spare, and the safeguard that tests it for each proposal."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from proofshield.crabs.rehearsal.dynamics import Model
from proofshield.crabs.rehearsal.filtering import Belief
from proofshield.crabs.rehearsal.lanes import LANES
from proofshield.crabs.rehearsal.policies import respond
from proofshield.crabs.rehearsal.rollouts import Home, Particles, Paths, Rollouts
from proofshield.crabs.safe_set import Array, SafeSet

MAX_LOOKAHEAD = 400
EXAGGERATION = 3.0
"""Particles get this many times the real noise, so that the worst meet the rare events that the margin is for."""
INSET = 0.005
"""The share of each room at home that stays unused even without noise."""
_OVERSHOOT = 1 / 6  # A parabola strays from the chord between two samples by an eighth of its second difference.
FURTHEST = 1.6
"""A state is certified if its return reaches at most so many times as far as the data, and keeps half its margins."""
_LEAST_SPARE = 0.5
_BLENDS = np.array([0, 1 / 3, 2 / 3])  # Of the way from the backup's action to the proposal.
_SIDESTEP, _RESCUES = 0.3, (0.1, 0.4)  # Of the trusted range of an action.
_BISECTIONS = 2
_RESERVE, _RESERVE_PER_NOISE = 0.15, 2.0
_WAY_BACK = 0.2
_TINY, _VAST = 1e-3, 1e30


class Terms(NamedTuple):
    """How careful a certificate is."""

    growth: float
    """A return may reach this many times as far as the data."""
    caution: float
    """Multiplies the process noise and the model's uncertainty."""
    risk: float
    misreading: float
    """The chance that sensor noise alone carries a reading past a limit."""


@dataclass(frozen=True)
class Certificate:
    model: Model
    backup: Array
    home: Home
    lookahead: int
    """Decisions within which the backup must be home."""
    particles: Particles
    terms: Terms
    floors: Array
    """The least that each room may be on a return: a little less than it has been in the data."""

    @cached_property
    def limits(self) -> Array:
        """The least and the greatest actions that the model is trusted for."""
        middle = self.model.actions.mean(0)
        limits: Array = (middle + self.terms.growth * (self.model.actions - middle)).clip(-1, 1)
        return limits

    @cached_property
    def backup_limits(self) -> Array:
        """Under noise, the backup must get home without a part of the full range, which is kept for a rescue."""
        rest = self.model.dynamics.chart.centre[-self.limits.shape[1] :]
        reserve = min(_RESERVE, _RESERVE_PER_NOISE * self.model.noisiness)
        limits: Array = self.limits.clip(*(rest + (1 - reserve) * (end - rest) for end in (-1, 1)))
        return limits

    def act(self, actor: Array, states: Array) -> Array:
        actions: Array = respond(actor, self.model.dynamics.senses(states)).clip(*self.limits)
        return actions

    def fall_back(self, states: Array) -> Array:
        actions: Array = self.act(self.backup, states).clip(*self.backup_limits)
        return actions


class Rehearsal(NamedTuple):
    """What the model expects of one action and the backup's return, for each row."""

    rooms: Array
    """(row, time, room), without noise."""
    margins: Array
    lengths: Array
    spare: Array
    """The least room on the way, in margins."""
    reach: Array
    """The furthest from the middle of the data, with 1 at its edge."""
    straying: Array
    """The sum, over the steps, of the distance beyond that edge."""
    returned: Array
    """Whether the return without noise ends at home."""
    credible: Array
    """Whether all particles get home, and the return stays where the model is trusted."""

    @property
    def passed(self) -> Array:
        passed: Array = self.credible & (self.spare >= 1)
        return passed

    @property
    def covered(self) -> Array:
        covered: Array = self.returned & (self.credible | (self.reach <= FURTHEST)) & (self.spare >= _LEAST_SPARE)
        return covered


class Choice(NamedTuple):
    actions: Array
    replaced: Array
    certified: Array
    """Whether the state in which the action was chosen is certified."""


class Safeguard:
    def __init__(self, certificate: Certificate, safe_set: SafeSet, rollouts: Rollouts | None = None) -> None:
        self.certificate, self.safe_set = certificate, safe_set
        self.rollouts = rollouts or Rollouts(certificate.model)
        dynamics = certificate.model.dynamics
        self.rest = dynamics.chart.centre[: len(dynamics.sensor)]
        self.scales = abs(safe_set.rooms(dynamics.chart.as_read(self.rest))).clip(1 / _VAST, _VAST)
        """The rooms at home."""
        self._backups = np.repeat(certificate.backup[:, None], LANES, 1).astype(np.float32)
        # The sensors' variance is known. That of the particles is estimated from few, which Student's t allows for.
        self._sensor_weight = ndtri(certificate.terms.misreading) ** 2
        self._particle_weight = (stdtrit(LANES - 1, certificate.terms.risk) / EXAGGERATION) ** 2

    def __call__(self, belief: Belief, proposals: Array, careful: bool = True) -> Choice:
        """Let each proposal pass if the backup then gets home. Else take the nearest action found that passes.

        A `careful` search also looks beside the proposal, which lets the agent slide along an obstacle.
        """
        certificate = self.certificate
        actions = proposals.clip(*certificate.limits)
        if not (is_given := np.isfinite(proposals)).all():
            actions = np.where(is_given, actions, certificate.fall_back(belief.states))
        certified = self.rehearse(belief, actions).passed
        if not certified.all():
            rows = np.flatnonzero(~certified)
            actions[rows], certified[rows] = self._replace(belief.take(rows), actions[rows], careful)
        return Choice(actions, (actions != proposals).any(1), certified)

    def covers(self, belief: Belief) -> Array:
        """Tell which states are certified. Noise moves a state after its test, so they need only half the margin."""
        return self.rehearse(belief).covered

    def rehearse(self, belief: Belief, actions: Array | None = None, is_rescue: bool = False) -> Rehearsal:
        """Take each action, or else the backup's, and then let the backup bring the particles home."""
        certificate, dynamics = self.certificate, self.certificate.model.dynamics
        paths = self.roll(belief, actions, is_rescue)
        live = np.arange(paths.states.shape[1]) < paths.lengths[:, None]
        rooms, variances = self._rooms(paths, live)
        now = self.safe_set.rooms(dynamics.chart.as_read(belief.states)).clip(-_VAST, _VAST)
        changes = rooms - np.concatenate([now[:, None], rooms[:, :-1]], axis=1)
        margins = np.maximum(np.sqrt(variances), INSET * self.scales)
        margins[:, :-1] += _OVERSHOOT * np.maximum(changes[:, 1:] - changes[:, :-1], 0) * live[:, 1:, None]
        if chain := dynamics.chain:
            before = np.concatenate([belief.states[:, None], paths.states[:, :-1]], axis=1)
            gaps = self.safe_set.gaps(dynamics.chart.as_read(chain.turning_points(before, paths.states)))
            margins[..., : gaps.shape[2]] += np.maximum(rooms[..., : gaps.shape[2]] - gaps, 0)
        spare = np.where(live, (rooms / margins).min(2), np.inf).min(1)
        nearest, furthest = paths.distances[np.arange(len(live)), paths.lengths - 1].T
        reach, returned = paths.reaches.max(1), nearest <= 1
        credible = returned & (furthest <= certificate.home.spread) & (reach <= certificate.terms.growth)
        credible &= ((rooms >= np.minimum(certificate.floors, now[:, None])).all(2) | ~live).all(1)
        if 1 < certificate.home.stay < MAX_LOOKAHEAD:  # A system that roams must also have settled.
            credible &= paths.lengths < certificate.lookahead
        spare, straying = np.fmax(spare, -np.inf), np.maximum(paths.reaches - 1, 0).sum(1)
        return Rehearsal(rooms, margins, paths.lengths, spare, reach, straying, returned, credible)

    def roll(self, belief: Belief, actions: Array | None = None, is_rescue: bool = False) -> Paths:
        own = self.certificate
        actions = own.fall_back(belief.states) if actions is None else actions
        limits = own.limits if is_rescue else own.backup_limits
        return self.rollouts(belief, actions[..., None], self._backups, limits, own.particles, own.home, own.lookahead)

    def _rooms(self, paths: Paths, live: Array) -> tuple[Array, Array]:
        """Return the rooms without noise, and the squares of their margins. It is the readings that must be safe."""
        safe_set, dynamics = self.safe_set, self.certificate.model.dynamics
        states, sensor = dynamics.chart.as_read(paths.states), dynamics.sensor
        rooms = safe_set.gaps(states)
        variances = (self._particle_weight * paths.variances + self._sensor_weight * sensor)[..., safe_set.axes]
        if safe_set.safety.constraint is None:
            return rooms, variances
        particles = paths.particles[:, : live.shape[1], : len(sensor)][live].mT
        misread = particles[:, :1] + np.diag(np.sqrt(self._sensor_weight * sensor))[sensor > 0]
        tried = np.concatenate([particles, misread, 2 * particles[:, :1] - misread], axis=1)
        values = safe_set.values(dynamics.chart.as_read(tried)).clip(-_VAST, _VAST)
        weights = np.where(np.arange(tried.shape[1]) < LANES, self._particle_weight / (LANES - 1), 0.5)
        more = np.zeros((2, *live.shape, values.shape[-1]))
        more[0, live], more[1, live] = values[:, 0], weights @ (values - values[:, :1]) ** 2
        return np.concatenate([rooms, more[0]], axis=2), np.concatenate([variances, more[1]], axis=2)

    def _replace(self, belief: Belief, proposals: Array, careful: bool) -> tuple[Array, Array]:
        rows, fallbacks = np.arange(len(proposals)), self.certificate.fall_back(belief.states)
        options = fallbacks[:, None] + _BLENDS[:, None] * (proposals - fallbacks)[:, None]
        if careful and proposals.shape[1] > 1:
            options = np.concatenate([options, self._sidesteps(proposals, _SIDESTEP)], axis=1)
        tried = self._try(belief, options)
        passed = tried.passed.reshape(len(rows), -1)
        distances = np.where(passed, ((options - proposals[:, None]) ** 2).sum(2), np.inf)
        actions, found = options[rows, distances.argmin(1)], passed.any(1)
        for _ in range(_BISECTIONS if careful and found.any() else 0):
            middles = (actions + proposals) / 2
            passes = (self.rehearse(belief, middles).passed & found)[:, None]
            actions, proposals = np.where(passes, middles, actions), np.where(passes, proposals, middles)
        if not found.all():
            actions[~found] = self._rescue(belief.take(np.flatnonzero(~found)), fallbacks[~found])
        return actions, found | tried.covered[:: options.shape[1]]

    def _rescue(self, belief: Belief, fallbacks: Array) -> Array:
        """Where nothing passes, take what wins back most room and leads back into the data soonest, at full strength.

        The backup alone would not do: one that only brakes lets noise walk the state into a wall, and a gentle one
        gives way to a force that the model did not foresee.
        """
        options = np.concatenate([fallbacks[:, None], *(self._sidesteps(fallbacks, size) for size in _RESCUES)], axis=1)
        tried = self._try(belief, options, is_rescue=True)
        live = np.arange(tried.rooms.shape[1]) < tried.lengths[:, None]
        least = np.where(live, (tried.rooms / self.scales).min(2), np.inf).min(1)
        ease = tried.spare.clip(0, 1)
        # The less is to spare, the more only the room counts. With all to spare, only the way back does.
        room = np.log(ease + _TINY) + (1 - ease) * (np.log(least.clip(0, 1) + _TINY) + least.clip(-_VAST, 0))
        worth = room + _WAY_BACK * ease * (1.0 * tried.returned + tried.credible - np.log1p(tried.straying))
        best: Array = options[np.arange(len(options)), worth.reshape(len(options), -1).argmax(1)]
        return best

    def _sidesteps(self, actions: Array, size: float) -> Array:
        low, high = self.certificate.limits
        steps = np.diag(size * (high - low))
        sidesteps: Array = (actions[:, None] + np.vstack([steps, -steps])).clip(low, high)
        return sidesteps

    def _try(self, belief: Belief, options: Array, is_rescue: bool = False) -> Rehearsal:
        count, each, width = options.shape
        return self.rehearse(belief.take(np.arange(count).repeat(each)), options.reshape(-1, width), is_rescue)
