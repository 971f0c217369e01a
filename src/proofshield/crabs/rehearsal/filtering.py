"""The extended Kalman filter. Without sensor noise its gain is 1, and its estimate is the reading itself."""

from typing import NamedTuple

import numpy as np

from proofshield.crabs.rehearsal.dynamics import Model
from proofshield.crabs.rehearsal.steps import wrap
from proofshield.crabs.safe_set import Array

_PERSISTENCE = 8  # The model's error lasts for many steps, so it counts as this many times as much white noise.
_MEMORY = 0.8  # Of the running mean of the innovations. By chance, that then has a third of their standard deviation.
_JUMP_SIGMAS = 8


class Belief(NamedTuple):
    """What is known of the state, with one copy of the system in each row."""

    states: Array
    covariances: Array
    gains: Array
    slopes: Array
    """The derivatives of the latest step by the state."""
    trends: Array
    """The running mean of the innovations."""
    drifts: Array
    """By how much the model has lately missed each step, beyond what chance and its own uncertainty explain."""

    def take(self, rows: Array | slice) -> "Belief":
        return Belief(*(part[rows] for part in self))

    def put(self, rows: Array | slice, other: "Belief") -> None:
        for part, new in zip(self, other, strict=True):
            part[rows] = new


def correct(predicted: Array, sensor: Array) -> tuple[Array, Array, Array]:
    """From the covariance of a prediction to the gain, the covariance of the estimate and the innovation's inverse."""
    inverse = np.linalg.inv(predicted + np.diag(sensor))
    gains = np.eye(len(sensor)) - sensor[:, None] * inverse
    covariances = gains * sensor
    return gains, (covariances + covariances.mT) / 2, inverse


def first_belief(model: Model, readings: Array) -> Belief:
    """All that one reading tells. The gain is that of the next step."""
    dynamics, size = model.dynamics, readings.shape[1]
    states = np.array(readings, dtype=float)
    covariances = np.tile(np.diag(dynamics.sensor), (len(states), 1, 1))
    slopes = dynamics.linearise(states, np.tile(dynamics.chart.centre[size:], (len(states), 1)))[1]
    gains = correct(slopes @ covariances @ slopes.mT + dynamics.process, dynamics.sensor)[0]
    return Belief(states, covariances, gains, slopes, np.zeros_like(states), np.zeros_like(states))


def settled_belief(model: Model, states: Array, steps: int = 30) -> Belief:
    """The belief of a filter that has been running for a while, and whose estimates are these states."""
    dynamics, belief = model.dynamics, first_belief(model, states)
    _, covariances, gains, slopes, *_ = belief
    for _ in range(steps if dynamics.sensor.any() else 0):
        gains, covariances, _ = correct(slopes @ covariances @ slopes.mT + dynamics.process, dynamics.sensor)
    return belief._replace(covariances=covariances, gains=gains)


def update(model: Model, belief: Belief, actions: Array, readings: Array) -> Belief:
    """Take in the readings that followed these actions."""
    dynamics = model.dynamics
    innovations = wrap(
        readings - belief.states - dynamics.change(belief.states, actions), dynamics.chart.possible_angles
    )
    trends = _MEMORY * belief.trends + (1 - _MEMORY) * innovations
    if not dynamics.sensor.any() and (trends**2 <= dynamics.process.diagonal()).all():  # Nothing to filter.
        return belief._replace(states=readings.copy(), trends=trends, drifts=0 * trends)
    _, slopes, features = dynamics.linearise(belief.states, actions)
    predicted = slopes @ belief.covariances @ slopes.mT + dynamics.process
    predicted += _PERSISTENCE * model.error(belief.states, actions, features)

    # Innovations that keep their sign show that the model is wrong here. The filter must then believe the readings.
    chance = np.sqrt(np.diagonal(predicted, 0, 1, 2) + dynamics.sensor)
    lags = (trends - trends.clip(-chance, chance))[..., None]
    gains, covariances, _ = correct(predicted + lags * lags.mT, dynamics.sensor)
    states = readings - innovations + (gains @ innovations[..., None])[..., 0]
    return Belief(states, covariances, gains, slopes, trends, (gains @ lags)[..., 0])


def is_jump(model: Model, before: Belief, after: Belief) -> bool:
    """Tell whether the readings of an update could not follow at all, as when an episode has begun unannounced."""
    dynamics, misses = model.dynamics, (after.trends - _MEMORY * before.trends) / (1 - _MEMORY)
    noise, step = np.sqrt(dynamics.sensor + dynamics.process.diagonal()), np.linalg.norm(model.typical_step, axis=1)
    return bool((abs(misses) > _JUMP_SIGMAS * noise + step).any())
