"""The backup and the actor: a linear controller plus one small hidden layer, as a flat vector of parameters."""

import numpy as np

from proofshield.crabs.safe_set import Array

HIDDEN = 8


def parameter_count(state_size: int, action_size: int) -> int:
    return (state_size + 1) * (action_size + HIDDEN) + HIDDEN * action_size


def layers(parameters: Array, state_size: int) -> tuple[Array, Array]:
    """Views of the first layer, (..., state + 1, actions + hidden), and of the second, (..., hidden, actions)."""
    action_size = (parameters.shape[-1] - (state_size + 1) * HIDDEN) // (state_size + 1 + HIDDEN)
    lead, cut = parameters.shape[:-1], -HIDDEN * action_size
    first, second = parameters[..., :cut], parameters[..., cut:]
    return first.reshape(*lead, state_size + 1, -1), second.reshape(*lead, HIDDEN, -1)


def respond(parameters: Array, senses: Array) -> Array:
    """The actions for what the policy senses, before they are clipped."""
    first, second = layers(parameters, senses.shape[-1])
    sums = senses @ first[:-1] + first[-1]
    hidden = sums[..., -HIDDEN:]
    actions: Array = sums[..., :-HIDDEN] + hidden / (1 + abs(hidden)) @ second
    return actions


def linear(gain: Array, rest: Array) -> Array:
    """The policy `rest + senses @ gain`."""
    parameters = np.zeros(parameter_count(*gain.shape))
    layers(parameters, len(gain))[0][:, :-HIDDEN] = np.vstack([gain, rest])
    return parameters
