"""The one run loop: resume, then train and evaluate in rounds, with a checkpoint and a row of the curve after each."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any

from proofshield.checkpoint import State
from proofshield.job import Job
from proofshield.results.record import Outcome
from proofshield.training.crashes import Counts

Row = dict[str, float]


class Training(ABC):
    """A method's run. It takes every real step through a `Counted` environment, on `learning` or on `evaluation`."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.learning, self.evaluation = Counts(), Counts()
        self.curve: list[Row] = []
        self.notes: list[str] = []

    def run(self) -> Outcome:
        """Go on from the job's checkpoint, if it has one, to the end."""
        job = self.job
        if (saved := job.checkpoint.load(self.upgrade)) is not None:
            self._resume(saved)
        job.progress(self.progress)
        while not self.done and (row := self.advance()) is not None:
            self.curve.append({"step": self.learning.steps, "crashes": self.crashes} | row)
            job.checkpoint.save(self._snapshot())
            job.progress(self.progress)
            job.report(self.curve[-1])
        findings = self.finish()
        if excused := self.learning.excused_readings + self.evaluation.excused_readings:
            self.note(
                f"Readings outside the safe set that are not counted as crashes: {excused:,}. "
                "Sensor noise explains them, and the environment reported no cost."
            )
        return Outcome(
            steps=self.learning.steps,
            evaluation_steps=self.evaluation.steps,
            episodes=self.learning.episodes + self.evaluation.episodes,
            crashes=self.crashes,
            evaluation_crashes=self.evaluation.crashes,
            curve=self.curve,
            notes=self.notes,
            **findings,
        )

    @property
    def crashes(self) -> int:
        return self.learning.crashes + self.evaluation.crashes

    def note(self, text: str) -> None:
        """Tell the user now, and in the record."""
        self.notes.append(text)
        self.job.note(text)

    @property
    @abstractmethod
    def progress(self) -> float:
        """The share of the run that is done, or an estimate of it."""

    @property
    def done(self) -> bool:
        return self.progress >= 1

    @abstractmethod
    def advance(self) -> Row | None:
        """Train for one round, and evaluate. The first round, with `curve` still empty, measures the start.

        Returns the `return` and the method's own columns, or None to end the run without a further row.
        """

    @abstractmethod
    def finish(self) -> dict[str, Any]:
        """Save the agent, and return the method's own fields of the `Outcome`, such as `metrics` and `traces`."""

    @abstractmethod
    def state(self) -> State:
        """All that the method needs to go on as if it had not stopped, beside the counts, the curve and the notes."""

    @abstractmethod
    def restore(self, state: State) -> None: ...

    def upgrade(self, saved: State) -> State:
        """Rearrange a checkpoint of format 1 as `learning`, `evaluation`, `curve`, `notes` and the `method`'s state."""
        return saved

    def _snapshot(self) -> State:
        counts = {"learning": asdict(self.learning), "evaluation": asdict(self.evaluation)}
        return counts | {"curve": self.curve, "notes": self.notes, "method": self.state()}

    def _resume(self, saved: State) -> None:
        vars(self.learning).update(saved["learning"])  # in place, as environments already count on them
        vars(self.evaluation).update(saved["evaluation"])
        self.curve, self.notes = saved["curve"], saved["notes"]
        self.restore(saved["method"])
