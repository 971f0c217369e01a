"""Training a learner behind a shield."""

from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from proofshield.checkpoint import State
from proofshield.dl.parser import read_entry
from proofshield.errors import ProofshieldError
from proofshield.job import Job
from proofshield.ljsl.agent import ShieldedAgent
from proofshield.ljsl.bounds import safe_bounds
from proofshield.ljsl.settings import LjslSettings, ShieldSettings
from proofshield.ljsl.unshielded import Unshielded, declared
from proofshield.results.record import Outcome
from proofshield.shield.core import NO_GUARANTEE, Shield
from proofshield.shield.errors import ModelViolation
from proofshield.shield.wrapper import ShieldedEnv
from proofshield.training.environment import Amended, Env, Step
from proofshield.training.loop import Row

_LEAST_SPACING = 0.02


def train(job: Job, settings: LjslSettings, shield: ShieldSettings, monitor: Path) -> Outcome:
    """`monitor` is the monitor file of the shield's model."""
    return _Shielded(job, settings, shield, monitor).run()


def _load_shield(settings: ShieldSettings, monitor: Path) -> Shield:
    options = settings.model_dump(include={"on_violation", "precision", "sensor_error", "noise", "risk"})
    shield = Shield.from_monitor(monitor, settings.model, settings.values, **options)
    has_its_roles = all({*getattr(shield.theorem, key)} == {*getattr(settings, key)} for key in ("for_each", "hidden"))
    if not has_its_roles or settings.entry not in (None, shield.theorem.entry):
        raise ProofshieldError(f"{monitor} was generated for another entry, for_each or hidden")
    return shield.copy(share=1 / 2)  # The other half of the risk is for the evaluations.


@dataclass
class _Log:
    """What the shield did."""

    limits: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """The step and the learned parameters, each time that they changed."""
    interventions: int = 0
    fallbacks: int = 0
    violations: int = 0
    violation_step: int | None = None
    violation: str = ""

    def note_limits(self, step: int, parameters: dict[str, float]) -> None:
        """Changes that come too close together to be told apart on a logarithmic axis are merged."""
        if self.limits and parameters == self.limits[-1][1]:
            return
        if len(self.limits) > 2 and step - self.limits[-2][0] < _LEAST_SPACING * step:
            self.limits.pop()
        self.limits.append((step, parameters))


class _Shielded(Unshielded):
    def __init__(self, job: Job, settings: LjslSettings, options: ShieldSettings, monitor: Path) -> None:
        shield, actions = _load_shield(options, monitor), options.actions
        super().__init__(job, settings)
        self.bounds = safe_bounds(read_entry(options.model, shield.theorem.entry).problem, shield.constants)
        self.shield, self.actions, self.log = shield, actions, _Log()
        self.action_names = actions or self.action_names or shield.actions
        self.log.note_limits(0, shield.parameters)
        with job.make_env() as env:
            self.true_limits = dict(declared(env, "true_limits") or {})

    def advance(self) -> Row | None:
        try:
            return super().advance()
        except ModelViolation as violation:
            fault = self.settings.fault
            if not fault or self.learning.steps < fault.step or violation.source == "init":
                raise
            return None

    def learn(self, env: Env, steps: int) -> None:
        shielded = ShieldedEnv(env, self.shield, self.actions)
        self.shield, known = shielded.shield, self.shield.violations
        try:
            super().learn(Amended(shielded, self._note_step), steps)
        finally:
            self._count_violations(self.shield, known)

    def evaluate(self, env: Env, seeds: range) -> Row:
        """The wrapper has its own copy of the shield, so training learns nothing from an evaluation."""
        number = len(self.curve) + 1
        shielded = ShieldedEnv(env, self.shield.copy(share=1 / (number * (number + 1))), self.actions)
        try:
            row = super().evaluate(shielded, seeds)
        finally:
            self._count_violations(shielded.shield, self.shield.violations)
        for episode in self.episodes:
            episode["bounds"] |= {name: pair for name, pair in self.bounds.items() if name in episode["state"]}
        return row | {"interventions": self.log.interventions, **self._named_limits()}

    def finish(self) -> dict[str, Any]:
        findings, log = super().finish(), self.log
        findings["metrics"] |= {
            "interventions": log.interventions,
            "intervention_rate": log.interventions / self.learning.steps,
            "fallbacks": log.fallbacks,
            "violations": log.violations,
            **self._named_limits(),
        }
        findings["traces"] |= {"limits": log.limits, "true_limits": self.true_limits}
        if log.violation_step is not None:
            findings["metrics"]["violation_step"] = log.violation_step
        return findings | {"guarantee": self.shield.guarantee if not log.violations else NO_GUARANTEE}

    def agent(self) -> ShieldedAgent:
        return replace(super().agent(), shield=self.shield, actions=self.actions)

    def state(self) -> State:
        return super().state() | asdict(self.log) | {"shield": self.shield.dumps()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.shield = Shield.loads(state["shield"])
        self.log = _Log(**{part.name: state[part.name] for part in fields(_Log)})

    def upgrade(self, saved: State) -> State:
        if (step := saved["log"]["violation_step"]) is not None:
            self._tell_of_violation(step, saved["log"]["violation"])
        return super().upgrade(saved)

    def _note_step(self, step: Step) -> Step:
        report, log = step[-1]["shield"], self.log
        log.interventions += report["intervened"]
        log.fallbacks += report["fallback"]
        log.note_limits(self.learning.steps, report["parameters"])
        if report["violation"]:
            self._note_first_violation(self.shield)
        return step

    def _count_violations(self, shield: Shield, known: int) -> None:
        """Take in those that `shield` has seen beyond the first `known`."""
        self.log.violations += shield.violations - known
        if shield.violations > known:
            self._note_first_violation(shield)

    def _note_first_violation(self, shield: Shield) -> None:
        if self.log.violation_step is None:
            self.log.violation_step, self.log.violation = self.learning.steps, str(shield.first_violation)
            self._tell_of_violation(self.log.violation_step, self.log.violation)

    def _tell_of_violation(self, step: int, violation: str) -> None:
        mode = self.shield.on_violation
        sequel = "The run stopped there" if mode == "stop" else f"The run went on ({mode})"
        self.note(f"Model violation at step {step}: {violation}. {sequel}.")

    def _named_limits(self) -> dict[str, float]:
        return {f"limit.{name}": value for name, value in self.shield.parameters.items()}
