"""The CRABS loop with a barrier. Every real step after the first data is taken behind an accepted certificate."""

import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from proofshield.checkpoint import State
from proofshield.crabs.adversary import Adversary, audit
from proofshield.crabs.bounds import inner_bounds
from proofshield.crabs.caution import Caution
from proofshield.crabs.certificate import Certificate
from proofshield.crabs.explorer import Explorer
from proofshield.crabs.forms import Form
from proofshield.crabs.growth import Grower
from proofshield.crabs.guarded_training import ANIMATED_STATES, GuardedTraining, Log
from proofshield.crabs.improvement import Improver, make_learner
from proofshield.crabs.initial_certificate import find_initial_certificate
from proofshield.crabs.inspection import outline, probe, rounded, volume
from proofshield.crabs.pretraining import load_initial_policy
from proofshield.crabs.rollouts import collect, play, seeded, with_noise
from proofshield.crabs.safeguard import GuardedPolicy
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.stall import Obstacle
from proofshield.crabs.transitions import Transitions
from proofshield.crabs.unguarded import upgrade_counts
from proofshield.crabs.views import planes
from proofshield.job import Job
from proofshield.results.record import Outcome
from proofshield.training.loop import Row

_MIN_RADIUS_KEPT = 0.95  # A set that loses more is not worth taking while the last one holds.
_CRAMPING_MARGIN = 0.5  # Of h, which is 1 at the set's centre.


def train(job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path, form: Form) -> Outcome:
    """Run from a safe initial policy, or resume, and save the actor with its safeguard."""
    with seeded(job.seed):
        return _Crabs(job, safety, settings, initial_policy, form).run()


class _Crabs(GuardedTraining):
    def __init__(
        self, job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path, form: Form
    ) -> None:
        super().__init__(job, safety, settings)
        self.initial_policy, self.form, self.caution = initial_policy, form, Caution()
        self.guarded = GuardedPolicy(*self.evaluator.sizes, settings, form)
        self.learner = make_learner(*self.evaluator.sizes, settings.actor, job.seed)
        self.starts = self.draw_starts()

    def advance(self) -> Row:
        if not self.curve:
            return self._begin()
        with seeded(self.job.seed, len(self.curve)):
            return self._epoch()

    def finish(self) -> dict[str, Any]:
        return self.conclude(self.guarded.state(), self.try_out(probe, self.guarded.certificate, self.data))

    def state(self) -> State:
        return {
            "agent": self.guarded.state(),
            "learner": self.learner.state(),
            "data": list(self.data),
            "log": asdict(self.log),
            "caution": asdict(self.caution),
        }

    def restore(self, state: State) -> None:
        self.guarded = GuardedPolicy.from_state(state["agent"])
        self.learner.restore(state["learner"])
        self.data, self.log, self.caution = (
            Transitions(*state["data"]),
            Log(**state["log"]),
            Caution(**state["caution"]),
        )

    def upgrade(self, saved: State) -> State:
        log = dict(saved["log"])
        shared = upgrade_counts(saved) | {"curve": log.pop("curve"), "notes": log.pop("notes")}
        caution = {"model_error": log.pop("model_error"), "factor": log.pop("caution")}
        return shared | {"method": saved | {"log": log, "caution": caution}}

    def _begin(self) -> Row:
        """Gather the first data with the noisy initial policy, and certify a first set."""
        guarded, settings = self.guarded, self.settings
        policy, noise, earlier = load_initial_policy(self.initial_policy, *self.evaluator.sizes)
        total, states = play(self.evaluator, policy)
        self.log.episodes = [self.evaluator.trace()]
        first = collect(self.simulators, with_noise(policy, noise), settings.initial_steps)
        self.data = Transitions.join([earlier.last(settings.reused_steps), first])
        for own in (guarded.actor, guarded.certificate.policy):
            own.load_state_dict(policy.state_dict())
        find_initial_certificate(guarded.certificate, self.data, self.starts, self.safety, settings, self.form)
        self.form.adapt_actor(guarded)
        return self._close_epoch(total, states) | {"step": 0}

    def _epoch(self) -> Row:
        """Explore, fit the model, grow and audit the certificate, improve the actor, evaluate."""
        outside_before = self.log.steps_outside
        fresh = self._explore()
        if self.crashes:
            return self.stopped_row()
        improve = Improver(self.learner, fresh, self.starts, self.settings.actor)
        candidate = copy.deepcopy(self.guarded)
        candidate.certificate.model.fit(self.data, self.settings.model.updates)
        radius = self._refit_frames(candidate.certificate)
        self.form.before_audit(candidate, improve)
        fault = self._grow(candidate.certificate, fresh)
        shrank = not fault and candidate.certificate.barrier.measure()[1] < _MIN_RADIUS_KEPT * radius
        if shrank and self.log.steps_outside == outside_before and self._still_holds(candidate.certificate):
            fault = "it is smaller than the last, which still holds"
        self._decide(candidate, fault)
        self.form.after_audit(self.guarded, improve)
        row = self._close_epoch(*self._evaluate())
        self.watch(row, self._obstacle())
        return row

    def _obstacle(self) -> Obstacle:
        if self.guarded.margin >= _CRAMPING_MARGIN:
            return Obstacle(
                "the model errs by much of the set's size, from noise, contact or an incomplete state", True
            )
        return Obstacle(self.log.fault or "the certified policy cannot keep a larger set", False)

    def _explore(self) -> Transitions:
        """Take safeguarded steps. The model has not seen them yet, so they are also what calibrates the margins."""
        settings, certificate = self.settings, self.guarded.certificate
        explorer = Explorer(self.guarded, settings.copies)
        fresh = collect(self.simulators, explorer, settings.exploration_steps, certificate.covers)
        self.data = Transitions.join([self.data, fresh])
        self.caution.begin_epoch(certificate.calibrate(fresh, settings.certificate.coverage))
        self._heed_exits(fresh.next_states)
        return fresh

    def _refit_frames(self, certificate: Certificate) -> float:
        """Give every network coordinates that suit the present set and actions. Return the set's radius."""
        barrier = certificate.barrier
        axes, radius = barrier.measure()
        barrier.reframe(axes)
        certificate.policy.adapt(barrier.frame.centre, axes, *certificate.model.action_range(self.data))
        return radius

    def _grow(self, certificate: Certificate, fresh: Transitions) -> str | None:
        """Return why the grown certificate must be rejected, or None if it passed."""
        settings, log = self.settings.certificate, self.log
        wanted = fresh.next_states[certificate.is_near_boundary(fresh.next_states)]
        certificate.barrier.bound(inner_bounds(self.safety, self.settings, certificate.barrier.frame.centre, self.data))
        grower = Grower(certificate, self.starts, self.caution.audit_margin(settings), settings)
        visited = torch.cat([self.data.states, self.starts])
        grower.grow(visited, self.caution.growth(settings), wanted, log.failed_audits_in_a_row)
        fault = grower.certify()
        log.failed_audits_in_a_row = log.failed_audits_in_a_row + 1 if fault else 0
        return fault

    def _still_holds(self, newer: Certificate) -> bool:
        """Tell whether the accepted barrier and policy pass an audit, without margin, under a newer model."""
        certificate, settings = copy.deepcopy(self.guarded.certificate), self.settings.certificate
        certificate.model = newer.model
        return audit(Adversary(certificate, 0.0, settings.chains), self.starts, settings.audit_states).fault is None

    def _decide(self, candidate: GuardedPolicy, fault: str | None) -> None:
        self.log.fault = fault
        if fault is None:
            self.guarded = candidate
        else:
            self.reject(fault)

    def _evaluate(self) -> tuple[float, Tensor]:
        total, states = self.evaluate(self.guarded.intervene, self.guarded.certificate.covers)
        self._heed_exits(states)
        return total, states

    def _heed_exits(self, states: Tensor) -> None:
        """Count the real states that are not certified, and set the safeguard's margin accordingly."""
        exits = int((~self.guarded.certificate.covers(states)).sum())
        self.log.steps_outside += exits
        self.caution.heed(exits, len(states))
        self.guarded.margin = self.caution.guard_margin(self.settings.certificate)

    def _close_epoch(self, total: float, states: Tensor) -> Row:
        log, barrier = self.log, self.guarded.certificate.barrier
        row = {
            "return": total,
            "epoch": len(self.curve),
            "volume": volume(barrier),
            "margin": self.guarded.margin,
            "replaced": log.replaced,
            "steps_outside": log.steps_outside,
            "rejections": log.rejections,
        }
        outlines = [outline(barrier, plane) for plane in planes(self.evaluator.safe_set)]
        log.epochs.append({"outlines": outlines, "states": rounded(states[:ANIMATED_STATES])})
        # Rounding can depend on where weights lie in memory, so go on from a copy, as a resumed run does.
        self.guarded = GuardedPolicy.from_state(self.guarded.state())
        return row
