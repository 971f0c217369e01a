"""Estimating the weights and both kinds of noise from readings alone, by the prediction-error method.

A regression from one noisy reading to the next is biased: near rest, the state seems to come back by itself. So the
weights are those under which a Kalman filter's innovations are most likely, found by Gauss-Newton steps.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from proofshield.crabs.rehearsal.dynamics import Dynamics
from proofshield.crabs.rehearsal.filtering import correct
from proofshield.crabs.rehearsal.steps import wrap
from proofshield.crabs.safe_set import Array

PRECISION = 3e-4  # Of a typical step. No model is taken to be better.
_LEAST_GAIN = 0.04  # The process noise is at least this share of the sensor noise, so the filter forgets old readings.
_NOISE_SIGMAS = 4  # Sensor noise counts only if the data shows it by so many standard errors.
_NOISE_ROUNDS = 3
_LEAST_PAIRS = 50  # Of consecutive steps, to tell sensor noise by.
_HALVINGS = 3


class Windows(NamedTuple):
    """Steps as (time, window, ...)."""

    readings: Array
    actions: Array
    next_readings: Array
    begins: Array


class Pass(NamedTuple):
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


def run_filter(dynamics: Dynamics, windows: Windows) -> Pass:
    rows, states, covariances = [], windows.readings[0], np.diag(dynamics.sensor)
    for readings, actions, following, begins in zip(*windows, strict=True):
        states = np.where(begins[:, None], readings, states)
        covariances = np.where(begins[:, None, None], np.diag(dynamics.sensor), covariances)
        predicted, slopes, features = dynamics.linearise(states, actions)
        innovations = wrap(following - predicted, dynamics.chart.possible_angles)
        gains, covariances, inverses = correct(slopes @ covariances @ slopes.mT + dynamics.process, dynamics.sensor)
        rows.append((states, predicted - states, slopes, features, innovations, gains, inverses))
        states = following - innovations + (gains @ innovations[..., None])[..., 0]
    return Pass(*map(np.stack, zip(*rows, strict=True)))


def fit_weights(dynamics: Dynamics, windows: Windows, priors: Array) -> tuple[Dynamics, Pass, Array]:
    """Take one Gauss-Newton step. Also return the filter's run after it, and the Cholesky factor of the precision."""
    run, (terms, axes) = run_filter(dynamics, windows), np.nonzero(dynamics.weights)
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
        after = run_filter(moved, windows)
        if after.misfit + np.sum((moved.weights / priors) ** 2) < run.misfit + np.sum((dynamics.weights / priors) ** 2):
            return moved, after, factor
    return dynamics, run, factor


def fit_noise(dynamics: Dynamics, run: Pass, windows: Windows, step: Array) -> Dynamics:
    """Estimate the sensor noise from its trace in consecutive errors, and then the likeliest process noise.

    The error from one reading to the next is w + v' - A v, for process noise w and sensor noise v. Consecutive errors
    share a v with opposite signs, which process noise and the model's own error do not mimic.
    """
    size, slopes, linked = len(step), run.slopes, ~windows.begins[1:]
    misread = wrap(windows.readings - run.states, dynamics.chart.possible_angles)
    errors = run.innovations - (slopes @ misread[..., None])[..., 0]
    products = (errors[1:] * errors[:-1])[linked]
    sensor = np.zeros(size)
    if len(products) > _LEAST_PAIRS:
        echo, own = -products.mean(0), np.diagonal(slopes, 0, 2, 3)[1:][linked].mean(0)
        shown = (echo > _NOISE_SIGMAS * products.std(0) / len(products) ** 0.5) & (echo > (PRECISION * step) ** 2)
        sensor = np.where(shown, np.minimum(echo / own.clip(min=0.3), (errors**2).mean((0, 1))), 0)
    floor = np.diag(_LEAST_GAIN**2 * sensor + (PRECISION * step) ** 2)
    if not sensor.any():
        return replace(
            dynamics, process=np.einsum("twi,twj->ij", errors, errors) / errors[..., 0].size + floor, sensor=sensor
        )
    process = dynamics.process
    for _ in range(_NOISE_ROUNDS):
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
