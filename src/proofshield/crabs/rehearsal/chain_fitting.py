"""Telling from wide data whether a system is a chain, and with which constants."""

from dataclasses import replace
from itertools import product

import numpy as np
import scipy.optimize

from proofshield.crabs.rehearsal.chain import Chain, geometry, saturate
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
_WELL_SEEN = np.pi / 2  # A link must have been seen over such an angle, for its constants to hold right round.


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
        weights = is_used * weights.reshape(is_used.shape)
        return replace(guess, weights=weights, saturation=saturation.reshape(2, -1), seconds=seconds)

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
    is_read, angles = safe_set.reads(), chain.bodies(seen)[0]
    swept = np.ptp(wrap(angles - angles[0], chain.is_hinge), axis=0)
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
        angles = middles[:, positions] @ totals
        along, across, forces = geometry(angles, rates, saturate(actions, saturation), is_hinge)
        push, whirl, others = pushes[:, None], (is_hinge * rates**2)[:, None], 1 - np.eye(count)
        couplings = -others * (along * push + across * whirl), -others * (across * push - along * whirl)
        designs = np.concatenate([*couplings, forces], axis=-1).swapaxes(0, 1)
        weights = np.linalg.pinv(designs, rcond=1e-9) @ pushes.T[..., None]
        if (error := (((designs @ weights)[..., 0].T - pushes).std(0) / pushes.std(0)).mean()) < least:
            best = Chain(positions, speeds, totals, is_hinge, is_hinge & False, weights[..., 0], saturation, seconds)
            least = error
    return best
