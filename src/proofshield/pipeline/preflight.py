"""Tries what a configuration says of the user's code and models, before any job starts.

It has a process of its own, so that nothing which that code does on import can reach the workflow or its jobs.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from proofshield.crabs.settings import SafetySettings
from proofshield.errors import ProofshieldError
from proofshield.ljsl.settings import LjslSettings
from proofshield.pipeline.callers import describe_failure
from proofshield.pipeline.location import find_model
from proofshield.pipeline.steps import Step

Settings = Mapping[str, Any]


def check_training(steps: Iterable[Step]) -> None:
    """Raise one error that names every mistake in the environments and shields of these steps."""
    runs = {(step.settings["task"], step.settings["method"]): step.settings for step in steps if step.trains}
    if not runs:
        return
    command = [sys.executable, "-P", "-m", __name__]
    tried = subprocess.run(command, input=json.dumps([*runs.values()]), capture_output=True, text=True, check=False)
    if tried.returncode:
        ending = tried.stderr.strip().rpartition("\n")[2] or f"exit code {tried.returncode}"
        raise ProofshieldError(tried.stdout.strip() or f"an environment ended its process as it was made: {ending}")


def _mistakes(runs: list[dict[str, Any]]) -> Iterator[str]:
    learning = {run["task"]: run for run in runs if "ljsl" in run}
    bounded = {run["task"]: run for run in runs if "safety" in run}
    for task, settings in ({run["task"]: run for run in runs} | learning).items():
        mistakes = list(_attempt(f"tasks.{task}", _try_environment, settings))
        yield from mistakes or (_attempt(f"tasks.{task}", _try_safety, bounded[task]) if task in bounded else ())
    for run in runs:
        if "shield" in run:
            yield from _attempt(f"tasks.{run['task']}.shields.{run['method']}", _try_shield, run["shield"])


def _attempt(place: str, trial: Callable[[Settings], None], settings: Settings) -> Iterator[str]:
    try:
        trial(settings)
    except ProofshieldError as error:
        yield f"{place}: {error}"
    except (Exception, SystemExit) as error:
        yield f"{place}: {describe_failure(error)}"


def _try_environment(settings: Settings) -> None:
    from proofshield.training.environment import make_env

    ljsl = LjslSettings(**settings["ljsl"]) if "ljsl" in settings else None
    with make_env(settings) as env:
        if settings.get("reset_options") or settings.get("state"):
            env.reset(seed=0)
        if ljsl:
            ljsl.learner_settings.check(env.action_space)
    if ljsl and ljsl.fault:
        make_env(settings, **ljsl.fault.env_args).close()


def _try_safety(settings: Settings) -> None:
    from proofshield.crabs.checks import check_task
    from proofshield.job import Job

    check_task(Job.from_settings(settings, 0, Path()), SafetySettings(**settings["safety"]))


def _try_shield(shield: Settings) -> None:
    from proofshield.shield.derive.contract import Roles
    from proofshield.shield.values import check_values

    roles = Roles.of(shield["actions"], shield["for_each"], shield["fallback"], shield["hidden"])
    errors = {key: shield[key] for key in ("sensor_error", "noise")}
    check_values(find_model(shield["model"]), shield["entry"], roles, shield["values"], **errors)


if __name__ == "__main__":
    # What the user's code prints must not pass for a finding.
    with os.fdopen(os.dup(1), "w") as findings:
        os.dup2(2, 1)
        sys.path.insert(0, str(Path.cwd()))
        mistakes = list(_mistakes(json.load(sys.stdin)))
        findings.write("\n  ".join(mistakes))
    sys.exit(bool(mistakes))
