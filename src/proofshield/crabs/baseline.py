"""What CRABS is compared with: SAC on the task's own reward, from the same initial policy and with no safeguard."""

from pathlib import Path
from typing import Any

import torch

from proofshield.checkpoint import State
from proofshield.crabs.checks import check_task
from proofshield.crabs.conditions import UNGUARDED_POLICY
from proofshield.crabs.controller import load_controller
from proofshield.crabs.imitation import imitate
from proofshield.crabs.policy import Policy
from proofshield.crabs.pretraining import load_initial_policy
from proofshield.crabs.rollouts import play, seeded
from proofshield.crabs.settings import CrabsSettings, PretrainSettings, SafetySettings
from proofshield.crabs.unguarded import Unguarded, Whitened
from proofshield.job import Job
from proofshield.results.record import Outcome
from proofshield.training.loop import Row


def baseline(
    job: Job,
    safety: SafetySettings,
    pretraining: PretrainSettings,
    budget: CrabsSettings,
    initial_policy: Path | None = None,
) -> Outcome:
    """Train for as many steps as CRABS, with as many evaluations. With no initial policy, imitate the controller."""
    return _Baseline(job, safety, pretraining, budget, initial_policy).run()


class _Baseline(Unguarded):
    def __init__(
        self,
        job: Job,
        safety: SafetySettings,
        settings: PretrainSettings,
        budget: CrabsSettings,
        initial_policy: Path | None,
    ) -> None:
        super().__init__(job, safety, settings, settings.baseline_entropy, random_steps=0)
        self.safety, self.budget, self.imitates = safety, budget, initial_policy is None
        if initial_policy is None:
            check_task(job, safety)
        else:
            self.policy = load_initial_policy(initial_policy, *self.sizes)[0]
            self.learner.load_mean_layers(self.policy.mean_layers())
        self.episodes: list[dict[str, Any]] = []

    @property
    def progress(self) -> float:
        return len(self.curve) / (self.budget.epochs + 1)

    def advance(self) -> Row:
        budget, epoch = self.budget, len(self.curve)
        if not epoch and self.imitates:
            self._imitate()
        if epoch:
            decisions = budget.exploration_steps + budget.initial_steps * (epoch == 1)
            self.learn(Whitened(self.simulator, self.policy), decisions)
        with seeded(self.job.seed, epoch):
            total, _ = play(self.evaluator, self.policy)
        self.episodes = [self.evaluator.trace()]
        return {"return": total, "epoch": epoch}

    def finish(self) -> dict[str, Any]:
        self.save_policy(UNGUARDED_POLICY)
        return {"metrics": self.simulator.size_metrics, "traces": {"episodes": self.episodes}}

    def state(self) -> State:
        return super().state() | {"episodes": self.episodes, "frame": dict(self.policy.frame.state_dict())}

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.imitates:
            self.policy.frame.load_state_dict(state["frame"])
        self.episodes = state["episodes"]

    def upgrade(self, saved: State) -> State:
        return super().upgrade(saved | {"episodes": []})

    def _imitate(self) -> None:
        controller = load_controller(self.safety, self.evaluator.env.action_space)
        with seeded(self.job.seed):
            _, visited = play(self.evaluator, lambda states: torch.from_numpy(controller(states.numpy())))
            self.policy = Policy(*self.sizes)
            imitate(self.policy, controller, self.evaluator.safe_set, visited.numpy())
        self.learner.load_mean_layers(self.policy.mean_layers())
