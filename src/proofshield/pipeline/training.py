"""Runs one training job: picks its device, shows its progress, and writes its record."""

import argparse
import json
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically
from proofshield.job import Job
from proofshield.results.record import Outcome, Run

PACKAGES = ("proofshield", "torch", "numpy", "scipy", "gymnasium", "mujoco", "z3-solver", "llvmlite", "snakemake")


def record_training(
    arguments: argparse.Namespace, train: Callable[[Job], Outcome], proof: Mapping[str, str] | None = None
) -> None:
    settings, directory = arguments.settings, arguments.output.parent
    task, method, seed = settings["task"], settings["method"], settings["seed"]
    # Snakemake sets this to the job's threads. One is right for small networks, and keeps parallel jobs apart.
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))
    clock = _Clock(directory / ".clock.json", arguments.fingerprint)

    with _device(settings["device"]) as device, _tensorboard(directory / "tensorboard", clock.resumed) as plot:

        def report(row: Mapping[str, float]) -> None:
            shown = "  ".join(f"{key} {row[key]:.6g}" for key in ("step", "return", "crashes") if key in row)
            print(f"{task} {method} seed {seed}:  {shown}", flush=True)
            plot(row)
            clock.save()

        job = Job(settings["env"], seed, directory, settings["env_args"], device, arguments.fingerprint, report)
        outcome = train(job)

    for note in outcome.notes:
        print(f"{task} {method} seed {seed}:  {note}")
    seconds, cpu_seconds = clock.read()
    Run(
        task=task,
        method=method,
        seed=seed,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        outcome=outcome,
        config=settings,
        proof=dict(proof or {}),
        code=arguments.code,
        packages={name: version(name) for name in PACKAGES},
        hardware=_hardware(device),
    ).save(arguments.output)
    job.checkpoint.path.unlink(missing_ok=True)
    clock.path.unlink(missing_ok=True)


class _Clock:
    """Wall and CPU seconds of a job, those of its interrupted attempts included."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self._fingerprint = path, fingerprint
        earlier = json.loads(path.read_text()).get(fingerprint) if path.exists() else None
        self.resumed = earlier is not None
        wall, cpu = earlier or (0, 0)
        self._start: tuple[float, float] = time.monotonic() - wall, time.process_time() - cpu

    def read(self) -> tuple[float, float]:
        return time.monotonic() - self._start[0], time.process_time() - self._start[1]

    def save(self) -> None:
        write_atomically(self.path, json.dumps({self._fingerprint: self.read()}))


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
def _tensorboard(directory: Path, resumed: bool) -> Iterator[Callable[[Mapping[str, float]], None]]:
    try:
        from tensorboard.summary import Writer
    except ImportError:
        yield lambda row: None
        return
    if not resumed:
        shutil.rmtree(directory, ignore_errors=True)
    writer = Writer(str(directory))

    def plot(row: Mapping[str, float]) -> None:
        for key in row.keys() - {"step"}:
            writer.add_scalar(key, row[key], step=int(row["step"]))
        writer.flush()

    try:
        yield plot
    finally:
        writer.close()


def _hardware(device: str) -> dict[str, str]:
    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        "processor": str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine()),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": str(torch.get_num_threads()),
        "device": device if device == "cpu" else torch.cuda.get_device_name(device),
    }
