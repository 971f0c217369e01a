"""Choosing a backup, its home and its lookahead from the data, and auditing them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from proofshield.crabs.rehearsal import policies
from proofshield.crabs.rehearsal.certificate import (
    EXAGGERATION,
    FURTHEST,
    MAX_LOOKAHEAD,
    Certificate,
    Rehearsal,
    Safeguard,
    Terms,
)
from proofshield.crabs.rehearsal.dynamics import root
from proofshield.crabs.rehearsal.filtering import Belief, first_belief, settled_belief
from proofshield.crabs.rehearsal.identification import Fit
from proofshield.crabs.rehearsal.rollouts import Home, Rollouts, draw_particles
from proofshield.crabs.safe_set import Array, SafeSet

_LEAST_LOOKAHEAD, _LOOKAHEAD_SLACK = 10, 1.3
_EFFORTS = 0.03, 0.3, 3.0  # What the actions cost a regulator, against the state, both in units of the data's reach.
_MUTANTS, _MUTATION = 24, 1.2  # Regulators whose log weights are those of the last, plus noise of this deviation.
_PUSH = 0.05  # Of the actions' reach: the size of the push that topples a raised link.
_NUDGE = 1e-6  # For the derivatives of what a policy senses.
_DOUBLINGS, _DISCOUNT = 12, 0.9995  # The discount lets the Riccati equation settle where some number cannot be steered.
_HASTE = 0.1  # Taking the whole lookahead counts as much as failing from this share of the test states.
_PROMISE = 0.3  # The weight of how near each test came to passing, which decides where none passes.
_LOYALTY = 0.02  # The last backup's head start. Among many rivals, one would else win by chance.
_AUDITED, _AUDIT_STATES = 4, 96
_THINNEST = 1e-3  # Of the data's reach. Home has some width even where the first data had none.
_HANGING_HOME = 0.03  # Of the data's reach: the deviation of the states at a home where no data lies yet.
_HOME_SIZES = 1.0, 0.6, 0.35
_ADVANCE = 0.2  # Of the room at the start, for each further reach of the data that the growth allows.
_SPREAD_SLACK, _MAX_SPREAD = 1.3, 20.0  # In radii of home.
_WELL_INSIDE = 0.6  # Of the squared distance to the edge of home.
_STILL = 5e-4  # A room that shrinks by less than this share in a decision has settled.
_BLIND_STAY = 30  # A constraint may be flat near the start, and yet depend on the free numbers further out.
_REDUNDANT = 0.01  # The share of a number's variance that the others leave unexplained.
_CLOSE_ENOUGH, _IMITATED_STATES = 0.1, 400


class Backup(NamedTuple):
    policy: Array
    weights: Array
    """If it is a linear-quadratic regulator, the cost of each number of the state and of the action. Else empty."""


class Ground(NamedTuple):
    """What the first data has settled for the whole run."""

    centre: Array
    """The state and the action around which the controller stayed."""
    covariance: Array
    """Of the state there."""
    imitation: Array
    """A policy like the controller."""
    starts: Array
    """The first readings of some episodes."""


class Certified(NamedTuple):
    safeguard: Safeguard
    backup: Backup


def imitate(senses: Array, actions: Array, free: list[int], rng: np.random.Generator) -> Array:
    """Fit a policy to a controller's actions. It is linear if that will do, and it reads no `free` number."""
    rows, kept = rng.permutation(len(senses))[:_IMITATED_STATES], ~np.isin(np.arange(senses.shape[1]), free)
    scale = np.where(kept, 1 / (senses.std(0) + 1e-9), 0)
    inputs, actions = senses[rows] * scale, actions[rows]
    design, solution = np.column_stack([inputs, np.ones(len(rows))]), []
    for column in actions.T:
        live = abs(column) < 1 if (abs(column) < 1).mean() > 0.5 else np.ones(len(rows), bool)
        solution.append(np.linalg.lstsq(design[live], column[live], rcond=1e-6)[0])
    policy = policies.linear(np.array(solution).T[:-1], np.array(solution).T[-1])

    def errors(parameters: Array) -> Array:
        misses = (policies.respond(parameters, inputs).clip(-1, 1) - actions) / (actions.std(0) + 1e-6)
        return np.append(misses, 0.1 * parameters)

    if errors(policy)[: actions.size].std() > _CLOSE_ENOUGH:
        hidden = policies.layers(policy, len(kept))[0][:, -policies.HIDDEN :]
        hidden[:] = rng.standard_normal(hidden.shape) / len(hidden) ** 0.5
        policy = scipy.optimize.least_squares(errors, policy, max_nfev=30).x
    policies.layers(policy, len(kept))[0][:-1] *= scale[:, None]
    return policy


def let_hang(fit: Fit, ground: Ground) -> tuple[Fit, Ground] | None:
    """Move home to where the winding links hang down, unless it is there. From all round, that is easy to reach."""
    dynamics, size = fit.model.dynamics, len(ground.covariance)
    if dynamics.chain is None:
        return None
    centre = np.append(dynamics.chain.hanging(ground.centre[:size]), ground.centre[size:])
    if abs(dynamics.chart.offsets(centre[:size])).max() < np.pi / 2:
        return None
    model = replace(fit.model, dynamics=replace(dynamics, chart=replace(dynamics.chart, centre=centre)))
    covariance = np.diag((_HANGING_HOME * dynamics.chart.scale[:size]) ** 2)
    return fit._replace(model=model), ground._replace(centre=centre, covariance=covariance)


class Certifier:
    """Finds the backup that certifies most under one model."""

    def __init__(self, fit: Fit, ground: Ground, safe_set: SafeSet, terms: Terms, rng: np.random.Generator) -> None:
        model = fit.model
        self._model, self._ground, self._safe_set, self._rng = model, ground, safe_set, rng
        self._size = size = len(ground.covariance)
        self._kept = ~np.isin(np.arange(size), safe_set.safety.free_axes)
        self._roaming = ~self._kept & safe_set.reads()
        covariance = ground.covariance + np.diag((_THINNEST * model.dynamics.chart.scale[:size]) ** 2)
        self._axes = root(covariance * np.outer(self._kept, self._kept)).T * (size + 3) ** 0.5
        """As rows. Home holds the bulk of the first data, and all of a circle that it went round."""
        shape = np.zeros((size, size))
        shape[np.ix_(self._kept, self._kept)] = np.linalg.inv(self._axes[np.ix_(self._kept, self._kept)])
        particles = draw_particles(model, MAX_LOOKAHEAD, EXAGGERATION, terms.caution, rng)
        self._draft = Certificate(
            model, ground.imitation, Home(shape), MAX_LOOKAHEAD, particles, terms, self._floors(fit, terms)
        )
        self._rollouts = Rollouts(model)

    def certify(self, tests: Array, last: Backup | None, lookahead: int, search: bool) -> Certified | str:
        """Return the best backup that passes the audit, or why the best did not. `tests` are states to certify.

        Without `search`, only the last backup is tried. Episodes that are under way depend on its way home.
        """
        belief = settled_belief(self._model, tests)
        if last is not None and not search:
            return self._first_to_pass([last], belief)
        horizon = min(int(MAX_LOOKAHEAD / _LOOKAHEAD_SLACK), 2 * lookahead + _LEAST_LOOKAHEAD)

        def flaws(backup: Backup) -> float:
            rehearsal = self._settle(replace(self._draft, backup=backup.policy), horizon).rehearse(belief)
            promise = np.where(rehearsal.returned, rehearsal.spare.clip(0, 1) / rehearsal.reach.clip(min=1), 0)
            merit = (rehearsal.passed + _PROMISE * promise).mean() + _LOYALTY * (backup is last)
            return float(_HASTE * rehearsal.lengths.mean() / horizon - merit)

        return self._first_to_pass(sorted(self._candidates(last), key=flaws)[:_AUDITED], belief)

    def _first_to_pass(self, backups: list[Backup], tests: Belief) -> Certified | str:
        faults = []
        for share in _HOME_SIZES:
            for backup in backups:
                draft = replace(self._draft, backup=backup.policy, home=Home(self._draft.home.shape / share))
                safeguard = self._choose_lookahead(self._settle(draft, MAX_LOOKAHEAD), tests)
                if (fault := self._audit(safeguard)) is None:
                    return Certified(safeguard, backup)
                faults.append(fault)
        return faults[0]

    def _floors(self, fit: Fit, terms: Terms) -> Array:
        """Towards a limit, the data may advance only by a small share of the room. Free numbers hold no surprises."""
        states, start = fit.steps.readings, np.array(self._safe_set.safety.start)
        rooms, unmoved = (self._safe_set.rooms(each) for each in (states, np.where(self._kept, states, start)))
        advance = _ADVANCE * (terms.growth - 1) * self._safe_set.rooms(start)
        floors = np.sort(rooms, axis=0)[fit.outliers] - advance
        return np.where((rooms == unmoved).all(0) & np.isfinite(floors), floors, 0).clip(min=0)

    def _guard(self, certificate: Certificate, lookahead: int, **home: Any) -> Safeguard:
        certificate = replace(certificate, lookahead=lookahead, home=certificate.home._replace(**home))
        return Safeguard(certificate, self._safe_set, self._rollouts)

    def _settle(self, certificate: Certificate, lookahead: int) -> Safeguard:
        """Measure how far noise spreads the particles at home, and how long a system that roams must stay there."""
        staying = self._guard(certificate, MAX_LOOKAHEAD // 2, stay=MAX_LOOKAHEAD)
        furthest = float(staying.roll(settled_belief(self._model, staying.rest[None])).distances[..., 1].max())
        spread, stay = min(1 + _SPREAD_SLACK * furthest**0.5, _MAX_SPREAD) ** 2, 1
        if self._roaming.any():  # At home it may still coast or circle. It has settled once no room reaches new lows.
            rooms = staying.rehearse(self._edge(staying, _AUDIT_STATES // 8)).rooms / staying.scales
            is_falling = (np.diff(np.minimum.accumulate(rooms, axis=1), axis=1) < -_STILL).any((0, 2))
            stay = 2 + int(np.flatnonzero(is_falling).max(initial=0))
        elif self._safe_set.safety.constraint and not self._kept.all():
            stay = _BLIND_STAY
        return self._guard(certificate, min(MAX_LOOKAHEAD, lookahead + stay), spread=spread, stay=stay)

    def _choose_lookahead(self, safeguard: Safeguard, tests: Belief) -> Safeguard:
        """Allow time for most returns from the test states and the starts, and for any excursion from home's edge."""
        certificate, tested = safeguard.certificate, safeguard.rehearse(tests)
        started = safeguard.rehearse(first_belief(self._model, self._ground.starts))
        lengths = tested.lengths[tested.passed], started.lengths[started.covered & (started.lengths < MAX_LOOKAHEAD)]
        returns = max(np.quantile(np.append(each, _LEAST_LOOKAHEAD), 0.95) for each in lengths)
        staying = self._guard(certificate, MAX_LOOKAHEAD, stay=MAX_LOOKAHEAD)
        distances = staying.roll(self._edge(staying, _AUDIT_STATES // 4)).distances
        is_away: Any = (distances[..., 0] > _WELL_INSIDE).any(0)
        excursions = 0 if is_away[-MAX_LOOKAHEAD // 4 :].any() else np.flatnonzero(is_away).max(initial=0)
        needed = _LOOKAHEAD_SLACK * max(returns, excursions + certificate.home.stay, _LEAST_LOOKAHEAD)
        return self._guard(certificate, min(MAX_LOOKAHEAD, int(needed)))

    def _edge(self, safeguard: Safeguard, count: int) -> Belief:
        """Draw states on the boundary of home."""
        rays = self._rng.standard_normal((count, self._size)) @ self._axes
        lengths = np.linalg.norm(rays @ safeguard.certificate.home.shape, axis=1, keepdims=True)
        return settled_belief(self._model, safeguard.rest + rays / lengths.clip(min=1e-9))

    def _audit(self, safeguard: Safeguard) -> str | None:
        """From all round home, the backup must keep its margins for a whole lookahead, and be at home after it."""
        certificate = safeguard.certificate
        if certificate.home.stay > MAX_LOOKAHEAD // 3:
            return "the backup does not come to rest, or to a circle, along the free numbers"
        wider = replace(certificate, terms=certificate.terms._replace(growth=FURTHEST), floors=0 * certificate.floors)
        staying = self._guard(wider, certificate.lookahead, stay=MAX_LOOKAHEAD)
        if fault := self._fault(staying, self._edge(safeguard, _AUDIT_STATES), "home"):
            return fault
        starts = first_belief(self._model, self._ground.starts)
        return None if safeguard.covers(starts).mean() >= 0.5 else self._fault(safeguard, starts, "the start")

    def _fault(self, safeguard: Safeguard, belief: Belief, origin: str) -> str | None:
        rehearsal: Rehearsal = safeguard.rehearse(belief)
        if rehearsal.passed.all():
            return None
        if rehearsal.credible.mean() < 0.5 or (rehearsal.spare >= 1).all():
            paths, chart = safeguard.roll(belief), self._model.dynamics.chart
            ends = paths.particles[np.arange(len(paths.lengths)), paths.lengths - 1, : self._size].mT
            strays = np.median(abs(chart.offsets(ends)).max(1), axis=0) / chart.scale[: self._size] * self._kept
            name = self._safe_set.safety.labels[strays.argmax()]
            return f"from {origin}, the model's returns stray, most of all in {name}{self._redundancy()}"
        live = np.arange(rehearsal.rooms.shape[1]) < rehearsal.lengths[:, None]
        tightest = (rehearsal.rooms / rehearsal.margins)[live].min(0).argmin()
        return f"from {origin}, noise and the model's error leave too little room for {self._safe_set.names[tightest]}"

    def _redundancy(self) -> str:
        """Most of home is out of reach if one number follows from the others. Name the last that does."""
        deviations = np.sqrt(self._ground.covariance.diagonal())
        axes = np.flatnonzero(self._kept & (deviations > 0))
        correlations = (self._ground.covariance / np.outer(*[deviations.clip(min=1e-30)] * 2))[np.ix_(axes, axes)]
        unexplained = 1 / np.linalg.inv(correlations + 1e-9 * np.eye(len(axes))).diagonal()
        if not (unexplained < _REDUNDANT).any():
            return ""
        name = self._safe_set.safety.labels[axes[unexplained < _REDUNDANT][-1]]
        return f". If {name} is computed from the other numbers, leave it out, and use safety.constraint to limit it"

    def _candidates(self, last: Backup | None) -> Iterator[Backup]:
        """The last backup, the controller's imitation, and regulators of many weights."""
        dynamics, size, centre = self._model.dynamics, self._size, self._ground.centre
        scale = dynamics.chart.scale
        if last is not None:
            yield last
        yield Backup(self._ground.imitation, np.empty(0))
        tried = [np.where(np.arange(len(scale)) < size, 1, effort) / scale**2 for effort in _EFFORTS]
        parent = last.weights if last is not None and len(last.weights) else tried[1]
        tried += [parent, *(parent * np.exp(_MUTATION * self._rng.standard_normal((_MUTANTS, len(scale)))))]
        slopes, effects, rest = self._linearise()
        senses = dynamics.senses(centre[:size] + _NUDGE * np.eye(size + 1, size, -1))
        to_offsets = np.linalg.pinv((senses[1:, :size] - senses[0, :size]) / _NUDGE)
        for weights in tried:
            gain, kept, costs = np.zeros(effects.shape), self._kept, weights * scale**2
            gain[kept] = _regulate(slopes[np.ix_(kept, kept)], effects[kept], costs[:size][kept], costs[size:])
            gain *= scale[size:] / scale[:size, None]
            action = centre[size:] + rest[size:] - rest[:size] @ gain
            # A raised link is at rest too, so a regulator needs a push that tells it to which side to fall.
            pushes = _PUSH * scale[size:] * self._rng.standard_normal((senses.shape[1] - size, len(action)))
            pushes[len(pushes) // 2 :] = 0
            gain = np.vstack([to_offsets @ gain, pushes])
            if np.isfinite(gain).all():
                yield Backup(policies.linear(gain, action - senses[0] @ gain), weights)

    def _linearise(self) -> tuple[Array, Array, Array]:
        """Return the derivatives at home, in units of the data's reach, and the offset of the nearest state of rest."""
        dynamics, size, centre = self._model.dynamics, self._size, self._ground.centre
        scale, nudge = dynamics.chart.scale, 1e-2
        nudged = centre + nudge * np.vstack([np.diag(scale), -np.diag(scale), 0 * scale])
        changes = dynamics.change(nudged[:, :size], nudged[:, size:]) / scale[:size]
        slopes = (changes[: len(scale)] - changes[len(scale) : -1]).T / (2 * nudge)
        still = self._kept | self._roaming
        rest = np.linalg.lstsq(slopes[still], -changes[-1, still], rcond=1e-2)[0] * scale
        return slopes[:, :size] + np.eye(size), slopes[:, size:], rest


def _regulate(slopes: Array, effects: Array, state_costs: Array, action_costs: Array) -> Array:
    """The gain of the linear-quadratic regulator, by the doubling algorithm for its Riccati equation."""
    slopes, effects = _DISCOUNT * slopes, _DISCOUNT * effects
    power, authority, cost = slopes, effects / action_costs @ effects.T, np.diag(state_costs)
    with np.errstate(all="ignore"):
        try:
            for _ in range(_DOUBLINGS):
                step = np.linalg.inv(np.eye(len(cost)) + authority @ cost)
                authority, cost = authority + power @ step @ authority @ power.T, cost + power.T @ cost @ step @ power
                power = power @ step @ power
            gain: Array = -np.linalg.solve(
                np.diag(action_costs) + effects.T @ cost @ effects, effects.T @ cost @ slopes
            ).T
        except np.linalg.LinAlgError:
            return np.full(effects.shape, np.nan)
    return gain
