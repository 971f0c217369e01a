"""Kills and full disks lose nothing."""

import itertools
import os
import random
import shutil
import signal
import time

import pytest

from proofshield.results.record import Run
from tests.workflow.project import TANK_SAC, TEST, kill, wait_for

GATE = """
import os, sys, time
def gated(self, action, step=Tank.step, count=iter(range(10**9))):
    if next(count) == 120:
        print("at the gate")
        while os.access("closed", os.F_OK):
            time.sleep(0.05)
    return step(self, action)
Tank.step = gated
"""


def start_until_gate(tank):
    """The run then has a checkpoint, and waits until the file `closed` goes."""
    tank.append("tank.py", GATE)
    (tank.root / "closed").touch()
    process = tank.start(TANK_SAC)
    wait_for(process, "at the gate")
    return process


@pytest.mark.slow
def test_twenty_kills_change_no_table(project, finished):
    shutil.rmtree(project.root / "results")
    chance, kills = random.Random(0), 0
    while kills < 20:
        process = project.start(*TEST)
        # Some kills come while it plans and arranges results/, and the others soon after a job has made progress.
        list(itertools.islice(process.stdout, lines := chance.randrange(2)))
        time.sleep(chance.uniform(0, 0.3) if lines else chance.uniform(0.8, 2))
        kill(process)
        if process.returncode == 0:
            shutil.rmtree(project.root / "results")  # It got through, so give the remaining kills work to break.
        else:
            assert process.returncode == -signal.SIGKILL
            kills += 1
    project.succeed(*TEST)
    assert project.tables() == finished.tables()


def test_a_checkpoint_outlasts_a_trial_and_a_damaged_one_is_named(tank):
    whole = Run.load(tank.root / TANK_SAC).outcome
    kill(start_until_gate(tank))
    (tank.root / "closed").unlink()
    checkpoint = (tank.root / TANK_SAC).with_name("checkpoint.pt").resolve()
    saved = checkpoint.read_bytes()

    checkpoint.write_bytes(saved[: len(saved) // 2])
    code, output = tank.run(TANK_SAC)
    assert code == 1
    assert "checkpoint.pt is damaged" in output
    assert "Traceback" not in output

    checkpoint.write_bytes(saved)
    checkpoint.with_name(".clock.json").write_text("[")
    tank.succeed(TANK_SAC, "--config", "tasks={tank: {ljsl: {steps: 10}}}")
    assert ":  step 0" not in tank.succeed(TANK_SAC)
    assert Run.load(tank.root / TANK_SAC).outcome == whole


def test_ctrl_c_keeps_a_checkpoint_which_other_data_do_not_resume(tank):
    process = start_until_gate(tank)
    os.killpg(process.pid, signal.SIGINT)
    (tank.root / "closed").unlink()
    assert "FAILED" not in process.communicate()[0]
    assert process.returncode == 130
    assert (tank.root / TANK_SAC).with_name("checkpoint.pt").exists()
    tank.edit("pump.txt", "0.4", "0.3")
    assert ":  step 0" in tank.succeed(TANK_SAC)


def test_a_job_that_outlives_its_workflow_is_not_repeated(tank):
    process = start_until_gate(tank)
    code, output = tank.run(TANK_SAC)
    assert code == 2
    assert "another workflow is running" in output

    process.kill()
    process.wait()
    process.stdout.close()
    successor = tank.start(TANK_SAC)
    (tank.root / "closed").unlink()
    assert ":  step 0" not in successor.communicate()[0]
    assert successor.returncode == 0
    assert len(list(tank.root.glob("results/.store/runs/tank/sac/0/*/*/run.json"))) == 2


def test_a_full_disk_is_named_and_costs_no_training(tank):
    (tank.root / TANK_SAC).unlink()
    (tank.root / TANK_SAC).with_name(".run.json.partial").symlink_to("/dev/full")
    code, output = tank.run()
    assert code != 0
    assert "No space left on device" in output
    assert "Traceback" not in output
    assert not (tank.root / TANK_SAC).exists()
    assert tank.pending() == set()
