"""Looking at a certificate from outside. Nothing measured here reaches the learner."""

import math

import torch
from torch import Tensor

from proofshield.crabs.contact.certificate import ReturnCertificate
from proofshield.crabs.contact.returns import LOOKAHEAD
from proofshield.crabs.escapes import count_escapes
from proofshield.crabs.networks import pick
from proofshield.crabs.simulator import Simulator

_PROBE_DECISIONS = 40_000
_SHOWN = 300


@torch.no_grad()
def probe(certificate: ReturnCertificate, simulator: Simulator, visited: Tensor, count: int) -> dict[str, float]:
    """Put the real simulator on certified states, and let the backup alone bring it home.

    Half are the `visited` states that come nearest to failing, and the others lie on the edge of home. One escapes if
    it violates safety, or is not home within the lookahead. Return nothing if the environment's state cannot be set.
    """
    home, count = certificate.home, min(count, _PROBE_DECISIONS // LOOKAHEAD)
    visited = visited[certificate.covers(visited)]
    riskiest = visited[certificate.risks(visited).argsort(descending=True, stable=True)[: count // 2]]
    depths, violations = [], []
    for state in torch.cat([riskiest, home.centre + home.random_rays(count - len(riskiest))]):
        if simulator.place(state.numpy()) is None:
            return {}
        nearest = math.inf
        for _ in range(LOOKAHEAD):
            state = torch.from_numpy(simulator.step(certificate.policy.forward(state).numpy())[0])
            nearest = min(nearest, float(home.whiten(state).norm()))
            if nearest < 1 or simulator.violated:
                break
        depths.append(nearest - 1)
        violations.append(simulator.violated)
    return count_escapes(depths, violations)


def survey(certificate: ReturnCertificate, visited: Tensor) -> tuple[float, Tensor]:
    """Return the volume of the box around the visited states that are certified, and some of them."""
    certified = visited[certificate.covers(visited)]
    extent = torch.cat([certified, certificate.home.centre[None]]).double().aminmax(dim=0)
    return float((extent.max - extent.min).prod()), pick(certified, _SHOWN)
