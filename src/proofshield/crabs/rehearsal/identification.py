"""From real steps to a model, with how far it can be trusted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import ndtri

from proofshield.crabs.errors import CrabsError, require_finite
from proofshield.crabs.rehearsal.chain import Chain
from proofshield.crabs.rehearsal.dynamics import Chart, Dynamics, Hull, Model, root
from proofshield.crabs.rehearsal.estimation import PRECISION, Pass, Windows, fit_noise, fit_weights, run_filter
from proofshield.crabs.rehearsal.lanes import LANES
from proofshield.crabs.rehearsal.selection import choose, make_dictionary
from proofshield.crabs.rehearsal.steps import Steps, wrap
from proofshield.crabs.safe_set import Array
from proofshield.crabs.settings import SafetySettings

_WINDOW, _MAX_WINDOWS = 50, 180  # The filter runs over windows of so many steps side by side. These bound a fit's cost.
_FIRST_ROUNDS, _NEWTON_STEPS = 4, 2
_LAGS, _EXPLAINED = 3, 0.1  # An omission is named if it explains this share of the errors' variance.
_MAX_CORRELATION, _TAIL = 0.8, 0.003
_OUTLIERS = 4, 15  # The most extreme steps along a direction are too few to learn from, the more so under noise.
_RESOLVED = 0.05  # Of a typical step. The edge of the data needs enough steps to average the noise down to this.
_RANDOM_DIRECTIONS = 1  # For each input.
_FAR_ROUND = 2.0  # Radians.


class Fit(NamedTuple):
    model: Model
    steps: Steps
    """The steps that it was fitted to, with estimates in place of the readings."""
    outliers: int
    """How many of them lie beyond the edge of the data in any one direction."""
    omission: str | None
    """What the dynamics seem to depend on, though the model may not read it."""


def identify(
    data: Steps,
    centre: Array,
    safety: SafetySettings,
    last: Model | None,
    rng: np.random.Generator,
    chain: Chain | None = None,
) -> Fit:
    """Fit a model around `centre`, a state and an action. The last model, if there is one, is the first guess."""
    chart = _chart(data, centre, safety, chain)
    data = _informative(data, chart, rng)
    windows = Windows(*(_fold(part) for part in (data.readings, data.actions, data.next_readings, data.begins)))
    windows.begins[0] = True
    dynamics, run, precision = _fit(chart, windows, last.dynamics if last else None, chain)
    require_finite(run.misfit, "learned model")
    states, changes, innovations, features = map(_unfold, (run.states, run.changes, run.innovations, run.features))
    following = states + changes + (_unfold(run.gains) @ innovations[..., None])[..., 0]

    lasting, deviations = _inflation(run), np.zeros((*dynamics.weights.shape, LANES))
    draws = rng.standard_normal((len(precision), LANES))
    deviations[dynamics.weights != 0] = scipy.linalg.solve_triangular(precision, draws, lower=True, trans=1)
    dynamics = replace(dynamics, process=dynamics.process * np.outer(lasting, lasting))

    bends, affine = dynamics.weights.copy(), dynamics.features.is_affine
    bends[affine] -= np.linalg.lstsq(features[:, affine], features @ bends, rcond=1e-6)[0]
    noisiness = innovations.std(0) / (changes.std(0) + 1e-6 * chart.scale[: states.shape[1]])
    outliers = int(np.clip(min((noisiness.max() / _RESOLVED) ** 2, len(states) / 100), *_OUTLIERS))
    model = Model(
        dynamics,
        deviations * lasting[:, None],
        bends,
        _hull(chart.inputs(states, data.actions), data.actions.shape[1], outliers, rng),
        _extremes(data.actions, outliers),
        root(np.atleast_2d(np.cov(changes.T))),
        float(noisiness.max()),
    )
    steps = Steps(chart.as_read(states), data.actions, data.rewards, chart.as_read(following))
    return Fit(model, steps, outliers, _find_omission(run, windows, noisiness > _RESOLVED, safety))


def _fit(chart: Chart, windows: Windows, last: Dynamics | None, chain: Chain | None) -> tuple[Dynamics, Pass, Array]:
    """Choose features, and fit the noise and the weights by turns. Return what `fit_weights` does."""
    changes = wrap(windows.next_readings - windows.readings, chart.angles)
    step = np.maximum(changes.std((0, 1)), 1e-6 * chart.scale[: changes.shape[2]])
    inputs = _unfold(chart.inputs(windows.readings, windows.actions))
    dictionary, units, standing = make_dictionary(inputs, windows.actions.shape[2])
    dynamics = last
    if dynamics is None:
        # First take all that jitters for sensor noise. The other way round, the regression's bias would hide it.
        dynamics = Dynamics(
            chart, dictionary.only(standing), np.outer(units[standing], 0 * step), np.diag(step**2), 0 * step, chain
        )
        dynamics = fit_noise(dynamics, run_filter(dynamics, windows), windows, step)
    run = run_filter(dynamics, windows)
    for _ in range(1 if last else _FIRST_ROUNDS):
        # The priors of the bends go by the true steps, of which sensor noise is no part.
        true_step = run.changes.std((0, 1)) + PRECISION * step if run.changes.any() else step
        priors = units[:, None] * np.where(dictionary.is_affine[:, None], step, true_step)
        learned = run._replace(changes=run.features @ dynamics.weights)
        weights = choose(
            dictionary(chart.inputs(run.states, windows.actions)), learned, windows.begins, priors, standing, step
        )
        used = np.count_nonzero(weights, axis=1) > 0
        if not used.any():
            raise CrabsError(
                "the state never moved in the first data, as when it rests on a stop or sticks. "
                "Give a safety.controller that keeps it in gentle motion."
            )
        dynamics = replace(dynamics, chart=chart, features=dictionary.only(used), weights=weights[used])
        run = run_filter(dynamics, windows)
        for _ in range(1 if last else _NEWTON_STEPS):
            dynamics, run, precision = fit_weights(fit_noise(dynamics, run, windows, step), windows, priors[used])
    return dynamics, run, precision


def _find_omission(run: Pass, windows: Windows, is_uncertain: Array, safety: SafetySettings) -> str | None:
    """Name something that the model may not read, but that explains a good part of its errors."""
    errors, labels, linked = run.innovations[_LAGS:], safety.labels, ~windows.begins[_LAGS:]
    suspects = {
        f"{labels[axis]}, which is listed under safety.free": run.states[_LAGS:, :, [axis]] for axis in safety.free_axes
    }
    moves = np.diff(windows.actions, axis=0)
    suspects["earlier actions, as with a delay. Add those to the state"] = np.concatenate(
        [moves[lag : len(moves) - _LAGS + lag + 1] for lag in range(_LAGS)], axis=-1
    )
    for name, values in suspects.items() if linked.sum() >= 4 * _WINDOW else ():
        design, targets = (part[linked] - part[linked].mean(0) for part in (values, errors))
        explained = (design @ np.linalg.lstsq(design, targets)[0]).var(0) / (targets.var(0) + 1e-300) * is_uncertain
        if explained.max() > _EXPLAINED:
            return f"the steps of {labels[explained.argmax()]} depend on {name}"
    return None


def _chart(data: Steps, centre: Array, safety: SafetySettings, chain: Chain | None) -> Chart:
    angles, possible, middles = data.turns(safety.angle_axes)
    offsets = np.concatenate([wrap(data.readings - centre[: len(angles)], angles), data.actions], axis=1)
    offsets[:, len(angles) :] -= centre[len(angles) :]
    scale = np.maximum(abs(offsets).max(0), 1e-6 * (1 + abs(centre)))
    kept = ~np.isin(np.arange(len(angles)), [*safety.free_axes, *(chain.winding_axes if chain else ())])
    circular = kept & angles & (scale[: len(angles)] > _FAR_ROUND)
    return Chart(centre, scale, np.flatnonzero(kept & ~circular), np.flatnonzero(circular), angles, possible, middles)


def _informative(data: Steps, chart: Chart, rng: np.random.Generator) -> Steps:
    """Keep whole windows: the most recent, those that reach furthest or earn most, and others at random."""
    rows = np.arange(len(data.actions) % _WINDOW, len(data.actions)).reshape(-1, _WINDOW)
    if len(rows) <= _MAX_WINDOWS:
        return data.take(rows.ravel())
    inputs = chart.inputs(data.readings, data.actions)
    along = (inputs @ _directions(inputs, data.actions.shape[1], rng))[rows]
    ranks = np.concatenate([-along.max(1), along.min(1)], axis=1).argsort(0).argsort(0).min(1) + rng.random(len(rows))
    ranks = np.minimum(ranks.argsort().argsort(), 2 * np.arange(len(rows))[::-1])
    best = (-np.nan_to_num(data.rewards[rows], nan=-np.inf).max(1)).argsort().argsort()
    ranks = np.minimum(ranks, 2 * np.minimum(best, rng.permutation(len(rows))))
    return data.take(rows[np.sort(ranks.argsort(kind="stable")[:_MAX_WINDOWS])].ravel())


def _fold(rows: Array) -> Array:
    return np.ascontiguousarray(rows.reshape(-1, _WINDOW, *rows.shape[1:]).swapaxes(0, 1))


def _unfold(windows: Array) -> Array:
    return windows.swapaxes(0, 1).reshape(-1, *windows.shape[2:])


def _inflation(run: Pass) -> Array:
    """For each number, by how much its errors are worse than white Gaussian noise of the same size.

    Errors of the model last for many steps, and so add up faster. They also crowd into a few states, where they are
    far larger than on average.
    """
    errors = run.innovations * np.sqrt(np.diagonal(run.inverses, 0, 2, 3))
    variances = (errors**2).mean((0, 1)) + 1e-300
    correlation = ((errors[1:] * errors[:-1]).mean((0, 1)) / variances).clip(0, _MAX_CORRELATION)
    tails = np.quantile(abs(errors), 1 - _TAIL, axis=(0, 1)) / variances**0.5 / -ndtri(_TAIL / 2)
    factors: Array = np.sqrt((1 + correlation) / (1 - correlation)) * tails.clip(min=1)
    return factors


def _directions(inputs: Array, actions: int, rng: np.random.Generator) -> Array:
    """As columns: the state's principal axes and random directions among them, and then each single input."""
    size = inputs.shape[1] - actions
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(inputs[:, :size].T))) if size else (np.ones(0), np.eye(0))
    mixed = vectors / np.sqrt(values.clip(min=1e-6)) @ rng.standard_normal((size, _RANDOM_DIRECTIONS * size))
    return np.hstack([np.pad(np.hstack([vectors, mixed]), ((0, actions), (0, 0))), np.eye(size + actions)])


def _extremes(rows: Array, outliers: int) -> Array:
    return np.sort(rows, axis=0)[[outliers, -1 - outliers]]


def _hull(inputs: Array, actions: int, outliers: int, rng: np.random.Generator) -> Hull:
    middle, directions = inputs.mean(0), _directions(inputs, actions, rng)
    low, high = _extremes((inputs - middle) @ directions, outliers)
    least = (high - low) / 4 + 1e-3 * np.linalg.norm(directions, axis=0)
    return Hull(middle, directions, 1 / np.stack([np.minimum(low, -least), np.maximum(high, least)]))
