"""The Slurm profile, on a real cluster of one node."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.workflow.project import REPOSITORY, TEST, Project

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
    project = Project(tmp_path / "project")
    project.root.mkdir()

    def run(*arguments):
        command = [Path(sys.executable).with_name("proofshield"), "run", "--workflow-profile", "slurm"]
        hurry = ["--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=1"]
        program = [REPOSITORY / ".ci/slurm.sh", *command, *hurry]
        code, output = project.run(*arguments, program=program, PATH=f"{spy.parent}:{os.environ['PATH']}")
        calls = spy.with_suffix(".calls").read_text().splitlines()
        return code, output, [call.partition("--wrap")[0] for call in calls if "--comment" in call]

    return project, run


def test_the_cluster_gives_the_tables_of_a_local_run(submit, finished):
    project, run = submit
    code, output, calls = run(*TEST)
    assert code == 0, output
    assert project.tables() == finished.tables()
    assert len(calls) >= 6
    assert all(re.search(r"-t \d+ .*--mem \d+ .*--cpus-per-task=1", call) and "gpu" not in call for call in calls)


def test_only_training_asks_for_a_gpu(submit):
    import torch

    project, run = submit
    _, output, calls = run("--until", "train_ljsl", *TEST, "tasks={cacc: {methods: [ljsl]}}", "device=cuda")
    (training,) = [call for call in calls if "train_ljsl" in call]
    assert "--gpus=1" in training, output
    assert not ("--ntasks-per-gpu" in training and "--cpus-per-task" in training)
    assert [call for call in calls if "gpu" in call.replace(str(project.root), "")] == [training]
    if not torch.cuda.is_available():
        assert "torch finds no GPU" in (project.root / "results/logs/runs/cacc/ljsl/0.log").read_text()
