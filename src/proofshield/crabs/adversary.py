"""The search for violators: MALA chains during training, and an independent audit before acceptance."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from proofshield.crabs.certificate import Certificate
from proofshield.crabs.mala import run_chains, value_and_gradient

_TEMPERATURE = 0.003  # Near the least margin, so that the chains tell a violator from a state that just passes.
_FIRST_STEP_SIZE, _STEP_SIZE_RANGE = 5e-4, (1e-6, 0.05)
_STEP_ADAPTATION = 0.3  # Fast, since the certificate changes between any two moves.
# Violators lie mostly on the boundary. These shares of the samples look inside as well.
_CHAIN_INTERIOR, _SCOUT_INTERIOR, _AUDIT_INTERIOR = 0.2, 0.15, 0.3
_SCOUTS_RECRUITED = 1 / 16  # Of the chains.
_TETHER = 0.3  # Beyond the boundary the risk is flat along each ray, so this draws the chains back.
_JUST_OUTSIDE = 1.005  # A chain that is put there stands for the boundary, wherever that moves.
_CLIMBERS, _CLIMBING_STEPS = 300, 25
_FIRST_CLIMB, _CLIMB_DECAY = 0.06, 0.86  # In radii of the set: under half a radius in all, ending on a fine scale.
_KEPT_UNCLIMBED = 20  # The worst samples stay suspects as they are.
_CHUNK = 1_000  # States in one forecast, which bounds its memory.
# An audit of samples that miss the set would pass anything. Boundary samples may miss it by rounding.
_MIN_INSIDE, _ROUNDING = 0.9, 1e-4
_LOST = 3.0  # In units of h. A forecast that ends further outside has left the data, and its size means nothing.
_RUNAWAY = "from a state in the set, the model's forecast leaves the range of its data"


class Adversary:
    """Chains that sample the certified set with density exp(risk / temperature), and so gather at its weak points.

    A chain moves freely in the whitened frame. It stands for its own state if that is in the set, and else for the
    boundary state on the way to it.
    """

    def __init__(self, certificate: Certificate, margin: float, chains: int) -> None:
        self.certificate, self.margin = certificate, margin
        self._points = self._points_for(certificate.barrier.sample(chains, interior=_CHAIN_INTERIOR))
        self._step_sizes = torch.full((chains,), _FIRST_STEP_SIZE)
        self._rank()

    def advance(self, steps: int) -> None:
        self._points, self._step_sizes = run_chains(
            lambda points: self._score(points) / _TEMPERATURE, self._points, self._step_sizes, steps, _STEP_ADAPTATION
        )
        self._step_sizes.clamp_(*_STEP_SIZE_RANGE)
        self._rank()

    def recruit(self, states: Tensor) -> None:
        """Move the mildest chains to these states."""
        states = states[: len(self._points) // 2]
        self._points[-len(states) :] = self._points_for(states)
        self._step_sizes[-len(states) :] = _FIRST_STEP_SIZE

    @torch.no_grad()
    def scout(self, count: int, margin: float) -> Tensor:
        """Return fresh states, the worst first. Recruit a few, since a chain seldom leaves the peak that it is on."""
        states = self.certificate.barrier.sample(count, interior=_SCOUT_INTERIOR)
        states = states[
            torch.cat([self.certificate.risk(part, margin) for part in states.split(_CHUNK)]).argsort(descending=True)
        ]
        self.recruit(states[: int(_SCOUTS_RECRUITED * len(self._points))])
        return states

    def climb(self, states: Tensor) -> Tensor:
        """Follow the risk uphill from each state. Return the worst state on each way."""
        points = best = self._points_for(states)
        best_scores = torch.full((len(states),), -torch.inf)
        for step in range(_CLIMBING_STEPS):
            scores, gradients = value_and_gradient(self._score, points)
            better = ~(scores <= best_scores)
            best, best_scores = torch.where(better[:, None], points, best), torch.where(better, scores, best_scores)
            points = points + nn.functional.normalize(gradients, dim=1) * _FIRST_CLIMB * _CLIMB_DECAY**step
        with torch.no_grad():
            return self._states_at(best)

    @torch.no_grad()
    def _rank(self) -> None:
        states = self._states_at(self._points)
        order = self.certificate.risk(states, self.margin).argsort(descending=True)
        self.states = states[order]
        """Where the chains are, the worst first."""
        self._points, self._step_sizes = self._points[order], self._step_sizes[order]

    def _score(self, points: Tensor) -> Tensor:
        states = self._states_at(points)
        overshoot = points - self.certificate.barrier.frame.whiten(states)
        return self.certificate.risk(states, self.margin) - _TETHER * overshoot.square().sum(1)

    def _states_at(self, points: Tensor) -> Tensor:
        barrier = self.certificate.barrier
        return barrier.confine(torch.addmm(barrier.frame.centre, points, barrier.frame.axes))

    def _points_for(self, states: Tensor) -> Tensor:
        return _JUST_OUTSIDE * self.certificate.barrier.frame.whiten(states)


class AuditResult(NamedTuple):
    fault: str | None
    """Why the certificate may not be used, or None if it may."""
    suspects: Tensor
    """The riskiest states found, the worst first."""


@torch.no_grad()
def audit(adversary: Adversary, starts: Tensor, count: int) -> AuditResult:
    """Judge the adversary's certificate on its chains, on `count` fresh states, and uphill from the worst of those."""
    certificate, margin = adversary.certificate, adversary.margin
    barrier = certificate.barrier
    states = torch.cat([adversary.states, starts, barrier.sample(count, interior=_AUDIT_INTERIOR)])
    if not certificate.covers(starts).all():
        return AuditResult("the start state is outside the set", adversary.states)
    if not (barrier(states) > -_ROUNDING).float().mean() >= _MIN_INSIDE:
        return AuditResult("too few of the sampled states are inside the set", adversary.states)

    risks = torch.cat([certificate.risk(part, margin) for part in states.split(_CHUNK)])
    worst = states[risks.topk(min(_CLIMBERS, count)).indices]
    suspects = torch.cat([worst[:_KEPT_UNCLIMBED], adversary.climb(worst)])
    suspect_risks = certificate.risk(suspects, margin)
    risk = float(torch.cat([risks, suspect_risks]).max())
    fault = f"a state in the set misses the margin by {risk:.3g}" if risk <= _LOST else _RUNAWAY
    return AuditResult(None if risk <= 0 else fault, suspects[suspect_risks.argsort(descending=True)])
