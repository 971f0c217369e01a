"""Training a learner from scratch with no protection. A shielded run adds to this one, so the two compare fairly."""

from contextlib import closing
from statistics import fmean
from typing import Any

from proofshield.checkpoint import State
from proofshield.job import Job
from proofshield.learners.spaces import flattened
from proofshield.ljsl.agent import ShieldedAgent
from proofshield.ljsl.settings import LjslSettings
from proofshield.results.record import Outcome
from proofshield.training.crashes import Counted, Counts
from proofshield.training.environment import Amended, Env, Step
from proofshield.training.episodes import Traced, play
from proofshield.training.loop import Row, Training

_TRACED_EPISODES = 3
_FIRST_EVALUATION_SEED = 2**31
"""Above all seeds of training episodes."""


def train(job: Job, settings: LjslSettings) -> Outcome:
    return Unshielded(job, settings).run()


class Unshielded(Training):
    def __init__(self, job: Job, settings: LjslSettings) -> None:
        super().__init__(job)
        self.settings = settings
        self.crash_steps: list[int] = []
        """For each crash in training, its step."""
        self.episodes: list[dict[str, Any]] = []
        """Traces from the latest evaluation."""
        with job.make_env() as env:
            self.learner = job.make_learner(flattened(env), settings.learner_settings)
            self.spaces = env.observation_space, env.action_space
            self.action_names = declared(env, "model_actions")
        if fault := settings.fault:
            self.note(f"The environment is changed on purpose after step {fault.step}: {fault.env_args}.")

    @property
    def progress(self) -> float:
        return self.learning.steps / self.settings.steps

    def advance(self) -> Row | None:
        settings, fault = self.settings, self.settings.fault
        until = min(len(self.curve) * settings.evaluate_every, settings.steps)
        if fault and self.learning.steps < fault.step < until:
            self._learn_until(fault.step)
        self._learn_until(until)
        return self._evaluate()

    def finish(self) -> dict[str, Any]:
        self.agent().save(self.job.agent_path)
        metrics: dict[str, float] = {}
        traces: dict[str, Any] = {"crash_steps": self.crash_steps, "episodes": self.episodes}
        if "success" in self.curve[-1]:
            metrics["success_rate"] = self.curve[-1]["success"]
        if (unsafe_steps := self.learning.unsafe_steps + self.evaluation.unsafe_steps) > self.crashes:
            metrics["unsafe_steps"] = unsafe_steps
        if fault := self.settings.fault:
            traces["fault_step"] = fault.step
        return {"metrics": metrics, "traces": traces}

    def agent(self) -> ShieldedAgent:
        return ShieldedAgent(self.learner, self.settings.learner_settings, *self.spaces, state=self.job.state)

    def state(self) -> State:
        return {"learner": self.learner.state(), "crash_steps": self.crash_steps, "episodes": self.episodes}

    def restore(self, state: State) -> None:
        self.learner.restore(state["learner"])
        self.crash_steps, self.episodes = state["crash_steps"], state["episodes"]

    def upgrade(self, saved: State) -> State:
        learning, evaluation = (counts | {"unsafe_steps": counts["crashes"]} for counts in saved["counts"])
        log = saved["log"]
        method = log | {"learner": saved["trainer"], "shield": saved["shield"]}
        counts = {"learning": learning, "evaluation": evaluation}
        return counts | {"curve": log["curve"], "notes": self.notes, "method": method}

    def learn(self, env: Env, steps: int) -> None:
        self.learner.learn(flattened(env), steps)

    def evaluate(self, env: Env, seeds: range) -> Row:
        traced, self.episodes, played = Traced(env), [], []
        for seed in seeds[:_TRACED_EPISODES]:
            played.append(play(flattened(traced), self.learner.act, seed))
            self.episodes.append(traced.trace(self.action_names) | {"seed": seed, "scene": _scene(env.unwrapped, seed)})
        played += [play(flattened(env), self.learner.act, seed) for seed in seeds[_TRACED_EPISODES:]]
        row = {"return": fmean(episode.total_reward for episode in played)}
        if all("is_success" in episode.last_info for episode in played):
            row["success"] = fmean(bool(episode.last_info["is_success"]) for episode in played)
        return row

    def _learn_until(self, step: int) -> None:
        with Amended(self._make_env(self.learning, step), self._note_crash) as env:
            self.learn(env, step - self.learning.steps)

    def _evaluate(self) -> Row:
        settings, step = self.settings, self.learning.steps
        count = (step == settings.steps and settings.final_episodes) or settings.evaluation_episodes
        first = _FIRST_EVALUATION_SEED * (self.job.seed + 1)
        with closing(self._make_env(self.evaluation, step)) as env:
            return self.evaluate(env, range(first, first + count))

    def _make_env(self, counts: Counts, step: int) -> Env:
        fault = self.settings.fault
        return Counted(self.job.make_env(**(fault.env_args if fault and step > fault.step else {})), counts)

    def _note_crash(self, step: Step) -> Step:
        if step[-1]["crash"]:
            self.crash_steps.append(self.learning.steps)
        return step


def declared(env: Env, name: str) -> Any:
    """An optional attribute of the environment or of a wrapper around it."""
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def _scene(env: Env, seed: int) -> Any:
    """What stands on the field at the start of an episode, if the environment can tell."""
    if not hasattr(env, "scene"):
        return None
    env.reset(seed=seed)
    return env.scene()
