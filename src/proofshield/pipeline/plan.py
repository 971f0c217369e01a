"""From a configuration to jobs. A job's fingerprint covers all that its result depends on, and nothing else."""

import hashlib
import importlib
import json
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym

from proofshield.config import CRABS_METHODS, Config
from proofshield.errors import ProofshieldError
from proofshield.ljsl.settings import ShieldSettings
from proofshield.pipeline import stamps
from proofshield.pipeline.code_hash import code_hash, digest
from proofshield.pipeline.devices import count_cards, gains_from_gpu
from proofshield.pipeline.location import ROOT

SCRIPTS = ROOT / "workflow" / "scripts"

PROOF = "results/proofs/{model}/proof.json"
MONITOR = "results/monitors/{model}.json"
PRETRAINING = "results/pretraining/{task}/{seed}/run.json"
RUN = "results/runs/{task}/{method}/{seed}/run.json"
RUNS_TABLE = "results/tables/runs.csv"
FIGURES = "results/figures/index.json"
ANIMATION = "results/animations/{task}.gif"
REPORT = "results/report.html"

Inputs = dict[str, list[str]]


@dataclass(frozen=True)
class Step:
    """One job."""

    stage: str
    """The name of its rule and of its script."""
    output: Path
    inputs: Inputs
    settings: dict[str, Any]
    code: str
    fingerprint: str

    @property
    def job(self) -> str:
        """What the script is told."""
        return json.dumps({"settings": self.settings, "code": self.code, "fingerprint": self.fingerprint})

    @property
    def is_current(self) -> bool:
        return stamps.is_current(self.output, self.fingerprint)

    @property
    def gpus(self) -> int:
        return int(self.settings["device"] == "cuda" or (self.settings["device"] == "auto" and count_cards() > 0))


class Plan:
    """Every job of a configuration, by its main output. Making one finds missing models and environments."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.steps: dict[str, Step] = {}
        runs = [self._run(*run) for run in config.runs()]
        records = [*runs, *self.outputs("pretrain")]
        proofs = self.outputs("check_proof")
        titles = {"titles": {name: task.title or name for name, task in config.tasks.items()}}

        self._add("write_tables", RUNS_TABLE, titles, records=records, proofs=proofs)
        self._add("plot", FIGURES, titles, records=records)
        for task, method, seed in config.runs():
            if method == "crabs" and config.tasks[task].animate:
                record = RUN.format(task=task, method=method, seed=seed)
                self._add("animate", ANIMATION.format(task=task), {}, record=[record])
        self._add(
            "write_report",
            REPORT,
            titles,
            records=records,
            proofs=proofs,
            figures=[FIGURES],
            animations=self.outputs("animate"),
        )

    def outputs(self, *stages: str) -> list[str]:
        return [output for output, step in self.steps.items() if step.stage in stages]

    def discard_stale(self, *stages: str) -> None:
        """Delete what these stages made under other settings."""
        for step in self.steps.values():
            if step.stage in stages and not step.is_current:
                stamps.discard(step.output)

    def tasks_pattern(self, stage: str) -> str:
        """A regular expression for the tasks that have jobs of a `stage`."""
        tasks = {step.settings["task"] for step in self.steps.values() if step.stage == stage}
        return "|".join(map(re.escape, sorted(tasks))) or "(?!)"

    def _run(self, name: str, method: str, seed: int) -> str:
        task = self.config.tasks[name]
        output = RUN.format(task=name, method=method, seed=seed)
        modules = _modules(task.env)
        job = {"task": name, "method": method, "seed": seed, "env": task.env, "env_args": task.env_args}
        job["device"] = "cuda" if self.config.device == "cuda" else "cpu"

        if task.ljsl is None or method in CRABS_METHODS:
            start = job | task.model_dump(mode="json", include={"safety", "pretraining"})
            pretraining = PRETRAINING.format(task=name, seed=seed)
            self._add("pretrain", pretraining, start | {"method": "pretraining"}, modules)
            stage = "train_crabs" if method in CRABS_METHODS else "train_baseline"
            job = start | task.model_dump(mode="json", include={"crabs"})
            if method in CRABS_METHODS:
                job["device"] = "cpu"  # its many small, dependent operations have no GPU path
            policy = pretraining.replace("run.json", "agent.pt")
            return self._add(stage, output, job, modules, pretraining=[pretraining], policy=[policy])

        job["ljsl"] = task.ljsl.model_dump(mode="json")
        if gains_from_gpu(task.ljsl.sac):
            job["device"] = self.config.device
        if (shield := task.shields.get(method)) is None:
            return self._add("train_ljsl", output, job, modules, model=[], proof=[], monitor=[])
        job["shield"] = shield.model_dump(mode="json")
        return self._add("train_ljsl", output, job, modules, **self._monitor(shield))

    def _monitor(self, shield: ShieldSettings) -> Inputs:
        path = _find_model(shield.model)
        name = _model_name(shield)
        wanted = {"model": shield.model, "entry": shield.entry, "sha256": _sha256(path)}
        judges = {"proofs": self.config.proofs.model_dump(mode="json")}
        model = [str(path)]
        proof = [self._add("check_proof", PROOF.format(model=name), wanted | judges, model=model)]
        output = MONITOR.format(model=".".join([name, *map(_plain, shield.for_each)]))
        monitor = [self._add("generate_monitor", output, {"for_each": shield.for_each}, model=model, proof=proof)]
        return {"model": model, "proof": proof, "monitor": monitor}

    def _add(
        self, stage: str, output: str, settings: dict[str, Any], modules: tuple[str, ...] = (), **inputs: list[str]
    ) -> str:
        if output not in self.steps:
            code = code_hash(SCRIPTS / f"{stage}.py", modules)
            earlier = [
                self.steps[path].fingerprint for paths in inputs.values() for path in paths if path in self.steps
            ]
            fingerprint = digest(json.dumps(settings), code, *earlier)
            self.steps[output] = Step(stage, Path(output), inputs, settings, code, fingerprint)
        return output


def _model_name(shield: ShieldSettings) -> str:
    """The file's own name for a model in proofs/. Any other gets a suffix, so that no two share their outputs."""
    stem = _plain(Path(shield.model).stem)
    usual = shield.model == f"proofs/{stem}.kyx" and shield.entry is None
    return stem if usual else f"{stem}-{digest(shield.model, str(shield.entry))[:8]}"


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "-", text)[:40]


def _find_model(name: str) -> Path:
    for path in Path(name), ROOT / name:
        if path.is_file():
            return path
    raise ProofshieldError(f"the model {name} does not exist")


@cache
def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _modules(env: str) -> tuple[str, ...]:
    """The modules that register and define an environment."""
    module, _, name = env.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    try:
        if module:
            importlib.import_module(module)
        entry = gym.spec(name).entry_point
    except (ImportError, SyntaxError, gym.error.Error) as error:
        raise ProofshieldError(f"cannot find the environment {env}: {error}") from error
    defining = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return tuple(filter(None, [module, defining]))
