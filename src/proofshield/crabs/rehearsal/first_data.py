"""The first real steps, which only the controller protects. Its actions are shaken as much as it safely bears."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from proofshield.crabs.errors import CrabsError
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.simulator import Simulator

Controller = Callable[[Array], Array]
"""From states to actions in [-1, 1], one in each row."""

_FIRST_SHAKE, _MAX_SHAKE, _TRIALS = 0.005, 0.64, 10
_TRIAL_STEPS = 150
_FADE_IN = 20  # Decisions. The start may need all that the controller has.
_GENTLE, _ROUGH = 0.12, 0.3  # The share of its reserves that a shake may use, to be doubled and to be kept.
_PAUSE = 0.6  # The shaking pauses while some room is below this share of the least that the controller left.
_STEADY = 0.7  # A number drifts if it moves at least this share as far in the second half of each episode.


class Shake(NamedTuple):
    size: float
    """In halves of the action range."""
    duration: int = 6
    """The mean number of decisions for which one push lasts."""


_STILL = Shake(0.0)


class Violation(Exception):
    """A real step was unsafe, with the controller's actions shaken by so much."""

    def __init__(self, shake: float, reading: Array, total: float) -> None:
        super().__init__(shake, reading, total)
        self.shake, self.reading, self.total = shake, reading, total


def play(
    simulator: Simulator,
    controller: Controller,
    seed: int,
    limit: int,
    shake: Shake = _STILL,
    floor: Array | float = 0.0,
) -> Steps:
    """Play one episode, for at most `limit` decisions. `floor` is the least room that the controller itself leaves."""
    rng, rows = np.random.default_rng(seed), []
    reading, push = simulator.reset(seed=seed)[0].astype(float), np.zeros(simulator.sizes[1])
    for time in range(limit):
        is_new = rng.random(len(push)) < 1 / shake.duration
        push = np.where(is_new, rng.uniform(-shake.size, shake.size, len(push)), push)
        is_clear = shake.size and (simulator.safe_set.rooms(reading) >= _PAUSE * floor).all()
        action = (controller(reading[None])[0] + push * is_clear * min(1, time / _FADE_IN)).clip(-1, 1)
        following, reward, terminated, truncated, info = simulator.step(action)
        rows.append((reading, action, reward, reading := following.astype(float)))
        if info["crash"]:
            raise Violation(shake.size, reading, sum(row[2] for row in rows))
        if terminated or truncated:
            break
    return Steps(*map(np.array, zip(*rows, strict=True)))


def find_shake(simulator: Simulator, controller: Controller, seed: int, calm: Steps) -> tuple[Shake, list[Steps]]:
    """Double a tiny shake for as long as the controller bears it easily. Return it, and the episodes that this took.

    Each has the seed of the `calm` episode, so that they differ by the shake alone if the environment obeys seeds.
    """
    floor, shake, episodes = least_rooms(simulator, calm), _FIRST_SHAKE, list[Steps]()
    reserve = (1 - abs(np.median(calm.actions, axis=0))).clip(min=0.1)
    effort = _effort(calm.actions[:_TRIAL_STEPS])
    for _ in range(_TRIALS):
        episodes.append(steps := play(simulator, controller, seed, _TRIAL_STEPS, Shake(shake), floor))
        strain = np.sqrt((_effort(controller(steps.readings)) - effort).clip(min=0)) / reserve
        used = max((1 - least_rooms(simulator, steps) / floor).max(), strain.max())
        if used > _ROUGH:
            return Shake(shake / 2), episodes
        if used > _GENTLE or shake >= _MAX_SHAKE:
            break
        shake *= 2
    return Shake(shake), episodes


def least_rooms(simulator: Simulator, steps: Steps) -> Array:
    rooms: Array = simulator.safe_set.rooms(steps.next_readings).min(0).clip(1e-30, 1e30)
    return rooms


def find_centre(episodes: Sequence[Steps], safety: SafetySettings) -> tuple[Array, Steps]:
    """Return the mean state and action in the later half of each episode, and those steps."""
    late = Steps.join([steps.take(slice(len(steps.actions) // 2, None)) for steps in episodes])
    angles, state = Steps.join(list(episodes)).turns(safety.angle_axes)[0], late.readings.mean(0)
    state[angles] = np.angle(np.exp(1j * late.readings[:, angles]).mean(0))
    state[safety.free_axes] = np.array(safety.start)[safety.free_axes]
    return np.append(state, late.actions.mean(0)), late


def _effort(actions: Array) -> Array:
    effort: Array = actions.var(0)
    return effort


def refuse_drift(calm: Steps, shaken: Sequence[Steps], safety: SafetySettings) -> None:
    """A number drifts if it moves steadily in the calm episode, and the same way in nearly all others."""
    angles = Steps.join([calm, *shaken]).turns(safety.angle_axes)[0]
    changes = calm.next_readings - calm.readings
    early, late = (half.sum(0) for half in np.array_split(changes, 2))
    wobble = (changes - changes.mean(0)).cumsum(0).std(0)
    agreeing = np.mean([(steps.next_readings[-1] - steps.readings[0]) * late > 0 for steps in shaken], axis=0)
    drifts = ~angles & (early * late > _STEADY * early**2) & (abs(late) > 4 * wobble) & (agreeing >= 0.9)
    drifts[safety.free_axes] = False
    if drifts.any():
        name = safety.labels[drifts.argmax()]
        raise CrabsError(
            f"under the controller, {name} keeps drifting one way, so the system has no home to return to. "
            "If the dynamics do not depend on it, as with an odometer, list it under safety.free. "
            "If it is an angle, list it under safety.angles."
        )
