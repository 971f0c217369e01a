"""From a configuration to its steps, as the registry of methods lays them out."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from proofshield import methods
from proofshield.config import Config
from proofshield.ljsl.settings import ShieldSettings
from proofshield.pipeline.devices import count_cards
from proofshield.pipeline.location import find_model
from proofshield.pipeline.steps import ANIMATION, FIGURES, MONITOR, PRETRAINING, PROOF, REPORT, RUN, RUNS_TABLE, Step
from proofshield.results.digests import file_digest

_PROOF_LIMITS = {"timeout", "memory"}


def plan_steps(config: Config, image: str | None = None) -> dict[str, Step]:
    """Every job by its main output, each after those that it builds on. `image` is the container's file, if any."""
    return _Planner(config, image).steps


class _Planner:
    def __init__(self, config: Config, image: str | None) -> None:
        self._config = config
        self._image = image and file_digest(image)
        self.steps: dict[str, Step] = {}
        self._animated: dict[str, dict[str, list[str]]] = {}
        """For each task and kind of animation, the first run of each method."""
        seeds: dict[tuple[str, str], list[int]] = {}
        for task, method, seed in config.runs():
            seeds.setdefault((task, method), []).append(seed)
        runs = [run for (task, method), group in seeds.items() for run in self._add_runs(task, method, group)]
        for task, kinds in self._animated.items():
            shown = {"record": kinds.get("epochs") or kinds["episodes"]}
            self._add("animate", ANIMATION.format(task=task), f"{task} animation", {}, shown)

        records = [*runs, *self._outputs(methods.PRETRAINING.stage)]
        evidence = {"records": records, "proofs": self._outputs("check_proof")}
        titles = {"titles": {name: task.title or name for name, task in config.tasks.items()}}
        self._add("write_tables", RUNS_TABLE, "tables", titles, evidence)
        self._add("plot", FIGURES, "figures", titles, {"records": records})
        pictures = {"figures": [FIGURES], "animations": self._outputs("animate")}
        self._add("write_report", REPORT, "report", titles, evidence | pictures)

    def _add_runs(self, task_name: str, method_name: str, seeds: list[int]) -> list[str]:
        task = self._config.tasks[task_name]
        method = methods.methods_of(task)[method_name]
        monitor = self._add_monitor(task.shields[method_name]) if method.prerequisite == "monitor" else None
        settings, first_settings = self._settings(task_name, method), self._settings(task_name, methods.PRETRAINING)
        runs = []
        for seed in seeds:
            prerequisite = monitor
            if method.prerequisite == "pretraining":
                output = PRETRAINING.format(task=task_name, seed=seed)
                _, prerequisite = self._add_training(methods.PRETRAINING, output, first_settings, seed, None).outputs
            output = RUN.format(task=task_name, method=method_name, seed=seed)
            runs.append(self._add_training(method, output, settings, seed, prerequisite).output)
        if task.animate and method.animation:
            self._animated.setdefault(task_name, {}).setdefault(method.animation, []).append(runs[0])
        return runs

    def _settings(self, task_name: str, method: methods.Method) -> dict[str, Any]:
        task = self._config.tasks[task_name]
        device = method.device(task, self._config.device)
        if device == "auto" and not count_cards():
            device = "cpu"
        return {"task": task_name, "method": method.name, "device": device, "call": method.call} | method.settings(task)

    def _add_training(
        self, method: methods.Method, output: str, settings: dict[str, Any], seed: int, prerequisite: str | None
    ) -> Step:
        label = f"{settings['task']} {method.name} seed {seed}"
        inputs = {"prerequisite": [prerequisite] if prerequisite else []}
        step = Step(method.stage, "train", output, label, settings | {"seed": seed}, inputs, image=self._image)
        return self.steps.setdefault(output, step)

    def _add_monitor(self, shield: ShieldSettings) -> str:
        name, proofs = _model_name(shield), self._config.proofs
        model = {"model": shield.model, "digest": file_digest(find_model(shield.model))}
        judges = {"entry": shield.entry, "proofs": proofs.model_dump(mode="json", exclude=_PROOF_LIMITS)}
        limits = proofs.model_dump(include=_PROOF_LIMITS)
        proof = self._add("check_proof", PROOF.format(model=name), f"{shield.model} proof", model | judges, {}, limits)

        roles = shield.model_dump(mode="json", include={"actions", "fallback"})
        roles |= {"hidden": list(shield.hidden)} if shield.hidden else {}  # Without it, the name stays as released.
        suffix = [_short_digest(json.dumps(roles, sort_keys=True))] if any(roles.values()) else []
        output = MONITOR.format(model=".".join([name, *map(_plain, shield.for_each), *suffix]))
        settings = model | roles | {"for_each": list(shield.for_each)}
        return self._add("generate_monitor", output, f"{shield.model} monitors", settings, {"proof": [proof]})

    def _add(
        self,
        rule: str,
        output: str,
        label: str,
        settings: dict[str, Any],
        inputs: dict[str, list[str]],
        limits: dict[str, Any] | None = None,
    ) -> str:
        self.steps.setdefault(output, Step(rule, rule, output, label, settings, inputs, limits or {}, self._image))
        return output

    def _outputs(self, rule: str) -> list[str]:
        return [output for output, step in self.steps.items() if step.rule == rule]


def _model_name(shield: ShieldSettings) -> str:
    """The file's own name for a model in proofs/. Any other gets a suffix, so that no two share their outputs."""
    stem = _plain(Path(shield.model).stem)
    if shield.model == f"proofs/{stem}.kyx" and shield.entry is None:
        return stem
    return f"{stem}-{_short_digest(repr((shield.model, str(shield.entry))))}"


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "-", text)[:40]
