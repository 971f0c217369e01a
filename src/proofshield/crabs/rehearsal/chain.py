"""Rigid-body mechanics, for a system that turns out to be a planar chain: carts, and links that are hinged in a row.

Its equations have a few dozen constants. Once those explain wide data to 0.3%, they also hold between the data.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy.optimize

from proofshield.crabs.rehearsal.steps import Steps, wrap
from proofshield.crabs.safe_set import Array, SafeSet

_MAX_JOINTS, _MAX_SLIDES = 4, 2
_PAIRED = 0.98  # The least correlation between the steps of a position and its speed.
_FITTED_STEPS, _MAX_ROUNDS = 400, 60
_SATURATIONS = np.linspace(0.1, 1, 10)  # First guesses of the action at which the actuators saturate.
_UNUSED = 1e-10  # The first guess of a weight is so small if its term is always 0, as gravity's is for a cart.
_PLAUSIBLE = 0.1  # Of a typical step. A first guess that errs by more is no chain.
_EXACT, _EXACT_SHARE = 3e-3, 0.99  # So many of all steps must be explained to this share of a typical one.
_COARSE = 3e-4  # One substep serves if it explains them even to this share.
_RUN_ON = 1.25  # Times the way to rest under a constant force. The force changes a little during a step.
_WELL_SEEN = np.pi / 2  # A link must have been seen over such an angle, for its constants to hold right round.


@dataclass(frozen=True)
class Chain:
    positions: Array
    speeds: Array
    """Where each joint's position and speed stand in the state."""
    totals: Array
    """From the joints' positions to each body's own: a link's angle may be given against the last link's."""
    is_hinge: Array
    is_winding: Array
    """Whether each body is a link that may swing right round."""
    weights: Array
    """For each body, its two couplings to each body, and then the weight of each of the `_forces`."""
    saturation: Array
    """The least and the greatest actions that have an effect."""
    seconds: float
    substeps: int = 2
    """Of the classical Runge-Kutta method, in a decision."""

    def bodies(self, states: Array) -> tuple[Array, Array]:
        """Return each body's own position and speed."""
        return states[..., self.positions] @ self.totals, states[..., self.speeds] @ self.totals

    def change(self, states: Array, actions: Array) -> Array:
        """The change of the state in one decision. The arguments may hold floats or `Lanes`."""
        count, step = len(self.totals), self.seconds / self.substeps
        drives, start = _saturate(actions, self.saturation), np.concatenate(self.bodies(states), axis=-1)

        def rates(moved: Array) -> Array:
            now = start + moved
            return np.concatenate(
                [now[..., count:], self._accelerations(now[..., :count], now[..., count:], drives)], -1
            )

        moved = 0 * start
        for _ in range(self.substeps):
            first = rates(moved)
            second = rates(moved + step / 2 * first)
            third = rates(moved + step / 2 * second)
            moved = moved + step / 6 * (first + 2 * (second + third) + rates(moved + step * third))
        joints = np.kron(np.eye(2), np.linalg.inv(self.totals))
        change: Array = moved @ joints[:, np.append(self.positions, self.speeds).argsort()]
        return change

    def turning_points(self, before: Array, after: Array) -> Array:
        """The states `after` each step, but with each joint that turned back during the step at its furthest."""
        start, end, first, last = (
            each.take(axes, -1) for axes in (self.positions, self.speeds) for each in (before, after)
        )
        run = (_RUN_ON * self.seconds / 2) * first * abs(first) / (abs(first - last) + 1e-30)
        furthest = after.copy()
        furthest[..., self.positions] = np.where(first * last < 0, start + run, end)
        return furthest

    @property
    def winding_axes(self) -> Array:
        """Where the angles of the winding links stand in the state, and then their speeds."""
        return np.append(self.positions[self.is_winding], self.speeds[self.is_winding])

    def hanging(self, state: Array) -> Array:
        """The same state, but with the winding links hanging down."""
        angles, state = np.where(self.is_winding, self._down, self.bodies(state)[0]), state.copy()
        state[self.positions] = angles @ np.linalg.inv(self.totals)
        return state

    def tips(self, states: Array) -> tuple[Array, Array]:
        """How far to the side each winding link's tip is, and how fast it moves that way. Then the same upwards.

        The link's pull on the others is nearly linear in these, all the way round.
        """
        angles, speeds = (part[..., self.is_winding] for part in self.bodies(states))
        sines, cosines = (turn(angles - self._down[self.is_winding]) for turn in (np.sin, np.cos))
        return np.concatenate([sines, speeds * cosines], -1), np.concatenate([1 - cosines, speeds * sines], -1)

    @property
    def _down(self) -> Array:
        sine, cosine = self.weights[:, 2 * len(self.totals) :].T[:2]
        angles: Array = np.arctan2(cosine, -sine)
        return angles

    def _accelerations(self, positions: Array, speeds: Array, drives: Array) -> Array:
        """Lagrange's equations, each divided by its own body's inertia."""
        count = len(self.totals)
        along, across, forces = _geometry(positions, speeds, drives, self.is_hinge)
        first, second, gains = np.split(self.weights, [count, 2 * count], axis=1)
        inertia = np.eye(count) + first * along + second * across
        whirl = (first * across - second * along) * (self.is_hinge * speeds * speeds)[..., None, :]
        rows = np.concatenate([inertia, (gains * forces).sum(-1, keepdims=True) - whirl.sum(-1, keepdims=True)], -1)
        for pivot in range(count):  # Gauss-Jordan elimination. A matrix of inertias needs no exchange of rows.
            row = rows[..., pivot, :] / rows[..., pivot, pivot, None]
            rows = rows - rows[..., pivot, None] * row[..., None, :]
            rows[..., pivot, :] = row
        return rows[..., -1]


def find_chain(steps: Steps, safe_set: SafeSet, rng: np.random.Generator) -> Chain | None:
    """Return the chain that explains these steps exactly, if there is one."""
    changes = wrap(steps.next_readings - steps.readings, steps.turns(safe_set.safety.angle_axes)[0])
    typical = changes.std(0)
    if not typical.all() or len(typical) > 2 * _MAX_JOINTS or len(changes) < _FITTED_STEPS:
        return None
    oddest = (abs(steps.readings - steps.readings.mean(0)) / steps.readings.std(0)).argsort(0).argsort(0).max(1)
    rows = np.append(oddest.argsort()[-_FITTED_STEPS // 2 :], rng.integers(len(changes), size=_FITTED_STEPS // 2))
    states, actions = steps.readings[rows], steps.actions[rows]
    guess = _guess(states, actions, changes[rows])
    if guess is None:
        return None
    sizes = np.cumsum([guess.weights.size, guess.saturation.size])
    is_used = abs(guess.weights) > _UNUSED

    def build(constants: Array) -> Chain:
        weights, saturation, (seconds,) = np.split(constants, sizes)
        return replace(
            guess,
            weights=is_used * weights.reshape(is_used.shape),
            saturation=saturation.reshape(2, -1),
            seconds=seconds,
        )

    def errors(constants: Array) -> Array:
        misses: Array = (build(constants).change(states, actions) - changes[rows]) / typical
        return np.nan_to_num(misses.ravel(), nan=1e3).clip(-1e3, 1e3)

    with np.errstate(all="ignore"):
        start = np.concatenate([guess.weights.ravel(), guess.saturation.ravel(), [guess.seconds]])
        chain = build(scipy.optimize.least_squares(errors, start, ftol=1e-3, max_nfev=_MAX_ROUNDS).x)
    for candidate, tolerance in (replace(chain, substeps=1), _COARSE), (chain, _EXACT):
        is_exact = (abs(candidate.change(steps.readings, steps.actions) - changes) < tolerance * typical).all(1)
        if is_exact.mean() >= _EXACT_SHARE:
            return _with_winding(candidate, steps.readings, safe_set)
    return None


def _with_winding(chain: Chain, seen: Array, safe_set: SafeSet) -> Chain:
    """A link may swing right round if the task says that its angle winds, no room reads it, and all after it may."""
    is_read, swept = (
        safe_set.reads(),
        np.ptp(wrap(chain.bodies(seen)[0] - chain.bodies(seen[0])[0], chain.is_hinge), axis=0),
    )
    may = chain.is_hinge & np.isin(chain.positions, safe_set.safety.angle_axes) & (swept >= _WELL_SEEN)
    may &= ~is_read[chain.positions] & ~is_read[chain.speeds]
    return replace(chain, is_winding=np.logical_and.accumulate(may[::-1])[::-1])


def _guess(states: Array, actions: Array, changes: Array) -> Chain | None:
    """Try each kind of chain, by a regression in the middle of each step."""
    size, middles = states.shape[1], states + changes / 2
    correlations = np.corrcoef(changes.T, middles.T)[:size, size:]
    positions = np.flatnonzero(correlations.max(1) > _PAIRED)
    speeds, count = correlations.argmax(1)[positions], len(positions)
    if sorted([*positions, *speeds]) != list(range(size)):
        return None
    seconds = float(np.median(changes[:, positions].std(0) / middles[:, speeds].std(0)))
    best, least = None, _PLAUSIBLE
    for slides, is_relative, level in product(range(min(count, _MAX_SLIDES + 1)), (True, False), _SATURATIONS):
        is_hinge, saturation = np.arange(count) >= slides, np.outer([-level, level], np.ones(actions.shape[1]))
        totals = np.eye(count) + is_relative * np.triu(np.outer(is_hinge, is_hinge), 1)
        rates, pushes = middles[:, speeds] @ totals, changes[:, speeds] @ totals / seconds
        along, across, forces = _geometry(
            middles[:, positions] @ totals, rates, _saturate(actions, saturation), is_hinge
        )
        push, whirl, others = pushes[:, None], (is_hinge * rates**2)[:, None], 1 - np.eye(count)
        couplings = -others * (along * push + across * whirl), -others * (across * push - along * whirl)
        designs = np.concatenate([*couplings, forces], axis=-1).swapaxes(0, 1)
        weights = np.linalg.pinv(designs, rcond=1e-9) @ pushes.T[..., None]
        if (error := (((designs @ weights)[..., 0].T - pushes).std(0) / pushes.std(0)).mean()) < least:
            best, least = (
                Chain(positions, speeds, totals, is_hinge, is_hinge, weights[..., 0], saturation, seconds),
                error,
            )
    return best


def _geometry(positions: Array, speeds: Array, drives: Array, is_hinge: Array) -> tuple[Array, Array, Array]:
    """Return the cosine and the sine of the angle between each two bodies, and the forces that may act on each body.

    Those are gravity, in two parts, the friction of each body, each actuator, and a constant.
    """
    sines, cosines = 0 * positions, 0 * positions + 1
    sines[..., is_hinge], cosines[..., is_hinge] = np.sin(positions[..., is_hinge]), np.cos(positions[..., is_hinge])
    sines, cosines = sines[..., None], cosines[..., None]
    shared = np.concatenate([speeds, drives, np.ones_like(drives[..., :1])], axis=-1)[..., None, :]
    forces = np.concatenate([sines, is_hinge[:, None] * cosines, shared.repeat(len(is_hinge), -2)], axis=-1)
    return cosines * cosines.mT + sines * sines.mT, sines * cosines.mT - cosines * sines.mT, forces


def _saturate(actions: Array, saturation: Array) -> Array:
    low, high = saturation
    clipped: Array = (abs(actions - low) - abs(actions - high) + (low + high)) / 2
    return clipped
