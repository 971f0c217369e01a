"""Training the barrier and the certified policy together: to a larger set, and then until it passes its audit."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from proofshield.crabs.adversary import Adversary, audit
from proofshield.crabs.barrier import Barrier, depths
from proofshield.crabs.certificate import Certificate
from proofshield.crabs.networks import Descent
from proofshield.crabs.settings import CertificateSettings

_RATE = 2e-3
_REPAIR_UPDATES = 80
_CHAIN_BATCH = 64
_WANTED_BATCH = 48
_WANTED_WEIGHT = 0.5
_DEEP = 0.01
_DECAY = 0.0002
_LATE = 0.5
_CHAINW = 0.5
_EVERY = 10
_INTERIOR = 0.15
_START_REACH = 1.06
_OUTERMOST = 2_000

Room = Callable[[Tensor], Tensor]
"""For boundary states: 1 where the set may grow, -1 where it must shrink, 0 between."""


class TrustLimit:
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
        used = torch.maximum(past_data, past_set) / self._factor
        return (used < 1).float() - (used > 1.05).float()


class Grower:
    """Trains `certificate` in place against its adversary. `starts` are states that the set must hold."""

    def __init__(self, certificate: Certificate, starts: Tensor, margin: float, settings: CertificateSettings) -> None:
        self._certificate, self._starts, self._settings = certificate, starts, settings
        self._adversary = Adversary(certificate, margin, settings.chains)
        chain = torch.arange(settings.batch + _CHAIN_BATCH) >= settings.batch
        self._weights = settings.strictness * torch.where(chain, _CHAINW / _CHAIN_BATCH, 1 / settings.batch)
        self._margins = margin + settings.training_margin * torch.where(chain, 0.6, 1.0)

    def grow(self, room: Room, wanted: Tensor, eagerness: float) -> None:
        """Push the boundary outwards where there is room, and most of all towards the `wanted` states."""
        self._train(
            self._settings.updates, _RATE, room, wanted, lambda done: eagerness * min(1, max(_LATE, 3.8 - 4 * done))
        )

    def certify(self) -> str | None:
        """Audit and repair by turns. Return the last audit's fault, or None once one passes."""
        for attempt in range(self._settings.repairs + 1):
            verdict = audit(self._adversary, self._starts, self._settings.audit_states)
            if verdict.fault is None or attempt == self._settings.repairs:
                break
            self._adversary.recruit(verdict.suspects)
            self._repair(_RATE * 0.1 * (1 + 0.5 * attempt), 0.4 * 0.6**attempt)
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
        for update in range(updates):
            if update % 20 == 10:
                self._adversary.scout(1_000, keep=self._settings.chains // 10)
            if update % _EVERY == 0:
                self._adversary.advance(1)
            descent.step(self._loss(room, wanted, push(update / updates)))
        self._adversary.advance(3)

    def _loss(self, room: Room, wanted: Tensor, push: float) -> Tensor:
        certificate, batch = self._certificate, self._settings.batch
        barrier, centre = certificate.barrier, certificate.barrier.frame.centre
        chains = self._adversary.states
        picked = [chains[torch.randint(len(chains) // 2, (_CHAIN_BATCH,))]]
        if len(wanted):
            picked.append(wanted[torch.randint(len(wanted), (_WANTED_BATCH,))])
        rays = torch.cat([barrier.frame.random_rays(batch), torch.cat([*picked, self._starts]) - centre])

        # States on the boundary move with it, so a violator can be mended by drawing the set in as well as by steering.
        reach, start_reach = barrier.reach(rays).split([len(rays) - len(self._starts), len(self._starts)])
        edge = rays[: len(reach)] * reach[:, None]
        chain_depths = 1 / reach.detach()[batch : batch + _CHAIN_BATCH]
        shares = torch.cat([depths(batch, _INTERIOR, len(centre)), torch.where(chain_depths > 0.97, 1, chain_depths)])
        risks = certificate.risk(centre + edge[: len(shares)] * shares[:, None], self._margins).relu()

        with torch.no_grad():
            pull = room(centre + edge)
            pull[:batch] /= batch
            pull[batch : len(shares)] = 0
            pull[len(shares) :] *= _WANTED_WEIGHT / _WANTED_BATCH
        return (
            self._weights @ (risks * (1 + risks.clamp(max=0.1) / _DEEP))
            - push * (pull @ reach.clamp(min=1e-6).log())
            + 20 * (_START_REACH - start_reach.min()).relu()
            + _DECAY * sum(w.square().sum() for w, _ in barrier.network.layers)
            + barrier.roughness(edge.detach()[:_CHAIN_BATCH])
        )
