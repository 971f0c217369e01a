"""All that can be told of a task before its first step, so that no crash is spent on a slip."""

from itertools import combinations

import numpy as np

from proofshield.crabs.controller import load_controller
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.logs import load_logs
from proofshield.crabs.safe_set import Array, SafeSet
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.simulator import Simulator, breach
from proofshield.job import Job
from proofshield.training.crashes import Counts

_RESETS = 16
_NUDGE = 0.01  # Gives the constraint several different states near the start.
_TOLERANCE = 1e-5  # For numbers that may have passed through float32.


def check_task(job: Job, safety: SafetySettings) -> None:
    """Reset the environment a few times, and try the user's functions and logs. No step is taken."""
    start = np.array(safety.start)
    with Simulator(job, safety, Counts()) as simulator:
        safe_set, action_space = simulator.safe_set, simulator.env.action_space
        _check_constraint(safe_set, start)
        readings = np.array([simulator.env.reset(seed=seed)[0] for seed in range(_RESETS)], dtype=np.float64)
        _refuse_circles(readings, safety.labels)
        for reading in readings:
            simulator.require_safe_start(reading)
    if safety.controller:
        load_controller(safety, action_space)(np.vstack([start, readings]))
    if safety.data:
        load_logs(job, safety, action_space)
    gaps = np.abs(readings.mean(0) - start) - np.ptp(readings, axis=0) - _NUDGE * (1 + np.abs(start))
    for axis in np.flatnonzero(gaps > 0):
        job.note(
            f"safety.start has {safety.labels[axis]} = {start[axis]:g}, "
            f"but episodes begin near {readings[:, axis].mean():.3g}."
        )


def _check_constraint(safe_set: SafeSet, start: Array) -> None:
    if not safe_set.holds(start):
        raise CrabsError(
            f"safety.start is unsafe: {breach(safe_set, start)}. A constraint is positive where it is safe"
        )
    states = start + _NUDGE * np.random.default_rng(0).standard_normal((len(start) + 3, len(start)))
    together, alone = safe_set.values(states), [safe_set.values(state) for state in states]
    if together.shape != np.shape(alone) or not np.allclose(together, alone, rtol=_TOLERANCE, atol=_TOLERANCE**2):
        raise CrabsError(
            f"{safe_set.safety.constraint} gives a state other values among several states than alone. "
            "Does a sum, a minimum or a norm in it lack axis=-1?"
        )


def _refuse_circles(readings: Array, labels: list[str]) -> None:
    """A cosine and a sine stay on a circle, which has no inside that a certificate could hold."""
    for first, second in combinations(np.flatnonzero(np.ptp(readings, axis=0)), 2):
        if np.allclose(np.hypot(readings[:, first], readings[:, second]), 1, rtol=0, atol=_TOLERANCE / 10):
            raise CrabsError(
                f"{labels[first]} and {labels[second]} are the cosine and the sine of an angle. "
                "Set the task's `state` to a function that gives the angle in their place, with numpy.arctan2"
            )
