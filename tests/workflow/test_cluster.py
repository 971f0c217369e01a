"""The Slurm profile, on a real cluster of one node."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.workflow.project import REPOSITORY, TANK_SAC, make_tank

pytestmark = pytest.mark.skipif(
    not (shutil.which("slurmctld") and os.geteuid() == 0), reason="needs Slurm's daemons, and root to start them"
)


@pytest.fixture
def submit(tmp_path):
    """Runs the workflow on the cluster. Gives its exit code, its output, and the options of each sbatch call."""
    spy = tmp_path / "bin/sbatch"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\nexec {shutil.which("sbatch")} "$@"\n')
    spy.chmod(0o755)
    project = make_tank(tmp_path / "project")

    def run(*arguments):
        command = [Path(sys.executable).with_name("proofshield"), "run", "--workflow-profile", "slurm"]
        hurry = ["--slurm-init-seconds-before-status-checks=4", "--seconds-between-status-checks=1"]
        program = [REPOSITORY / ".ci/slurm.sh", *command, *hurry]
        code, output = project.run(*arguments, program=program, PATH=f"{spy.parent}:{os.environ['PATH']}")
        calls = spy.with_suffix(".calls").read_text().splitlines()
        return code, output, [call.partition("--wrap")[0] for call in calls if "--comment" in call]

    return project, run


@pytest.mark.slow
def test_the_cluster_gives_the_tables_of_a_local_run(submit, finished_tank):
    project, run = submit
    title = """Bob's "big" tank, $(touch ran) `touch ran` {x}"""
    config = ("--config", f"tasks={json.dumps({'tank': {'title': title, 'methods': 'sac'}})}")
    code, output, calls = run("results/tables/runs.csv", "--default-resources", "gpu_model=a100", *config)
    assert code == 0, output
    assert "tank sac seed 0:  step 60" in output
    assert project.tables()["runs"][0].items() <= finished_tank.tables()["runs"][0].items()
    assert project.tables()["summary"][0]["Task"] == title
    assert not (project.root / "ran").exists()
    assert project.pending("results/tables/runs.csv", *config) == set()
    assert len(calls) == 2
    assert all("--requeue" in call for call in calls)
    assert all(re.search(r"-t \d+ .*--mem \d+ .*--cpus-per-task=1", call) and "gpu" not in call for call in calls)


@pytest.mark.slow
def test_training_on_a_gpu_asks_for_one(submit):
    import torch

    _, run = submit
    _, output, calls = run(TANK_SAC, "--config", "device=cuda")
    (training,) = [call for call in calls if "train_ljsl" in call]
    assert "--gpus=1" in training, output
    assert not ("--ntasks-per-gpu" in training and "--cpus-per-task" in training)
    if not torch.cuda.is_available():
        assert "torch finds no GPU" in output
