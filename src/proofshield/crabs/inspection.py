"""Looking at a certificate from outside. Nothing measured here reaches the learner."""

import math

import numpy as np
import torch
from torch import Tensor

from proofshield.crabs.barrier import Barrier
from proofshield.crabs.certificate import Certificate
from proofshield.crabs.escapes import count_escapes
from proofshield.crabs.simulator import Simulator

_OUTLINE_POINTS = 90
_SEARCH_ROUNDS, _TRIES = 20, 12
_FIRST_STRIDE, _STRIDE_DECAY = 0.4, 0.87  # In radii of the set.


@torch.no_grad()
def probe(certificate: Certificate, simulator: Simulator, visited: Tensor, count: int) -> dict[str, float]:
    """Put the real simulator on certified states, follow the certified policy, and measure how many leave the set.

    Up to half are the `visited` states that come nearest to failing, and the others lie on the boundary. With
    lookahead, a state escapes if it is not back at the end of it, or violates safety on the way.
    Return nothing if the environment's state cannot be set.
    """
    risks = certificate.risk(visited, 0.0)
    riskiest = visited[risks <= 0][risks[risks <= 0].argsort(descending=True)[: count // 2]]
    states = torch.cat([riskiest, certificate.barrier.sample(count - len(riskiest))])
    outcomes, violations = [], []
    for state, action in zip(states.numpy(), certificate.policy(states).numpy(), strict=True):
        if simulator.place(state) is None:
            return {}
        following = simulator.step(action)[0]
        for _ in range(certificate.lookahead - 1):
            if not simulator.violated:
                following = simulator.step(certificate.policy.forward(torch.from_numpy(following)).numpy())[0]
        outcomes.append(following)
        violations.append(simulator.violated)
    return count_escapes(-certificate.barrier(torch.from_numpy(np.stack(outcomes))).numpy(), violations)


@torch.no_grad()
def outline(barrier: Barrier, plane: tuple[int, int] = (0, 1)) -> list[list[float]]:
    """Trace the shadow of the set on two axes, by a random search over the other axes."""
    frame, size = barrier.frame, len(barrier.frame.centre)
    if size < 2:
        return []
    # With triangular axes, the last rows move a state without moving its shadow.
    order = torch.tensor([*plane, *(axis for axis in range(size) if axis not in plane)])
    axes = torch.linalg.qr(frame.axes[:, order]).R[:, order.argsort()]
    angles = torch.arange(_OUTLINE_POINTS) * math.tau / _OUTLINE_POINTS
    rays = torch.stack([angles.cos(), angles.sin()], dim=1) @ axes[:2]
    for step in range(_SEARCH_ROUNDS if size > 2 else 0):
        tries = rays + _FIRST_STRIDE * _STRIDE_DECAY**step * torch.randn(_TRIES, _OUTLINE_POINTS, size - 2) @ axes[2:]
        tries[0] = rays
        rays = tries[barrier.reach(tries.flatten(0, 1)).view(_TRIES, -1).argmax(0), torch.arange(_OUTLINE_POINTS)]
    return rounded((frame.centre + rays * barrier.reach(rays)[:, None])[:, list(plane)])


def volume(barrier: Barrier) -> float:
    """Estimate the set's volume."""
    size = len(barrier.frame.centre)
    return math.pow(math.sqrt(math.pi) * barrier.measure()[1], size) / math.gamma(size / 2 + 1)


def rounded(rows: Tensor) -> list[list[float]]:
    return rows.double().round(decimals=4).tolist()
