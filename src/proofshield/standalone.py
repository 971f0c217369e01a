"""One run of one task, method and seed, in this process and without Snakemake."""

import hashlib
import json
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from proofshield.agents import Agent, load_agent
from proofshield.config import Config
from proofshield.errors import ProofshieldError
from proofshield.job import Job
from proofshield.methods import PRETRAINING, Method, methods_of
from proofshield.pipeline.config_layers import load_config
from proofshield.pipeline.location import find_model
from proofshield.pipeline.provenance import hardware, packages
from proofshield.results.record import Outcome, Run

Report = Callable[[Mapping[str, float]], None]


@dataclass(frozen=True)
class Trained:
    directory: Path
    """Holds `agent.pt` and `run.json`, and `proof/` or `pretraining/` if the method needs one."""
    run: Run
    pretraining: Run | None = None
    """Its crashes are not among those of `run`."""

    @property
    def outcome(self) -> Outcome:
        return self.run.outcome

    @cached_property
    def agent(self) -> Agent:
        return load_agent(self.directory)


def train(
    task: str | Mapping[str, Any],
    method: str,
    seed: int = 0,
    *,
    directory: str | Path | None = None,
    configfile: str | Path | None = None,
    device: str | None = None,
    resume: bool = False,
    report: Report = lambda row: None,
    **task_keys: Any,
) -> Trained:
    """Prove or pretrain as the method needs, and train. The outcome is the one that the workflow gets.

    Args:
        task: The name of a built-in task or of one in `./config.yaml` or `configfile`, or a task's settings.
        directory: Where the run is kept. By default a new temporary one, which is not deleted.
        resume: Go on from a checkpoint in `directory` that has the same settings. Edits of code are not noticed.
        report: Called with each row of the training curve.
        task_keys: They override the task's settings, as in `ljsl={"steps": 500}`.
    """
    name, own = (task, {}) if isinstance(task, str) else ("task", task)
    layer: dict[str, Any] = {"tasks": {name: {**own, **task_keys, "methods": [method], "seeds": [seed]}}}
    layer |= {"device": device} if device else {}
    with _as_in_a_job():
        assignments = [f"{key}={json.dumps(value, default=_as_json)}" for key, value in layer.items()]
        config = load_config([Path(configfile)] if configfile else [], assignments)
        place = Path(directory or tempfile.mkdtemp(prefix="proofshield-")).absolute()
        if (place / "run.json").exists():
            raise ProofshieldError(f"{place} holds a finished run. Open it with load_agent, or name another directory")
        return _Runner(config, name, int(seed), resume).train(methods_of(config.tasks[name])[method], place, report)


@dataclass(frozen=True)
class _Runner:
    config: Config
    task: str
    seed: int
    resume: bool

    def train(self, method: Method, directory: Path, report: Report) -> Trained:
        settings = self._settings(method)
        proof: dict[str, str] = {}
        prerequisite = pretraining = None
        if method.prerequisite == "monitor":
            prerequisite, proof = self._make_monitor(settings["shield"], directory / "proof")
        elif method.prerequisite == "pretraining":
            pretraining = self._pretrain(directory / "pretraining")
            prerequisite = directory / "pretraining" / "agent.pt"

        inputs = json.dumps([settings, proof, pretraining and pretraining.config], sort_keys=True)
        fingerprint = hashlib.sha256(inputs.encode()).hexdigest()
        callbacks = {"report": report, "note": logging.getLogger("proofshield").warning}
        job = Job.from_settings(
            settings, self.seed, directory, device=settings["device"], fingerprint=fingerprint, **callbacks
        )
        if not self.resume:
            job.checkpoint.path.unlink(missing_ok=True)
        start, cpu_start = time.monotonic(), time.process_time()
        outcome = job.train(method.call, settings, prerequisite)
        run = Run(
            task=self.task,
            method=method.name,
            seed=self.seed,
            seconds=time.monotonic() - start,
            cpu_seconds=time.process_time() - cpu_start,
            outcome=outcome,
            config=settings,
            proof=proof,
            packages=packages(),
            hardware=hardware(job.device),
        )
        run.save(directory / "run.json")
        job.checkpoint.path.unlink(missing_ok=True)
        return Trained(directory, run, pretraining)

    def _settings(self, method: Method) -> dict[str, Any]:
        task = self.config.tasks[self.task]
        wanted = method.device(task, self.config.device)
        if wanted == "cuda" and not torch.cuda.is_available():
            raise ProofshieldError(
                "`device` is cuda, but torch finds no GPU. Install a CUDA build of torch, or use cpu"
            )
        device = "cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu"
        return {"task": self.task, "method": method.name, "seed": self.seed, "device": device} | method.settings(task)

    def _pretrain(self, directory: Path) -> Run:
        record = directory / "run.json"
        if self.resume and record.exists() and (run := Run.load(record)).config == self._settings(PRETRAINING):
            return run
        return self.train(PRETRAINING, directory, lambda row: None).run

    def _make_monitor(self, shield: dict[str, Any], directory: Path) -> tuple[Path, dict[str, str]]:
        """Return the monitor file and where it came from. `shield` gets the path at which its model was found."""
        from proofshield.shield.store import write_monitor
        from proofshield.verify.stage import RECORD, prove

        name, model, monitor = shield["model"], find_model(shield["model"]), directory / "monitor.json"
        reuse = self.config.proofs.backend == "z3"  # The cache does not hold the files that KeYmaera X writes.
        record = prove(model, shield["entry"], self.config.proofs, directory, reuse=reuse, may_assume=True)
        roles = (shield[key] for key in ("for_each", "actions", "fallback", "hidden"))
        write_monitor(model, directory / RECORD, monitor, *roles)
        shield["model"] = str(model)
        return monitor, {"model": name, "sha256": record.model_sha256, "judge": " and ".join(record.judges)}


@contextmanager
def _as_in_a_job() -> Iterator[None]:
    """Users' modules are found in the working directory, and torch has one thread, as its rounding depends on that."""
    threads, here = torch.get_num_threads(), str(Path.cwd())
    torch.set_num_threads(1)
    sys.path.insert(0, here)
    try:
        yield
    finally:
        sys.path.remove(here)
        torch.set_num_threads(threads)


def _as_json(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ProofshieldError(f"a setting cannot be {value!r:.80}. Name a function or a class as 'module:name'")
