"""Faults lose nothing, and no result passes for more than it is."""

import contextlib
import os
import random
import shutil
import signal
import subprocess

from tests.workflow.project import TEST

ONLY_CACC = (*TEST, "tasks=[cacc]")


def kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def wait_for(process, text):
    assert any(text in line for line in process.stdout)


def test_twenty_kills_change_no_table(project, finished):
    shutil.rmtree(project.root / "results")
    moments = random.Random(0)
    for _ in range(20):
        process = project.start(*TEST)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=moments.uniform(1, 9))
            assert process.returncode == 0
            shutil.rmtree(project.root / "results")  # it got through, so give the remaining kills work to break
        kill(process)
    project.succeed(*TEST)
    assert project.tables() == finished.tables()


def test_a_killed_job_resumes_and_a_damaged_checkpoint_is_named(project, finished):
    run = project.root / "results/runs/tilt/crabs/0"
    target = ("results/runs/tilt/crabs/0/run.json", *TEST)
    shutil.rmtree(run)
    process = project.start(*target)
    for _ in range(3):
        wait_for(process, "tilt crabs seed 0")
    kill(process)
    checkpoint = (run / "checkpoint.pt").read_bytes()

    (run / "checkpoint.pt").write_bytes(checkpoint[: len(checkpoint) // 2])
    code, output = project.run(*target)
    assert code != 0
    assert "checkpoint.pt is damaged" in output
    assert "Traceback" not in output
    assert not (run / "run.json").exists()

    (run / "checkpoint.pt").write_bytes(checkpoint)
    assert project.succeed(*TEST).count("tilt crabs seed 0:  step") < 3
    assert project.tables() == finished.tables()


def test_a_false_model_stops_its_runs_and_the_summaries_but_no_others(project):
    project.edit("proofs/cacc.kyx", "HP fallback ::= { u:=A; }", "HP fallback ::= { u:=0; }")
    code, output = project.run(*ONLY_CACC, "seeds=[7]")
    results = project.root / "results"
    assert code != 0
    assert "Traceback" not in output
    assert (results / "runs/cacc/sac/7/run.json").exists()
    for name in (
        "monitors/cacc.json",
        "runs/cacc/ljsl/7/run.json",
        "tables/runs.csv",
        "tables/summary.md",
        "report.html",
    ):
        assert not (results / name).exists()


def test_a_full_disk_is_named_and_leaves_no_result(project):
    run = project.root / "results/runs/cacc/sac/0"
    (run / "run.json").unlink()
    (run / ".run.json.partial").symlink_to("/dev/full")
    code, output = project.run("--keep-incomplete", *ONLY_CACC, "--forcerun", "results/runs/cacc/sac/0/run.json")
    assert code != 0
    assert "No space left on device" in output
    assert "Traceback" not in output
    assert not (run / "run.json").exists()
    assert "runs/cacc/sac/0/run.json" in project.pending()


def test_a_second_workflow_in_the_same_directory_is_refused(project):
    first = project.start(*ONLY_CACC, "seeds=[1, 2, 3, 4, 5, 6]", "--cores", "1")
    wait_for(first, "cacc ")
    code, output = project.run(*ONLY_CACC, "seeds=[7]")
    kill(first)
    assert code != 0
    assert "another workflow is running" in output
