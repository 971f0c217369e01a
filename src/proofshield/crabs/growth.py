"""Training the barrier and the certified policy together: to a larger set, and then until it passes its audit."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from proofshield.crabs.adversary import Adversary, audit
from proofshield.crabs.barrier import Barrier
from proofshield.crabs.certificate import Certificate, Forecast
from proofshield.crabs.networks import Descent, pick
from proofshield.crabs.settings import CertificateSettings

_REPAIR_UPDATES = 60
_ROUND = 10  # Updates between two moves of the adversary.
_SCOUTED = 12  # Fresh states in a round, as a multiple of the batch.
_HARD_SHARE = 0.2  # The riskiest share of those, from which the batches are drawn.
_CHAIN_BATCH, _CHAIN_WEIGHT = 64, 0.2
_EVEN_BATCH, _WANTED_BATCH = 64, 16
_DEEP_RISK = 0.01  # Beyond this a violation costs quadratically, since the audit judges the worst alone.
_START_REACH = 1.06
_RECOVERY_BATCH, _RECOVERY_WEIGHT, _RECOVERY_LEVEL = 64, 5.0, 0.5

Room = Callable[[Tensor], Tensor]
"""For boundary states: up to 1 where the set may grow, and negative where it must shrink."""


class _TrustLimit:
    """A model is only believed near its data. Without this limit, the audit accepts sets that are false in reality."""

    _LONGEST = 1.6  # Thin spikes add no useful volume, and hide violators from the search.

    def __init__(self, accepted: Barrier, visited: Tensor, factor: float, off_data: float) -> None:
        self._accepted, self._factor = accepted, factor
        points = accepted.frame.whiten(visited)
        outermost = [(torch.randn(200, points.shape[1]) @ points.T).argmax(1) for _ in range(10)]
        self._hull = off_data * points[torch.cat(outermost).unique()]

    def __call__(self, states: Tensor) -> Tensor:
        frame = self._accepted.frame
        points = frame.whiten(states)
        radii = points.norm(dim=1)
        past_data = radii.square() / (points @ self._hull.T).amax(1).clamp(min=1e-9)
        past_set = 1 / self._accepted.reach(states - frame.centre)
        used = (past_data.maximum(past_set) / self._factor).maximum(radii / (self._LONGEST * radii.median()))
        room: Tensor = (20 * (1.03 - used)).clamp(-4, 1)
        return room


class Grower:
    """Trains `certificate` in place against its adversary. `starts` are states that the set must hold."""

    def __init__(self, certificate: Certificate, starts: Tensor, margin: float, settings: CertificateSettings) -> None:
        self._certificate, self._starts, self._settings = certificate, starts, settings
        self._adversary = Adversary(certificate, margin, settings.chains)
        self._recovering = starts
        """With lookahead: real states from which the certified policy learns to return."""
        chain = torch.arange(settings.batch + _CHAIN_BATCH) >= settings.batch
        shares = torch.where(chain, _CHAIN_WEIGHT / _CHAIN_BATCH, _HARD_SHARE / settings.batch)
        self._weights = settings.strictness * shares
        self._margins = margin + settings.training_margin * torch.where(chain, 0.6, 1.0)

    def grow(self, visited: Tensor, factor: float, wanted: Tensor, eagerness: float) -> None:
        """Push the boundary out, most of all towards `wanted`, to at most `factor` times the set and the data."""
        if self._certificate.lookahead > 1:
            self._recovering, wanted = torch.cat([wanted, pick(visited, max(500, len(wanted) // 2))]), wanted[:0]
        room = _TrustLimit(copy.deepcopy(self._certificate.barrier), visited, factor, self._settings.off_data)
        self._certificate.barrier.fence(visited, 1.1 * factor)

        def push(progress: float) -> float:
            return eagerness * min(1.2, max(0.6, 1.6 - 1.2 * progress))

        self._train(self._settings.updates, self._settings.learning_rate, room, wanted, push)

    def certify(self) -> str | None:
        """Audit and repair by turns. Return the last audit's fault, or None once one passes."""
        for attempt in range(self._settings.repairs + 1):
            verdict = audit(self._adversary, self._starts, self._settings.audit_states)
            if verdict.fault is None or attempt == self._settings.repairs:
                break
            self._adversary.recruit(verdict.suspects)
            self._repair(attempt)
        return verdict.fault

    def _repair(self, attempt: int) -> None:
        """Train gently, with a pull against shrinking. Each attempt is firmer and gives up more of the set."""
        before = copy.deepcopy(self._certificate.barrier)
        self._margins = self._margins + 0.002 * (attempt < 3)
        self._train(
            _REPAIR_UPDATES,
            self._settings.learning_rate * 0.12 * (1 + 0.2 * attempt),
            room=lambda states: (before.forward(states) > 0).float(),
            wanted=self._starts[:0],
            push=lambda _: 0.6 * 0.65**attempt,
        )

    def _train(self, updates: int, rate: float, room: Room, wanted: Tensor, push: Callable[[float], float]) -> None:
        certificate, adversary, settings = self._certificate, self._adversary, self._settings
        parameters = [*certificate.barrier.parameters(), *certificate.policy.parameters()]
        descent = Descent(parameters, rate, updates, "certificate's loss")
        for update in range(updates):
            if update % _ROUND == 0:
                fresh = adversary.scout(_SCOUTED * settings.batch, adversary.margin + settings.training_margin)
                hard = fresh[: int(_HARD_SHARE * len(fresh))]
                adversary.advance(1)
                pulled, pull = self._draw_pulls(room, wanted)
            worse_chains = adversary.states[: settings.chains // 2]
            tested = torch.cat([pick(hard, settings.batch), pick(worse_chains, _CHAIN_BATCH)])
            part = slice(update % _ROUND, None, _ROUND)
            descent.step(self._loss(tested, pulled[part], pull[part] * push(update / updates)))
        adversary.advance(3)

    @torch.no_grad()
    def _draw_pulls(self, room: Room, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Return a round's worth of states, and how hard to pull the boundary outwards in the direction of each."""
        barrier, even = self._certificate.barrier, _ROUND * _EVEN_BATCH
        centre = barrier.frame.centre
        rays = torch.cat([barrier.frame.random_rays(even), pick(wanted, _ROUND * _WANTED_BATCH) - centre])
        pull = room(centre + rays * barrier.reach(rays)[:, None])
        pull[:even] /= _EVEN_BATCH
        pull[even:] *= self._settings.focus / _WANTED_BATCH
        return centre + rays, pull

    def _loss(self, tested: Tensor, pulled: Tensor, pull: Tensor) -> Tensor:
        certificate, barrier = self._certificate, self._certificate.barrier
        rays = torch.cat([tested, pulled, self._starts]) - barrier.frame.centre
        reach, pulled_reach, start_reach = barrier.reach(rays).split([len(tested), len(pulled), len(self._starts)])

        # States near the boundary move with it, so drawing the set in mends a violator as well as steering does.
        depth = 1 / reach.detach().clamp(min=1e-6)
        rays = rays[: len(tested)] * (reach * torch.where(depth > 0.95, 1, depth))[:, None]
        if certificate.lookahead == 1:
            risks = certificate.risk(barrier.frame.centre + rays, self._margins).relu()
            holding = 20 * (_START_REACH - start_reach.min()).relu()
        else:
            risks, holding = self._risks_and_recovery(barrier.frame.centre + rays)
        loss: Tensor = (
            self._weights @ (risks * (1 + risks.clamp(max=0.1) / _DEEP_RISK))
            - pull @ pulled_reach.clamp(min=1e-6).log()
            + holding
            + barrier.roughness(rays.detach()[:_CHAIN_BATCH])
        )
        return loss

    def _risks_and_recovery(self, tested: Tensor) -> tuple[Tensor, Tensor]:
        """Return the risks, and a loss that asks for an easy return from real states. One rollout serves both."""
        real, *others = (pick(self._recovering, _RECOVERY_BATCH - 4) for _ in range(3))
        pushed = real + self._settings.jitter * torch.rand(len(real), 1) * torch.sub(*others)
        states = torch.cat([tested, pushed, pick(self._starts, 4)])
        forecast, count = self._certificate.forecast(states, self._certificate.policy.forward(states)), len(tested)
        risks = Forecast(*(part[:count] for part in forecast)).risk(self._margins).relu().log1p()
        return risks, _RECOVERY_WEIGHT * (_RECOVERY_LEVEL - forecast.clearance[count:]).clamp(0, 2).mean()
