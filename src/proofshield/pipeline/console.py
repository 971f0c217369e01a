"""What `proofshield run` shows while it runs: overall progress, a line for each running job, and notes.

Snakemake tells when jobs start and end. The rest is read from their logs, which works for a cluster's jobs too.
"""

import logging
import re
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import rich.console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from proofshield.pipeline.steps import Step

_POLL_SECONDS = 0.05
_MINOR_WEIGHT = 0.1
"""What a proof or a summary counts in the overall progress, where a run counts 1."""
_LEAST_SHARE_FOR_ESTIMATE = 0.02
_ROW = re.compile(r".*?:  (step .*)  (\d+)% done")
"""How a training job reports a row of its curve."""
_BOOKKEEPING = re.compile(
    "CalledProcessError|job execution failed|did not complete succ|of rule restore were not present"
    "|^Building DAG|^Assuming unrestricted|^host: "
)
"""What Snakemake says that tells nothing new. It reports a failed job several times over, with its command."""


def make_screen() -> rich.console.Console:
    """Users' text stays text, and long lines stay whole."""
    return rich.console.Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass
class Failure:
    step: Step
    log: str


@dataclass
class _Job:
    step: Step
    log: str
    bar: TaskID
    share: float = 0.0
    position: int = 0
    """The bytes of the log that have been shown."""
    in_traceback: bool = False


class Console:
    def __init__(self, steps: Mapping[str, Step], directory: Path, beside_snakemake: bool, quiet: bool) -> None:
        self.has_run = False
        """Whether Snakemake set out to run jobs, as opposed to drawing a graph, say."""
        self.was_interrupted = False
        self._remarks: list[str] = []
        """Snakemake's answer to an option such as --unlock, should it not set out to run jobs."""
        self.done: list[Step] = []
        self.failures: list[Failure] = []
        self._steps, self._directory, self._beside_snakemake, self._quiet = steps, directory, beside_snakemake, quiet
        self._screen = make_screen()
        self._is_live = self._screen.is_interactive and not (beside_snakemake or quiet)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(ratio=1)),
            console=self._screen,
            transient=True,
            expand=True,
        )
        self._overall = self._progress.add_task("All jobs", total=1, detail="")
        self._jobs: dict[int, _Job] = {}
        self._count, self._weight, self._started = 0, 0.0, time.monotonic()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._follower = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._follower.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._follower.join()
        if self._is_live:
            self._progress.stop()
        if self._remarks and not self.has_run:
            print(*self._remarks, sep="\n", file=sys.stderr)

    def register(self, name: str) -> None:
        """Become a logger plugin of Snakemake's."""
        console = self

        class LogHandler(LogHandlerBase):
            writes_to_stream = not console._beside_snakemake
            writes_to_file = needs_rulegraph = False
            has_filter = has_formatter = True

            def emit(self, record: logging.LogRecord) -> None:
                with console._lock:
                    console._handle(record)

        plugin: Any = SimpleNamespace(LogHandler=LogHandler)
        LoggerPluginRegistry().register_plugin(name, plugin)

    def _handle(self, record: Any) -> None:
        event, message = getattr(record, "event", None), record.getMessage()
        if event == LogEvent.RUN_INFO:
            self._begin(record.stats)
        elif event == LogEvent.JOB_INFO and record.log:
            step = self._steps[record.output[0].partition(" ")[0]]
            bar = self._progress.add_task(step.label, total=1 if step.trains else None, visible=False, detail="")
            self._jobs[record.jobid] = _Job(step, record.log[0], bar)
        elif event == LogEvent.JOB_FINISHED and record.job_id in self._jobs:
            self._end(record.job_id, succeeded=True)
        elif event == LogEvent.JOB_ERROR and record.jobid in self._jobs:
            self._end(record.jobid, succeeded=False, cause=record.rule_msg)
        elif message.startswith("Nothing to be done"):
            self.has_run = True
            if not self._beside_snakemake:
                self._say("Nothing to be done.")
        elif message.startswith("Terminating processes on user request"):
            self.was_interrupted = True
        elif event in (None, LogEvent.ERROR) and not (self._beside_snakemake or _BOOKKEEPING.search(message)):
            if record.levelno >= logging.WARNING:
                print(message, file=sys.stderr)
            elif not self.has_run:
                self._remarks.append(message)

    def _begin(self, counts: Mapping[str, int]) -> None:
        self.has_run, self._started = True, time.monotonic()
        weights = {step.rule: _weight(step) for step in self._steps.values()}
        self._count = sum(counts.get(rule, 0) for rule in weights)
        self._weight = sum(counts.get(rule, 0) * weight for rule, weight in weights.items())
        if restored := counts.get("restore"):
            self._say(f"Restoring {restored} of the outputs from results/.store.")
        elif not self._count:
            self._say("Nothing to be done.")
        if self._is_live:
            self._progress.start()

    def _end(self, number: int, succeeded: bool, cause: str | None = None) -> None:
        job = self._jobs.pop(number)
        self._read_log(job)
        self._progress.remove_task(job.bar)
        self.failures = [failure for failure in self.failures if failure.step != job.step]  # It was tried again.
        if succeeded:
            self.done.append(job.step)
            if not (self._is_live or self._quiet):
                self._say(f"{job.step.label}:  done. {self._standing()[1]}")
        elif not self.was_interrupted:
            self.failures.append(Failure(job.step, job.log))
            self._say(f"{job.step.label}:  failed. {(cause or '').strip()}".strip(), style="bold red")

    def _follow(self) -> None:
        while not self._closing.wait(_POLL_SECONDS * max(1, len(self._jobs) / 10)):
            with self._lock:
                for job in self._jobs.values():
                    self._read_log(job)
                share, standing = self._standing()
                self._progress.update(self._overall, completed=share, detail=standing)

    def _read_log(self, job: _Job) -> None:
        new = b""
        with suppress(OSError), (self._directory / job.log).open("rb") as log:
            self._progress.update(job.bar, visible=True)  # A job that waits in a cluster's queue has no log yet.
            log.seek(job.position)
            new = b"".join(log.read().rpartition(b"\n")[:2])
        job.position += len(new)
        for line in new.decode(errors="replace").splitlines():
            job.in_traceback |= line.startswith("Traceback (most recent call last)")
            if row := _ROW.fullmatch(line):
                job.share = int(row[2]) / 100
                self._progress.update(job.bar, completed=job.share, detail=row[1])
            if not (job.in_traceback or (row and (self._is_live or self._quiet))):
                self._say(line, style="red" if line.startswith("error: ") else None)

    def _standing(self) -> tuple[float, str]:
        """The share of the work that is done, and that in words."""
        ended = [*self.done, *(failure.step for failure in self.failures)]
        weight = sum(map(_weight, ended)) + sum(_weight(job.step) * job.share for job in self._jobs.values())
        share = min(1.0, weight / self._weight) if self._weight else 0.0
        words = f"{len(ended)} of {self._count} jobs"
        if share >= _LEAST_SHARE_FOR_ESTIMATE and len(ended) < self._count:
            words += f", about {_duration((time.monotonic() - self._started) * (1 - share) / share)} left"
        return share, words

    def _say(self, text: str, style: str | None = None) -> None:
        self._screen.print(text, style=style)


def _weight(step: Step) -> float:
    return 1.0 if step.trains else _MINOR_WEIGHT


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
