"""What a rehearsal starts from: the task's controller, or what pretraining has found."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from proofshield.crabs.controller import load_controller
from proofshield.crabs.pretraining import load_initial_policy
from proofshield.crabs.rehearsal.chain import Chain
from proofshield.crabs.rehearsal.chain_fitting import find_chain
from proofshield.crabs.rehearsal.first_data import Controller, Shake
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array
from proofshield.crabs.simulator import Simulator


class Origin(NamedTuple):
    controller: Controller
    """Gathers the first data."""
    shake: Shake | None
    """What it is known to bear. Pretraining checks its policy with noise that is drawn anew for each decision."""
    earlier: list[Steps]
    """The steps of pretraining that join that data."""
    chain: Chain | None


def load_origin(simulator: Simulator, initial_policy: Path | None, reused: int, rng: np.random.Generator) -> Origin:
    """Pretraining's steps are too wide and thin for features to fit. They all join if a chain explains them."""
    if initial_policy is None:
        return Origin(load_controller(simulator.safe_set.safety, simulator.env.action_space), None, [], None)
    policy, noise, transitions = load_initial_policy(initial_policy, *simulator.sizes)
    every, last = (Steps(*(part.double().numpy() for part in each)) for each in (transitions, transitions.last(reused)))
    chain = find_chain(every, simulator.safe_set, rng)

    def controller(states: Array) -> Array:
        actions: Array = policy(torch.from_numpy(states).float()).detach().double().numpy()
        return actions

    return Origin(controller, Shake(noise, duration=1), [every if chain else last], chain)
