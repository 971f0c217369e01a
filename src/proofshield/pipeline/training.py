"""Runs one training job: picks its device, shows its progress, and writes its record."""

import json
import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically
from proofshield.job import Job
from proofshield.pipeline.location import find_model
from proofshield.pipeline.provenance import hardware, packages
from proofshield.pipeline.work import Work
from proofshield.results.record import Run

_SHOWN_COLUMNS = {
    "step": "step {:.0f}",
    "return": "return {:.6g}",
    "crashes": "crashes {:.0f}",
    "epoch": "epoch {:.0f}",
    "volume": "set size {:.3g}",
    "replaced": "replaced {:.0%}",
    "steps_outside": "steps outside {:.0f}",
}
"""Those of a curve's row that the progress line shows, if the method has them."""


def record_training(work: Work) -> None:
    config = {key: value for key, value in work.settings.items() if key != "call"}
    directory, prerequisite = work.output.parent, next(iter(work.inputs["prerequisite"]), None)
    # Snakemake sets this to the job's threads. One is right for small networks, and keeps parallel jobs apart.
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))
    settings, proof = _with_model(config, prerequisite) if prerequisite and "shield" in config else (config, {})
    clock = _Clock(directory / ".clock.json")

    with _device(config["device"]) as device, _tensorboard(directory / "tensorboard") as plot:
        reporter = _Reporter(work.label, plot, clock)
        callbacks = {"report": reporter.report, "progress": reporter.progress, "note": reporter.note}
        job = Job.from_settings(settings, config["seed"], directory, device=device, fingerprint=work.key, **callbacks)
        outcome = job.train(work.settings["call"], settings, prerequisite)

    if outcome.refuted:
        uncertified = outcome.traces.get("epochs") == []
        cause = " ".join(outcome.notes) if uncertified else "a real violation refuted its certificate."
        work.alarms.append(f"UNSAFE: {work.label}: {cause} Do not use its agent.")
    seconds, cpu_seconds = clock.read()
    Run(
        task=config["task"],
        method=config["method"],
        seed=config["seed"],
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        outcome=outcome,
        config=config,
        proof=proof,
        code=work.code_digest(),
        packages=packages(),
        hardware=hardware(device),
    ).save(work.output)


def _with_model(config: dict[str, Any], monitor: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The settings with the path of the shield's model, and who proved that model."""
    name, header = config["shield"]["model"], json.loads(monitor.read_bytes())
    proof = {"model": name, "sha256": header["model_sha256"], "judge": " and ".join(header["judges"])}
    return config | {"shield": config["shield"] | {"model": str(find_model(name))}}, proof


class _Clock:
    """Wall and CPU seconds of a job, those of its interrupted attempts included."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._start = time.monotonic(), time.process_time()
        with suppress(OSError, ValueError, TypeError):  # A lost time is not worth a run.
            wall, cpu = json.loads(path.read_bytes())
            self._start = self._start[0] - wall, self._start[1] - cpu

    def read(self) -> tuple[float, float]:
        return time.monotonic() - self._start[0], time.process_time() - self._start[1]

    def save(self) -> None:
        write_atomically(self._path, json.dumps(self.read()))


@dataclass
class _Reporter:
    """Writes the lines of the job's log, which the console shows."""

    label: str
    plot: Callable[[Mapping[str, float]], None]
    clock: _Clock
    share: float = 0.0

    def progress(self, share: float) -> None:
        self.share = share

    def report(self, row: Mapping[str, float]) -> None:
        self.plot(row)
        self.clock.save()
        shown = [words.format(row[column]) for column, words in _SHOWN_COLUMNS.items() if column in row]
        self.note("  ".join([*shown, f"{self.share:.0%} done"]))

    def note(self, text: str) -> None:
        print(f"{self.label}:  {text}")


@contextmanager
def _device(wanted: str) -> Iterator[str]:
    """Hold a card that no other job of this workflow holds. Under Slurm a job sees only its own."""
    cards = 0 if wanted == "cpu" else torch.cuda.device_count()
    if cards == 0 and wanted == "cuda":
        raise ProofshieldError("`device` is cuda, but torch finds no GPU. Install a CUDA build of torch, or use cpu.")
    with ExitStack() as held:
        chosen = "cuda:0" if cards else "cpu"
        for card in range(cards if cards > 1 else 0):
            with suppress(Timeout):
                held.enter_context(FileLock(f".snakemake/{platform.node()}-gpu{card}.lock", blocking=False))
                chosen = f"cuda:{card}"
                break
        yield chosen


@contextmanager
def _tensorboard(directory: Path) -> Iterator[Callable[[Mapping[str, float]], None]]:
    try:
        from tensorboard.summary import Writer
    except ImportError:
        yield lambda row: None
        return
    writer = Writer(str(directory))

    def plot(row: Mapping[str, float]) -> None:
        for key in row.keys() - {"step"}:
            writer.add_scalar(key, row[key], step=int(row["step"]))
        writer.flush()

    try:
        yield plot
    finally:
        writer.close()
