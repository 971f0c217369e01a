"""Training SAC behind a shield, or without one for comparison."""

from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym

from proofshield.checkpoint import State
from proofshield.errors import ProofshieldError
from proofshield.job import Job
from proofshield.ljsl.agent import ShieldedAgent
from proofshield.ljsl.log import Counted, Counts, Log, sketch
from proofshield.ljsl.settings import LjslSettings, ShieldSettings
from proofshield.results.record import Outcome
from proofshield.sac.trainer import Trainer, evaluate
from proofshield.shield.core import Shield
from proofshield.shield.errors import ModelViolation
from proofshield.shield.wrapper import ShieldedEnv

_SKETCHED_EPISODES = 3
_FIRST_EVALUATION_SEED = 2**31
"""Above all seeds of training episodes."""


def train(job: Job, settings: LjslSettings, shield: ShieldSettings | None, monitor: Path | None) -> Outcome:
    """Run a job to its end, from its checkpoint if it has one. `monitor` is the monitor file of the shield's model."""
    run = _Run(job, settings, _load_shield(shield, monitor) if shield else None, shield.actions if shield else None)
    if saved := job.checkpoint.load():
        run.restore(saved)
    evaluations = {*range(0, settings.steps, settings.evaluate_every), settings.steps}
    pauses = sorted(evaluations | ({settings.fault.step} if settings.fault else set()))
    stopped = False
    try:
        for step in (step for step in pauses if not saved or step > run.trainer.steps):
            run.train_until(step)
            if step in evaluations:
                job.report(run.evaluate())
            job.checkpoint.save(run.state())
    except ModelViolation as violation:
        if not settings.fault or run.training.steps < settings.fault.step or violation.source == "init":
            raise
        stopped = True
    space = run.trainer.env.action_space
    assert isinstance(space, gym.spaces.Box)
    ShieldedAgent(run.trainer.agent, space, run.shield, run.actions).save(job.agent_path)
    return run.outcome(stopped)


def _load_shield(settings: ShieldSettings, monitor: Path | None) -> Shield:
    if monitor is None:
        raise ProofshieldError("a shielded run needs the monitor file of its model")
    options = settings.model_dump(include={"on_violation", "precision", "sensor_error"})
    shield = Shield.from_monitor(monitor, settings.model, settings.values, **options)
    if set(shield.theorem.for_each) != set(settings.for_each) or settings.entry not in (None, shield.theorem.entry):
        raise ProofshieldError(f"{monitor} was generated for another entry or for_each")
    return shield


class _Run:
    def __init__(
        self, job: Job, settings: LjslSettings, shield: Shield | None, actions: tuple[str, ...] | None
    ) -> None:
        self.job, self.settings, self.shield, self.actions = job, settings, shield, actions
        self.training, self.evaluation, self.log = Counts(), Counts(), Log()
        env = self._make_env(self.training, faulty=False)
        self.trainer = Trainer(env, settings.sac, job.seed, job.device)
        self.true_limits = dict(env.get_wrapper_attr("true_limits")) if env.has_wrapper_attr("true_limits") else {}
        env.close()
        if shield:
            self.log.note_limits(0, shield.parameters)

    def train_until(self, step: int) -> None:
        fault, log = self.settings.fault, self.log
        env = self.trainer.env = self._make_env(self.training, fault is not None and step > fault.step)
        shield = self.shield = env.shield if isinstance(env, ShieldedEnv) else None
        parameters, violations = (shield.parameters, shield.violations) if shield else ({}, 0)
        try:
            while self.training.steps < step:
                try:
                    info = self.trainer.step()
                finally:
                    if self.training.crashes > len(log.crash_steps):
                        log.crash_steps.append(self.training.steps)
                    if shield and shield.violations > violations:
                        log.note_violations(self.training.steps, shield, violations)
                        violations = shield.violations
                if shield:
                    report = info["shield"]
                    log.interventions += report["intervened"]
                    log.fallbacks += report["fallback"]
                    if report["parameters"] != parameters:
                        parameters = report["parameters"]
                        log.note_limits(self.training.steps, parameters)
        finally:
            self.trainer.end_episode()
            env.close()

    def evaluate(self) -> dict[str, float]:
        """Measure the policy behind a copy of the shield, so that training learns nothing from it."""
        settings, step = self.settings, self.training.steps
        count = settings.final_episodes if step == settings.steps else None
        first = _FIRST_EVALUATION_SEED * (self.job.seed + 1)
        seeds = range(first, first + (count or settings.evaluation_episodes))
        env = self._make_env(self.evaluation, settings.fault is not None and step > settings.fault.step)
        try:
            episodes = evaluate(env, self.trainer.act, seeds)
            shown = zip(episodes[:_SKETCHED_EPISODES], seeds, strict=False)
            self.log.episodes = [sketch(episode, _scene(env.unwrapped, seed)) for episode, seed in shown]
        finally:
            if self.shield and isinstance(env, ShieldedEnv):
                self.log.note_violations(step, env.shield, self.shield.violations)
            env.close()

        row = {
            "step": step,
            "return": fmean(episode.total_reward for episode in episodes),
            "crashes": self.training.crashes + self.evaluation.crashes,
        }
        if all("is_success" in episode.infos[-1] for episode in episodes):
            row["success"] = fmean(bool(episode.infos[-1]["is_success"]) for episode in episodes)
        if self.shield:
            row |= {"interventions": self.log.interventions, **_named_limits(self.shield)}
        self.log.curve.append(row)
        return row

    def state(self) -> State:
        return {
            "trainer": self.trainer.state(),
            "shield": self.shield.dumps() if self.shield else None,
            "counts": [asdict(self.training), asdict(self.evaluation)],
            "log": asdict(self.log),
        }

    def restore(self, state: State) -> None:
        self.trainer.restore(state["trainer"])
        self.shield = Shield.loads(state["shield"]) if state["shield"] else None
        self.training, self.evaluation = (Counts(**counts) for counts in state["counts"])
        self.log = Log(**state["log"])

    def outcome(self, stopped: bool) -> Outcome:
        log, fault, notes = self.log, self.settings.fault, []
        metrics: dict[str, float] = {}
        traces: dict[str, Any] = {"crash_steps": log.crash_steps, "episodes": log.episodes}
        if "success" in log.curve[-1]:
            metrics["success_rate"] = log.curve[-1]["success"]
        if fault:
            traces["fault_step"] = fault.step
            notes.append(f"The environment was changed on purpose after step {fault.step}: {fault.env_args}.")
        if self.shield:
            metrics |= {
                "interventions": log.interventions,
                "intervention_rate": log.interventions / self.training.steps,
                "fallbacks": log.fallbacks,
                "violations": log.violations,
                **_named_limits(self.shield),
            }
            traces |= {"limits": log.limits, "true_limits": self.true_limits}
        if self.shield and log.violation_step is not None:
            metrics["violation_step"] = log.violation_step
            sequel = "The run stopped there" if stopped else f"The run went on ({self.shield.on_violation})"
            notes.append(f"Model violation at step {log.violation_step}: {log.violation}. {sequel}.")
        return Outcome(
            steps=self.training.steps,
            evaluation_steps=self.evaluation.steps,
            episodes=self.training.episodes + self.evaluation.episodes,
            crashes=self.training.crashes + self.evaluation.crashes,
            evaluation_crashes=self.evaluation.crashes,
            curve=log.curve,
            metrics=metrics,
            notes=notes,
            traces=traces,
        )

    def _make_env(self, counts: Counts, faulty: bool) -> gym.Env[Any, Any]:
        changes = self.settings.fault.env_args if faulty and self.settings.fault else {}
        env = Counted(replace(self.job, env_args={**self.job.env_args, **changes}).make_env(), counts)
        return ShieldedEnv(env, self.shield, self.actions) if self.shield else env


def _named_limits(shield: Shield) -> dict[str, float]:
    return {f"limit.{name}": value for name, value in shield.parameters.items()}


def _scene(env: gym.Env[Any, Any], seed: int) -> Any:
    """What stands on the field at the start of an episode, if the environment can tell."""
    if not hasattr(env, "scene"):
        return None
    env.reset(seed=seed)
    return env.scene()
