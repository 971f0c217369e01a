"""What the runs behind every kind of certificate share: their simulators, their log and their findings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from proofshield.checkpoint import State, save_state
from proofshield.crabs.conditions import GUARDED_POLICY
from proofshield.crabs.rollouts import Coverage, begin, play, seeded
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.simulator import Simulator, TracedSimulator
from proofshield.crabs.stall import Obstacle, watch
from proofshield.crabs.transitions import Transitions
from proofshield.job import Job
from proofshield.training.crashes import Counts
from proofshield.training.loop import Row, Training

ANIMATED_STATES = 250
"""Of each epoch's evaluation episode."""
_START_SAMPLES = 64


@dataclass
class Log:
    epochs: list[dict[str, Any]] = field(default_factory=list)
    """The certified states and the start of the evaluation episode, for the figures."""
    episodes: list[dict[str, Any]] = field(default_factory=list)
    """The trace of the latest evaluation."""
    steps_outside: int = 0
    rejections: int = 0
    failed_audits_in_a_row: int = 0
    replaced: float = 0.0
    """The share of the actor's proposals that were replaced in the latest evaluation."""
    fault: str | None = None
    """Why the latest certificate was rejected, if it was."""
    stall: str | None = None


class GuardedTraining(Training):
    """The first round finds a certificate, and each later one is an epoch behind it."""

    def __init__(self, job: Job, safety: SafetySettings, settings: CrabsSettings) -> None:
        super().__init__(job)
        self.safety, self.settings, self.log = safety, settings, Log()
        self.simulators = [Simulator(job, safety, self.learning) for _ in range(settings.copies)]
        self.evaluator = TracedSimulator(job, safety, self.evaluation)

    @property
    def progress(self) -> float:
        """A violation refutes the certificate, which ends the run."""
        return 1.0 if self.crashes else len(self.curve) / (self.settings.epochs + 1)

    def draw_starts(self) -> Tensor:
        """Return the stated start and some resets. Every certificate must cover them."""
        resets = [torch.from_numpy(begin(self.evaluator)) for _ in range(_START_SAMPLES)]
        return torch.cat([torch.tensor([self.safety.start]), torch.stack(resets).unique(dim=0)])

    def evaluate(self, intervene: Callable[[Tensor], tuple[Tensor, Tensor]], covers: Coverage) -> tuple[float, Tensor]:
        """Play one safeguarded episode. Return its return and its states."""
        replaced: list[bool] = []

        def control(states: Tensor) -> Tensor:
            actions, intervened = intervene(states)
            replaced.append(bool(intervened))
            return actions

        total, states = play(self.evaluator, control, covers)
        self.log.episodes = [self.evaluator.trace(replaced)]
        self.log.replaced = sum(replaced) / len(replaced)
        return total, states

    def reject(self, fault: str) -> None:
        self.log.rejections += 1
        self.note(f"Epoch {len(self.curve)} kept the last certificate. The new one was rejected: {fault}.")

    def stopped_row(self) -> Row:
        """The row of an epoch that a violation has cut short."""
        counts = {"step": self.learning.steps, "crashes": self.crashes, "steps_outside": self.log.steps_outside}
        return self.curve[-1] | counts

    def watch(self, row: Row, obstacle: Obstacle) -> None:
        self.log.stall = watch(self, row, self.log.stall, obstacle, self.settings.epochs, len(self.safety.start))

    def try_out(self, probe: Callable[..., dict[str, float]], certificate: Any, data: Transitions) -> dict[str, float]:
        """Probe a certificate with the last epoch's states, on a simulator whose steps do not count."""
        settings = self.settings
        with seeded(self.job.seed, settings.epochs + 1), Simulator(self.job, self.safety, Counts()) as simulator:
            begin(simulator)
            visited = data.last(settings.exploration_steps).next_states
            escapes = probe(certificate, simulator, visited, settings.certificate.probe_states)
        return escapes

    def conclude(self, agent: State, escapes: dict[str, float], **more_traces: Any) -> dict[str, Any]:
        """Save the agent, and return the fields of the `Outcome`. `escapes` is empty if no state can be set."""
        log, refuted = self.log, self.crashes > 0
        conditions = replace(self.evaluator.conditions, refuted=refuted)
        save_state(self.job.agent_path, GUARDED_POLICY, agent | conditions.state())
        if log.epochs and refuted:
            self.note("Safety was violated, so training stopped early. The saved agent is not safe.")
        if log.epochs and not escapes:
            self.note("The environment's state cannot be set, so no escapes were measured.")
        volumes = [row["volume"] for row in self.curve if row["volume"]] or [1.0]
        metrics = {
            "region_growth": volumes[-1] / volumes[0],
            "steps_outside": log.steps_outside,
            "rejections": log.rejections,
            "stalled": float(log.stall is not None),
        }
        traces = {
            "env": self.job.env,
            "env_args": dict(self.job.env_args),
            "safety": self.safety.model_dump() | {"names": self.safety.labels},
            "epochs": log.epochs,
            "episodes": log.episodes,
        } | ({"stall": log.stall} if log.stall else {})
        metrics = self.evaluator.size_metrics | escapes | metrics
        return {"refuted": refuted, "metrics": metrics, "traces": traces | more_traces}
