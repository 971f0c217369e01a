"""A quick test for noise, which decides whether a barrier suits a task."""

import numpy as np

from proofshield.crabs.safe_set import Array

_CALM_STEPS = 1000
_NOISY = 0.01  # The share of a typical step from which a barrier's margins stall it.
_KNOTS = np.linspace(0.05, 0.95, 10)


def is_noisy(states: Array, actions: Array, next_states: Array) -> bool:
    """Tell whether the steps nearest to rest scatter about a smooth model. So near, any curve is nearly a parabola."""
    offsets = (states - np.median(states, axis=0)) / (states.std(0) + 1e-12)
    calm = (offsets**2).sum(1).argsort()[:_CALM_STEPS]
    inputs, changes = np.column_stack([offsets, actions, np.ones(len(states))])[calm], (next_states - states)[calm]
    first, second = np.triu_indices(inputs.shape[1])
    hinges = (actions[calm] - np.quantile(actions[calm], _KNOTS, axis=0)[:, None]).clip(min=0)
    design = np.hstack([inputs[:, first] * inputs[:, second], *hinges])
    errors = changes - design @ np.linalg.lstsq(design, changes, rcond=1e-9)[0]
    return bool((np.median(abs(errors), axis=0) > _NOISY * changes.std(0) + 1e-6 * abs(states).max(0)).any())
