"""The CRABS loop for a system with contact. Every real step after the first data is taken behind a certificate."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from proofshield.checkpoint import State
from proofshield.crabs.bounds import inner_bounds
from proofshield.crabs.contact.certificate import ContactPolicy
from proofshield.crabs.contact.explorer import Explorer
from proofshield.crabs.contact.improvement import Improver
from proofshield.crabs.contact.inspection import probe, survey
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.guarded_training import ANIMATED_STATES, GuardedTraining, Log
from proofshield.crabs.inspection import rounded
from proofshield.crabs.pretraining import load_initial_policy
from proofshield.crabs.rollouts import collect, play, seeded, with_noise
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.stall import Obstacle
from proofshield.crabs.transitions import Transitions
from proofshield.job import Job
from proofshield.results.record import Outcome
from proofshield.training.loop import Row

_HOME_RADIUS = 1.3  # As a multiple of the first data's typical distance from its mean, which holds most of that data.
_BACKGROUND = 0.1  # The weight of all the data in the shape of home, which would else be flat where a joint is stopped.
_HOME_SCALES = (1.0, 0.85, 0.7, 0.55)  # The largest home that passes its audit is taken.
_FIRST_ATTEMPTS, _FIRST_FIT = 3, 2  # The first fit starts from nothing, and takes this many times the updates.
_OUTLIERS, _GROWTH = 5e-4, 0.2  # On each side, the fence leaves out this share of the data, and adds this of its span.
_HORIZONS, _TYPICAL_RETURN, _SPARE_TIME = (32, 48), 0.95, 1.5  # Simulations outlast this quantile of the returns.
_RANKED_STATES, _HARD_STATES = 1_000, 150


def train(job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path) -> Outcome:
    """Run from a safe initial policy, or resume, and save the actor with its safeguard."""
    with seeded(job.seed):
        return _Contact(job, safety, settings, initial_policy).run()


class _Contact(GuardedTraining):
    def __init__(self, job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path) -> None:
        super().__init__(job, safety, settings)
        self.initial_policy, self.starts, self.horizon = initial_policy, self.draw_starts(), _HORIZONS[0]
        self.best: State | None = None
        """The agent that has earned most in its evaluation, with that return."""

    def advance(self) -> Row:
        with seeded(self.job.seed, len(self.curve)):
            return self._epoch() if self.curve else self._begin()

    def finish(self) -> dict[str, Any]:
        return self.conclude(self.guarded.state(), self.try_out(probe, self.guarded.certificate, self.data))

    def state(self) -> State:
        own = {"agent": self.guarded.state(), "home": self.home_axes, "horizon": self.horizon, "best": self.best}
        return own | {"data": list(self.data), "log": asdict(self.log)}

    def restore(self, state: State) -> None:
        self.guarded, self.home_axes, self.best = ContactPolicy.from_state(state["agent"]), state["home"], state["best"]
        self.horizon, self.data, self.log = state["horizon"], Transitions(*state["data"]), Log(**state["log"])

    def _begin(self) -> Row:
        """Gather the first data with the noisy initial policy. Home holds its bulk."""
        policy, noise, earlier = load_initial_policy(self.initial_policy, *self.evaluator.sizes)
        total, states = play(self.evaluator, policy)
        self.log.episodes = [self.evaluator.trace()]
        first = collect(self.simulators, with_noise(policy, noise), self.settings.initial_steps)
        self.data = Transitions.join([earlier, first])
        shape = torch.atleast_2d(first.states.T.double().cov() + _BACKGROUND * self.data.states.T.double().cov())
        shape += (1e-6 * shape.diag() + 1e-12).diag()
        self.home_axes = _HOME_RADIUS * len(shape) ** 0.5 * torch.linalg.cholesky(shape, upper=True).float()
        self.guarded = ContactPolicy(*self.evaluator.sizes)
        self.guarded.certificate.home.place(first.states.mean(0), self.home_axes)
        for own in (self.guarded.actor, self.guarded.certificate.policy):
            own.load_state_dict(policy.state_dict())
        for _ in range(_FIRST_ATTEMPTS):
            self.guarded, fault = self._learn(first, first.states, _FIRST_FIT)
            if fault is None:
                return self._close_epoch(total, states, first) | {"step": 0}
        raise CrabsError(f"no first certificate was found: {fault}. More crabs.initial_steps or pretraining may help.")

    def _epoch(self) -> Row:
        """Explore, fit the model, train both policies, audit, evaluate."""
        settings, certificate = self.settings, self.guarded.certificate
        explorer = Explorer(self.guarded, settings.copies, self.horizon, self.progress)
        fresh = collect(self.simulators, explorer, settings.exploration_steps, certificate.covers)
        self.data = Transitions.join([self.data, fresh])
        self._count_exits(fresh.next_states)
        if self.crashes:
            return self.stopped_row()
        times = certificate.return_times(fresh.states).float().quantile(_TYPICAL_RETURN)
        self.horizon = int((_SPARE_TIME * times).clamp(*_HORIZONS))
        ranked = fresh.states[torch.randperm(len(fresh.states))[:_RANKED_STATES]]
        hard = ranked[certificate.risks(ranked).argsort(descending=True, stable=True)[:_HARD_STATES]]
        candidate, self.log.fault = self._learn(fresh, hard)
        if self.log.fault:
            self.reject(self.log.fault)
            candidate.certificate = certificate
        self.guarded = candidate
        total, states = self._evaluate()
        row = self._close_epoch(total, states, fresh)
        self.watch(row, Obstacle(self.log.fault or "the model errs too much for the backup to get home", False))
        return row

    def _evaluate(self) -> tuple[float, Tensor]:
        """The safeguard's interventions make returns vary from epoch to epoch, so the run ends with its best agent.

        That plays a new episode, which counts whatever it earns.
        """
        total, states = self.evaluate(self.guarded.intervene, self.guarded.certificate.covers)
        self._count_exits(states)
        if self.best is None or total > self.best["return"]:
            self.best = {"return": total, "agent": self.guarded.state()}
        elif len(self.curve) == self.settings.epochs and not self.crashes:
            self.guarded, self.best = ContactPolicy.from_state(self.best["agent"]), None
            return self._evaluate()
        return total, states

    def _learn(self, fresh: Transitions, hard: Tensor, effort: int = 1) -> tuple[ContactPolicy, str | None]:
        """Train a copy of the agent on the data so far. Return it, and why it must be rejected, if it must."""
        candidate, wanted = ContactPolicy.from_state(self.guarded.state()), self.settings.contact
        certificate = candidate.certificate
        centre = certificate.home.centre
        certificate.model.fit(self.data, effort * wanted.model_updates)
        certificate.model.calibrate(self.data, len(fresh.states))
        certificate.home.place(centre, self.home_axes)
        certificate.bounds.copy_(inner_bounds(self.safety, self.settings, centre, fresh))
        low, high = self.data.next_states.quantile(torch.tensor([_OUTLIERS, 1 - _OUTLIERS]), dim=0)
        room = _GROWTH * (high - low) + self.home_axes.norm(dim=0) * 1e-3
        certificate.fence.copy_(torch.stack([low.minimum(centre) - room, high.maximum(centre) + room]))
        Improver(candidate, self.data, fresh.states, self.starts, self.horizon).run(hard, wanted.policy_updates)
        for scale in _HOME_SCALES:
            certificate.home.place(centre, scale * self.home_axes)
            audited = ContactPolicy.from_state(candidate.state())
            if (fault := audited.certificate.audit(self.starts)) is None:
                break
        return audited, fault

    def _count_exits(self, states: Tensor) -> None:
        self.log.steps_outside += int((~self.guarded.certificate.covers(states)).sum())

    def _close_epoch(self, total: float, states: Tensor, fresh: Transitions) -> Row:
        log, (volume, certified) = self.log, survey(self.guarded.certificate, fresh.next_states)
        log.epochs.append({"certified": rounded(certified), "states": rounded(states[:ANIMATED_STATES])})
        return {
            "return": total,
            "epoch": len(self.curve),
            "volume": volume,
            "replaced": log.replaced,
            "steps_outside": log.steps_outside,
            "rejections": log.rejections,
        }
