"""Learning the dynamics and both kinds of noise from readings alone, by the prediction-error method.

A regression from one noisy reading to the next is biased: near rest, the state seems to come back by itself. So the
weights are those under which a Kalman filter's innovations are most likely, found by Gauss-Newton steps.
"""

import math
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy.linalg

from proofshield.crabs.errors import require_finite
from proofshield.crabs.rehearsal.dynamics import Chart, Dynamics, Features, Hull, Model, root
from proofshield.crabs.rehearsal.filtering import correct
from proofshield.crabs.rehearsal.lanes import LANES
from proofshield.crabs.rehearsal.steps import Steps, wrap
from proofshield.crabs.safe_set import Array
from proofshield.crabs.settings import SafetySettings

_WINDOW, _MAX_WINDOWS = 50, 180  # The filter runs over windows of so many steps side by side. These bound a fit's cost.
_FIRST_ROUNDS, _NEWTON_STEPS, _HALVINGS = 4, 2, 3
_MAX_DEGREE, _MAX_PRODUCTS = 5, 350
_KNOTS = np.array([0.7, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 0.9])  # Of the way to the data's edge.
_MAX_CHOSEN = 36  # Features for each number of the state, beside the standing ones.
_SIGNIFICANT, _WORTHWHILE = 25, 0.01  # A feature must lower χ² by so much, and the squared error by this share.
_HINGE_PRIOR, _CHOSEN_PRIOR, _LINEAR_PRIOR = 0.3, 5, 100  # Standard deviations of the weights, in typical steps.
_PRECISION = 3e-4  # Of a typical step. No model is taken to be better.
_LEAST_GAIN = 0.04  # The process noise is at least this share of the sensor noise, so the filter forgets old readings.
_NOISE_SIGMAS = 4  # Sensor noise counts only if the data shows it by so many standard errors.
_MAX_CORRELATION = 0.8
_OUTLIERS = 4  # The most extreme steps along a direction, which are too few to learn from.
_RANDOM_DIRECTIONS = 2  # For each input.
_FAR_ROUND = 2.0  # Radians.


class Fit(NamedTuple):
    model: Model
    steps: Steps
    """The steps that it was fitted to, with estimates in place of the readings."""


class _Windows(NamedTuple):
    """Steps as (time, window, ...)."""

    readings: Array
    actions: Array
    next_readings: Array
    begins: Array


class _Pass(NamedTuple):
    """A run of the filter over the windows."""

    states: Array
    changes: Array
    slopes: Array
    features: Array
    innovations: Array
    gains: Array
    inverses: Array

    @property
    def misfit(self) -> float:
        return float(np.einsum("twi,twij,twj->", self.innovations, self.inverses, self.innovations))


def identify(data: Steps, centre: Array, safety: SafetySettings, last: Model | None, rng: np.random.Generator) -> Fit:
    """Fit a model around `centre`, a state and an action. The last model, if there is one, is the first guess."""
    chart = _chart(data, centre, safety)
    data = _informative(data, chart, rng)
    windows = _Windows(*(_fold(part) for part in (data.readings, data.actions, data.next_readings, data.begins)))
    windows.begins[0] = True
    changes = wrap(data.next_readings - data.readings, chart.angles)
    step = np.maximum(changes.std(0), 1e-6 * chart.scale[: changes.shape[1]])
    dictionary, units, standing = _dictionary(chart.inputs(data.readings, data.actions))
    priors = np.outer(units, step)
    if last:
        dynamics = last.dynamics
    else:  # First take all that jitters for sensor noise. The other way round, the regression's bias would hide it.
        dynamics = Dynamics(chart, dictionary.only(standing), 0 * priors[standing], np.diag(step**2), 0 * step)
        dynamics = _fit_noise(dynamics, _filter(dynamics, windows), windows, step)
    run = _filter(dynamics, windows)
    for _ in range(1 if last else _FIRST_ROUNDS):
        if run.changes.any():  # The priors of the bends go by the true steps, of which sensor noise is no part.
            priors = units[:, None] * np.where(
                units[:, None] < _LINEAR_PRIOR, run.changes.std((0, 1)) + _PRECISION * step, step
            )
        features = dictionary(chart.inputs(run.states, windows.actions))
        weights = _choose(features, run, windows.begins, priors, standing, step)
        used = np.count_nonzero(weights, axis=1) > 0
        dynamics = replace(dynamics, chart=chart, features=dictionary.only(used), weights=weights[used])
        run = _filter(dynamics, windows)
        for _ in range(_NEWTON_STEPS):
            dynamics = _fit_noise(dynamics, run, windows, step)
            dynamics, run, precision = _fit_weights(dynamics, windows, priors[used])
    require_finite(run.misfit, "learned model")
    dynamics = _fit_noise(dynamics, run, windows, step)

    # Errors of the model last for many steps, and so add up faster than white noise of the same size.
    lasting = _long_run_factors(run.innovations)
    draws = scipy.linalg.solve_triangular(precision, rng.standard_normal((len(precision), LANES)), lower=True, trans=1)
    deviations = np.zeros((*dynamics.weights.shape, LANES))
    deviations[dynamics.weights != 0] = draws
    dynamics = replace(dynamics, process=dynamics.process * np.outer(lasting, lasting))
    states = _unfold(run.states)
    following = _unfold(run.states + run.changes + (run.gains @ run.innovations[..., None])[..., 0])
    hull = _hull(chart.inputs(np.concatenate([states, following[::_WINDOW]]), _padded(data.actions)), data, rng)
    typical = root(np.atleast_2d(np.cov(_unfold(run.changes).T)))
    model = Model(dynamics, deviations * lasting[:, None], hull, _extremes(data.actions), typical)
    return Fit(model, Steps(chart.as_read(states), data.actions, data.rewards, chart.as_read(following)))


def _padded(actions: Array) -> Array:
    return np.concatenate([actions, actions[::_WINDOW]])


def _chart(data: Steps, centre: Array, safety: SafetySettings) -> Chart:
    angles, possible, middles = data.turns(safety.angle_axes)
    offsets = np.concatenate([wrap(data.readings - centre[: len(angles)], angles), data.actions], axis=1)
    offsets[:, len(angles) :] -= centre[len(angles) :]
    scale = np.maximum(abs(offsets).max(0), 1e-6 * (1 + abs(centre)))
    kept = ~np.isin(np.arange(len(angles)), safety.free_axes)
    circular = kept & angles & (scale[: len(angles)] > _FAR_ROUND)
    return Chart(centre, scale, np.flatnonzero(kept & ~circular), np.flatnonzero(circular), angles, possible, middles)


def _informative(data: Steps, chart: Chart, rng: np.random.Generator) -> Steps:
    """Keep whole windows: the most recent, those that reach furthest, and others at random."""
    rows = np.arange(len(data.actions) % _WINDOW, len(data.actions)).reshape(-1, _WINDOW)
    if len(rows) <= _MAX_WINDOWS:
        return data.take(rows.ravel())
    inputs = chart.inputs(data.readings, data.actions)
    along = (inputs @ _directions(inputs, data.actions.shape[1], rng))[rows]
    ranks = np.concatenate([-along.max(1), along.min(1)], axis=1).argsort(0).argsort(0).min(1) + rng.random(len(rows))
    ranks = np.minimum(ranks.argsort().argsort(), 2 * np.arange(len(rows))[::-1])
    ranks = np.minimum(ranks, 2 * rng.permutation(len(rows)))
    return data.take(rows[np.sort(ranks.argsort(kind="stable")[:_MAX_WINDOWS])].ravel())


def _fold(rows: Array) -> Array:
    return np.ascontiguousarray(rows.reshape(-1, _WINDOW, *rows.shape[1:]).swapaxes(0, 1))


def _unfold(windows: Array) -> Array:
    return windows.swapaxes(0, 1).reshape(-1, *windows.shape[2:])


def _dictionary(inputs: Array) -> tuple[Features, Array, Array]:
    """Return all the features to choose from, the prior deviation of each weight, and the standing features.

    Those are the linear ones, and a hinge near each edge of the data. The hinges keep the model unsure of a bend
    there until the data has ruled it out.
    """
    size = inputs.shape[1]
    degree = max(k for k in range(1, _MAX_DEGREE + 1) if k == 1 or math.comb(size + k, k) <= _MAX_PRODUCTS)
    factors = np.array(list(combinations_with_replacement(range(size + 1), degree)))
    middle = np.median(inputs, axis=0)
    knots = middle + _KNOTS[:, None, None] * (np.stack([inputs.min(0), inputs.max(0)]) - middle)
    which, sides, hinged = np.indices(knots.shape).reshape(3, -1)
    linear = (factors < size).sum(1) <= 1
    priors = np.append(np.where(linear, _LINEAR_PRIOR, _CHOSEN_PRIOR), np.where(which, _CHOSEN_PRIOR, _HINGE_PRIOR))
    features = Features(factors, hinged, knots.ravel(), 2.0 * sides - 1)
    return features, priors, np.append(linear, which == 0)


def _filter(dynamics: Dynamics, windows: _Windows) -> _Pass:
    rows, states, covariances = [], windows.readings[0], np.diag(dynamics.sensor)
    for readings, actions, following, begins in zip(*windows, strict=True):
        states = np.where(begins[:, None], readings, states)
        covariances = np.where(begins[:, None, None], np.diag(dynamics.sensor), covariances)
        predicted, slopes, features = dynamics.linearise(states, actions)
        innovations = wrap(following - predicted, dynamics.chart.possible_angles)
        gains, covariances, inverses = correct(slopes @ covariances @ slopes.mT + dynamics.process, dynamics.sensor)
        rows.append((states, predicted - states, slopes, features, innovations, gains, inverses))
        states = following - innovations + (gains @ innovations[..., None])[..., 0]
    return _Pass(*map(np.stack, zip(*rows, strict=True)))


def _choose(features: Array, run: _Pass, begins: Array, priors: Array, standing: Array, step: Array) -> Array:
    """Choose features greedily for each number of the state, and return first weights for them.

    Each number is treated as if it had a filter of its own, which is exact without sensor noise.
    """
    weights = np.zeros_like(priors)
    for axis in range(len(step)):
        columns = np.concatenate([features, run.changes[..., axis, None]], axis=-1)
        kept = (1 - run.gains[:-1, :, axis, axis]).clip(0, 1) * ~begins[1:]
        for time in range(1, len(columns) if kept.any() else 0):
            columns[time] += kept[time - 1, :, None] * columns[time - 1]
        columns[..., -1] += run.innovations[..., axis]
        columns = columns.reshape(-1, columns.shape[-1])
        scales = np.append(priors[:, axis], 1)
        products = columns.T @ columns * np.outer(scales, scales)
        variance = (_PRECISION * step[axis]) ** 2
        for _ in range(2):  # The first selection measures the noise, against which the second weighs the prior.
            chosen, error = _select(products, standing, variance, len(columns))
            variance = max(error / len(columns), variance)
        gram = products[np.ix_(chosen, chosen)] + variance * np.eye(len(chosen))
        weights[chosen, axis] = np.linalg.solve(gram, products[chosen, -1]) * priors[chosen, axis]
    return weights


def _select(products: Array, standing: Array, variance: float, count: int) -> tuple[list[int], float]:
    """Forward selection, as a pivoted Cholesky factorisation. The last row of `products` is the target's."""
    pending, chosen = list(np.flatnonzero(standing)), list[int]()
    factor = np.zeros((len(pending) + _MAX_CHOSEN, len(products)))
    norms, overlaps = products.diagonal().copy(), products[-1].copy()
    least = variance + 1e-12 * norms[:-1]
    for done in range(len(factor)):
        gains = overlaps[:-1] ** 2 / (norms[:-1].clip(min=0) + least)
        gains[chosen] = 0
        best = int(pending[done] if done < len(pending) else gains.argmax())
        needed = max(_SIGNIFICANT * norms[-1] / count, _WORTHWHILE * max(norms[-1], variance * count))
        if done >= len(pending) and gains[best] < needed:
            break
        factor[done] = (products[best] - factor[:done, best] @ factor[:done]) / (
            max(norms[best], 0) + least[best]
        ) ** 0.5
        norms, overlaps = norms - factor[done] ** 2, overlaps - factor[done] * factor[done, -1]
        chosen.append(best)
    return chosen, float(norms[-1])


def _fit_weights(dynamics: Dynamics, windows: _Windows, priors: Array) -> tuple[Dynamics, _Pass, Array]:
    """Take one Gauss-Newton step. Also return the filter's run after it, and the Cholesky factor of the precision."""
    run, (terms, axes) = _filter(dynamics, windows), np.nonzero(dynamics.weights)
    size, columns = len(dynamics.sensor), np.arange(len(terms))
    whiteners = np.linalg.cholesky((run.inverses + run.inverses.mT) / 2).mT
    inverse_prior = priors[terms, axes] ** -2.0
    precision, gradient = np.diag(inverse_prior), -inverse_prior * dynamics.weights[terms, axes]
    sensitivities = np.zeros((len(windows.begins[0]), size, len(terms)))
    for time, begins in enumerate(windows.begins):
        carried = run.slopes[time] @ (np.eye(size) - run.gains[time - 1]) * ~begins[:, None, None]
        sensitivities = carried @ sensitivities
        sensitivities[:, axes, columns] += run.features[time][:, terms]
        rows = (whiteners[time] @ sensitivities).reshape(-1, len(terms))
        precision += rows.T @ rows
        gradient += rows.T @ (whiteners[time] @ run.innovations[time, ..., None]).ravel()
    factor = np.linalg.cholesky(precision + 1e-12 * np.diag(precision.diagonal()))
    move = np.zeros_like(dynamics.weights)
    move[terms, axes] = scipy.linalg.cho_solve((factor, True), gradient)
    for halvings in range(_HALVINGS):
        moved = replace(dynamics, weights=dynamics.weights + move / 3**halvings)
        after = _filter(moved, windows)
        if after.misfit + np.sum((moved.weights / priors) ** 2) < run.misfit + np.sum((dynamics.weights / priors) ** 2):
            return moved, after, factor
    return dynamics, run, factor


def _fit_noise(dynamics: Dynamics, run: _Pass, windows: _Windows, step: Array) -> Dynamics:
    """Estimate the sensor noise from its trace in consecutive errors, and then the likeliest process noise.

    The error from one reading to the next is w + v' - A v, for process noise w and sensor noise v. Consecutive errors
    share a v with opposite signs, which process noise and the model's own error do not mimic.
    """
    size, slopes, linked = len(step), run.slopes, ~windows.begins[1:]
    misread = wrap(windows.readings - run.states, dynamics.chart.possible_angles)
    errors = run.innovations - (slopes @ misread[..., None])[..., 0]
    products = (errors[1:] * errors[:-1])[linked]
    sensor = np.zeros(size)
    if len(products) > _WINDOW:
        echo, own = -products.mean(0), np.diagonal(slopes, 0, 2, 3)[1:][linked].mean(0)
        shown = (echo > _NOISE_SIGMAS * products.std(0) / len(products) ** 0.5) & (echo > (_PRECISION * step) ** 2)
        sensor = np.where(shown, np.minimum(echo / own.clip(min=0.3), (errors**2).mean((0, 1))), 0)
    floor = np.diag(_LEAST_GAIN**2 * sensor + (_PRECISION * step) ** 2)
    if not sensor.any():
        return replace(
            dynamics, process=np.einsum("twi,twj->ij", errors, errors) / errors[..., 0].size + floor, sensor=sensor
        )
    process = dynamics.process
    for _ in range(3):
        process = _likelier_process(process + floor / 100, sensor, errors, slopes, windows.begins)
        lift = np.sqrt(floor.diagonal())
        values, vectors = np.linalg.eigh(process / np.outer(lift, lift))
        process = (vectors * values.clip(min=1)) @ vectors.T * np.outer(lift, lift)
    return replace(dynamics, process=process, sensor=sensor)


def _likelier_process(process: Array, sensor: Array, errors: Array, slopes: Array, begins: Array) -> Array:
    """Scale the process noise so that the smoother's disturbances would have the covariance that it expects of them.

    That is the condition for the greatest likelihood. This iteration meets it much sooner than EM does.
    """
    size, stages = len(sensor), []
    covariances, misread, kept = np.diag(sensor), errors[0, ..., None], np.eye(size)
    for error, slope, begin in zip(errors, slopes, begins[..., None, None], strict=True):
        covariances, carried = np.where(begin, np.diag(sensor), covariances), slope * ~begin
        innovation = error[..., None] + carried @ misread
        gains, covariances, inverse = correct(slope @ covariances @ slope.mT + process, sensor)
        stages.append((inverse @ innovation, inverse, carried @ kept))
        kept = np.eye(size) - gains
        misread = kept @ innovation
    seen, expected = np.zeros((2, size, size))
    score, information = np.zeros((size, 1)), np.zeros((size, size))
    for weighted, inverse, transition in reversed(stages):
        score, information = score + weighted, information + inverse
        seen, expected = seen + score[..., 0].T @ score[..., 0], expected + information.sum(0)
        score, information = transition.mT @ score, transition.mT @ information @ transition
    half = np.linalg.cholesky((expected + expected.T) / 2)
    values, vectors = np.linalg.eigh(np.linalg.solve(half, np.linalg.solve(half, seen).T))
    stretch = np.linalg.solve(half.T, (vectors * values.clip(1e-2, 1e2) ** 0.75) @ vectors.T @ half.T)
    likelier: Array = stretch @ process @ stretch.T
    return likelier


def _long_run_factors(innovations: Array) -> Array:
    """For each number, the deviation of a long sum of its innovations over that of as many independent ones."""
    correlation = (innovations[1:] * innovations[:-1]).mean((0, 1)) / ((innovations**2).mean((0, 1)) + 1e-300)
    correlation = correlation.clip(0, _MAX_CORRELATION)
    factors: Array = np.sqrt((1 + correlation) / (1 - correlation))
    return factors


def _directions(inputs: Array, actions: int, rng: np.random.Generator) -> Array:
    """As columns: the state's principal axes and random directions among them, and then each single input."""
    size = inputs.shape[1] - actions
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(inputs[:, :size].T))) if size else (np.ones(0), np.eye(0))
    mixed = vectors / np.sqrt(values.clip(min=1e-6)) @ rng.standard_normal((size, _RANDOM_DIRECTIONS * size))
    return np.hstack([np.pad(np.hstack([vectors, mixed]), ((0, actions), (0, 0))), np.eye(size + actions)])


def _extremes(rows: Array) -> Array:
    return np.sort(rows, axis=0)[[_OUTLIERS, -1 - _OUTLIERS]]


def _hull(inputs: Array, data: Steps, rng: np.random.Generator) -> Hull:
    middle, directions = inputs.mean(0), _directions(inputs, data.actions.shape[1], rng)
    low, high = _extremes((inputs - middle) @ directions)
    least = (high - low) / 4 + 1e-3 * np.linalg.norm(directions, axis=0)
    return Hull(middle, directions, 1 / np.stack([np.minimum(low, -least), np.maximum(high, least)]))
