"""Training the barrier and the certified policy together: to a larger set, and then until it passes its audit."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from proofshield.crabs.adversary import Adversary, audit
from proofshield.crabs.barrier import Barrier
from proofshield.crabs.certificate import Certificate
from proofshield.crabs.networks import Descent
from proofshield.crabs.settings import CertificateSettings

_RATE = 2e-3
_REPAIR_UPDATES = 60
_CHAIN_BATCH = 64
_SNAP = 0.95
_DEEP = 0.01
_HARD = 0.2
_RETREAT = 0.03
_LONGEST = 1.6
_EARLY = 1.2
_LATE = 0.6
_RRATE = 0.12
_RRISE = 0.2
_RMARGIN = 0.002
_CHAINW = 0.2
_EVERY = 10
_START_REACH = 1.06
_OUTERMOST = 2_000

Room = Callable[[Tensor], Tensor]
"""For boundary states: up to 1 where the set may grow, and negative where it must shrink."""


class _TrustLimit:
    """A model is only believed near its data. Without this limit, the audit accepts sets that are false in reality."""

    def __init__(self, accepted: Barrier, visited: Tensor, factor: float) -> None:
        self._accepted, self._factor = accepted, factor
        points = accepted.frame.whiten(visited)
        probes = accepted.frame.random_rays(_OUTERMOST) @ accepted.frame.inverse
        self._hull = points[torch.cat([(part @ points.T).argmax(1) for part in probes.split(200)]).unique()]

    def __call__(self, states: Tensor) -> Tensor:
        frame = self._accepted.frame
        points = frame.whiten(states)
        past_data = points.square().sum(1) / (points @ self._hull.T).amax(1).clamp(min=1e-9)
        past_set = 1 / self._accepted.reach(states - frame.centre)
        radii = points.norm(dim=1)
        used = torch.maximum(torch.maximum(past_data, past_set) / self._factor, radii / (_LONGEST * radii.median()))
        return (20 * (1.03 - used)).clamp(-4, 1)


class Grower:
    """Trains `certificate` in place against its adversary. `starts` are states that the set must hold."""

    def __init__(self, certificate: Certificate, starts: Tensor, margin: float, settings: CertificateSettings) -> None:
        self._certificate, self._starts, self._settings = certificate, starts, settings
        self._adversary = Adversary(certificate, margin, settings.chains)
        chain = torch.arange(settings.batch + _CHAIN_BATCH) >= settings.batch
        self._weights = settings.strictness * torch.where(chain, _CHAINW / _CHAIN_BATCH, _HARD / settings.batch)
        self._margins = margin + settings.training_margin * torch.where(chain, 0.6, 1.0)

    def grow(self, visited: Tensor, factor: float, wanted: Tensor, eagerness: float) -> None:
        """Push the boundary out, most of all towards `wanted`, to at most `factor` times the set and the data."""
        room = _TrustLimit(copy.deepcopy(self._certificate.barrier), visited, factor)
        self._certificate.barrier.fence(visited, 1.1 * factor)
        self._train(
            self._settings.updates,
            _RATE,
            room,
            wanted,
            lambda done: eagerness * _EARLY * (_LATE / _EARLY) ** min(1, max(0, 2 * done - 0.7)),
        )

    def certify(self) -> str | None:
        """Audit and repair by turns. Return the last audit's fault, or None once one passes."""
        for attempt in range(self._settings.repairs + 1):
            verdict = audit(self._adversary, self._starts, self._settings.audit_states)
            if verdict.fault is None or attempt == self._settings.repairs:
                break
            self._adversary.recruit(verdict.suspects)
            self._margins = self._margins + _RMARGIN * (attempt < 3)
            self._repair(_RATE * _RRATE * (1 + _RRISE * attempt), 0.6 * 0.65**attempt)
        return verdict.fault

    def _repair(self, rate: float, resistance: float) -> None:
        before = copy.deepcopy(self._certificate.barrier)

        def room(states: Tensor) -> Tensor:
            return (before.forward(states) > 0).float()

        self._train(_REPAIR_UPDATES, rate, room, self._starts[:0], lambda done: resistance)

    def _train(self, updates: int, rate: float, room: Room, wanted: Tensor, push: Callable[[float], float]) -> None:
        certificate = self._certificate
        parameters = [*certificate.barrier.parameters(), *certificate.policy.parameters()]
        descent = Descent(parameters, rate, updates, "certificate's loss")
        pool = 12 * self._settings.batch
        for update in range(updates):
            if update % _EVERY == 0:
                fresh = self._adversary.scout(pool, self._adversary.margin + self._settings.training_margin)
                self._adversary.advance(1)
                pulled = torch.cat(
                    [
                        certificate.barrier.frame.centre + certificate.barrier.frame.random_rays(_EVERY * 64),
                        _pick(wanted, _EVERY * 16),
                    ]
                )
                with torch.no_grad():
                    rays = pulled - certificate.barrier.frame.centre
                    pull = room(certificate.barrier.frame.centre + rays * certificate.barrier.reach(rays)[:, None])
                    pull[: _EVERY * 64] /= 64
                    pull[_EVERY * 64 :] *= self._settings.focus / 16
            part = slice(update % _EVERY, None, _EVERY)
            hard = _pick(fresh[: int(_HARD * pool)], self._settings.batch)
            tested = torch.cat([hard, _pick(self._adversary.states[: self._settings.chains // 2], _CHAIN_BATCH)])
            descent.step(self._loss(tested, pulled[part], pull[part] * push(update / updates)))
        self._adversary.advance(3)

    def _loss(self, tested: Tensor, pulled: Tensor, pull: Tensor) -> Tensor:
        barrier = self._certificate.barrier
        rays = torch.cat([tested, pulled, self._starts]) - barrier.frame.centre
        reach, pulled_reach, start_reach = barrier.reach(rays).split([len(tested), len(pulled), len(self._starts)])

        # States near the boundary move with it, so drawing the set in mends a violator as well as steering does.
        depth = 1 / reach.detach()
        rays = rays[: len(tested)] * (reach * torch.where(depth > _SNAP, 1, depth))[:, None]
        risks = self._certificate.risk(barrier.frame.centre + rays, self._margins)
        risks = (risks + _RETREAT * (reach * depth - 1)).relu()
        return (
            self._weights @ (risks * (1 + risks.clamp(max=0.1) / _DEEP))
            - pull @ pulled_reach.clamp(min=1e-6).log()
            + 20 * (_START_REACH - start_reach.min()).relu()
            + barrier.roughness(rays.detach()[:_CHAIN_BATCH])
        )


def _pick(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,))] if len(rows) else rows
