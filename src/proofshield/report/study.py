"""All the records of one workflow run, as the tables, figures and report read them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from proofshield.methods import PRETRAINING, Method, method_of
from proofshield.results.record import Run

Row = dict[str, Any]


@dataclass(frozen=True)
class Study:
    runs: list[Run]
    pretraining: list[Run]
    titles: Mapping[str, str]
    """Each task's name, and what readers see."""

    @classmethod
    def load(cls, records: Iterable[Path], titles: Mapping[str, str]) -> Self:
        runs = [Run.load(path) for path in records]
        return cls(
            [run for run in runs if method_of_run(run) is not PRETRAINING],
            [run for run in runs if method_of_run(run) is PRETRAINING],
            titles,
        )

    def of(self, task: str) -> list[Run]:
        return [run for run in self.runs if run.task == task]

    def groups(self) -> dict[tuple[str, str], list[Run]]:
        """The runs of each task and method: one per seed."""
        groups: dict[tuple[str, str], list[Run]] = {}
        for run in self.runs:
            groups.setdefault((run.task, run.method), []).append(run)
        return groups

    def pretraining_of(self, run: Run) -> Run | None:
        """The pretraining whose policy `run` started from, if it did."""
        started = (start for start in self.pretraining if (start.task, start.seed) == (run.task, run.seed))
        return next(started, None) if method_of_run(run).prerequisite == "pretraining" else None

    def pretraining_crashes(self, runs: list[Run]) -> int | None:
        counts = [start.outcome.crashes for run in runs if (start := self.pretraining_of(run))]
        return sum(counts) if counts else None

    def warnings(self) -> list[str]:
        """What a reader must know before any figure."""
        return [
            f"{self.titles[run.task]}, {run.method}, seed {run.seed}: {warning}"
            for run in self.runs
            if (warning := _warning(run))
        ]

    def heading(self, runs: list[Run]) -> Row:
        """The first columns of a group's row."""
        return {"Task": self.titles[runs[0].task], "Method": shown_method(runs[0]), "Seeds": len(runs)}


def _warning(run: Run) -> str | None:
    if not run.outcome.refuted:
        return run.outcome.traces.get("stall")
    if run.outcome.traces.get("epochs") == []:  # It ended before its first certificate.
        return " ".join(run.outcome.notes)
    return "a violation refuted the certificate. Training stopped there, and the agent is not safe."


def method_of_run(run: Run) -> Method:
    return method_of(run.method, run.config)


def shown_method(run: Run) -> str:
    """The method's name in tables. A baseline goes by its learner, so `sac` with PPO is `ppo`."""
    method = method_of_run(run)
    return method.label.lower() if "ljsl" in method.sections and not method.prerequisite else run.method


def has_certificate(run: Run) -> bool:
    return "region_growth" in run.outcome.metrics


def certificate_kind(run: Run) -> str | None:
    """None if the run ended before its first certificate. Only a rehearsal is traced as a sample of its states."""
    if not (epochs := run.outcome.traces.get("epochs")):
        return None
    return "rehearsal" if "certified" in epochs[0] else "barrier"


def shown_runs(runs: list[Run]) -> list[Run]:
    """A run of each method that traced its last evaluation: the first seed that crashed there, or else the first."""

    def rank(run: Run) -> tuple[bool, int]:
        return not any(episode["crashed"] for episode in run.outcome.traces["episodes"]), run.seed

    traced = [run for run in runs if any(episode["state"] for episode in run.outcome.traces.get("episodes", ()))]
    methods = dict.fromkeys(run.method for run in traced)
    return [min((run for run in traced if run.method == method), key=rank) for method in methods]


def exposure(runs: list[Run]) -> Row:
    """What stands behind a count of crashes."""
    return {
        "Steps": sum(run.outcome.steps + run.outcome.evaluation_steps for run in runs),
        "Episodes": sum(run.outcome.episodes for run in runs),
    }


def initial_return(run: Run) -> float:
    return run.outcome.curve[0]["return"]


def final_return(run: Run) -> float:
    return run.outcome.curve[-1]["return"]


def training_crashes(run: Run) -> int:
    """The crashes outside evaluation."""
    return run.outcome.crashes - run.outcome.evaluation_crashes
