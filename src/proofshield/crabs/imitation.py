"""A network that acts as the user's controller does, for the baselines to start from. It takes no real step."""

from collections.abc import Callable

import numpy as np
import torch

from proofshield.crabs.policy import Policy
from proofshield.crabs.safe_set import Array, SafeSet

_DISTANCES = np.geomspace(1e-3, 1e3, 61)
_STATES, _BATCH, _UPDATES, _LEARNING_RATE = 4096, 256, 800, 5e-3


def imitate(policy: Policy, controller: Callable[[Array], Array], safe_set: SafeSet, visited: Array) -> None:
    """Place the policy's frame and fit its weights. `visited` are the states of an episode of the controller."""
    start = torch.tensor(safe_set.safety.start)
    scales = torch.from_numpy(_scales(controller, safe_set, visited)).float()
    policy.frame.place(start, scales.diag())
    # Denser near the start, where small errors of the policy decide whether it stays.
    states = start + scales * torch.rand(_STATES, 1) * (2 * torch.rand(_STATES, len(start)) - 1)
    states = torch.cat([states, torch.from_numpy(visited)])
    actions = torch.from_numpy(controller(states.numpy())).float()
    optimiser = torch.optim.Adam(policy.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _UPDATES)
    for rows in torch.randint(len(states), (_UPDATES, _BATCH)):
        optimiser.zero_grad()
        (policy(states[rows]) - actions[rows]).square().mean().backward()
        optimiser.step()
        schedule.step()


def _scales(controller: Callable[[Array], Array], safe_set: SafeSet, visited: Array) -> Array:
    """For each number of the state, how far from the start it is unsafe or saturates the controller.

    One that does neither, such as an odometer, gets the range that it went through.
    """
    start = np.array(safe_set.safety.start)
    scales: Array = np.maximum(np.ptp(visited, axis=0), 1.0).astype(np.float64)
    unsaturated = np.abs(controller(start[None])) < 1
    for axis, direction in enumerate(np.eye(len(start))):
        for distance in _DISTANCES:
            states = start + distance * np.stack([direction, -direction])
            if safe_set.rooms(states).min() < 0 or (unsaturated & (np.abs(controller(states)) == 1)).any():
                scales[axis] = distance
                break
    return scales
