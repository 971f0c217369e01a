"""The package away from its checkout: installed, and in its container image."""

import os
import shlex
import shutil
import site
import subprocess
import sys
import venv

import pytest

from tests.workflow.project import REPOSITORY, TEST, Project, make_tank, read_tables

CONSTRAINTS = ("--constraint", REPOSITORY / "constraints.txt")
TABLE = "results/tables/runs.csv"


def call(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def pip(*arguments):
    return call(sys.executable, "-m", "pip", *arguments)


def test_an_installed_package_runs_anywhere(tmp_path, finished):
    # From git, if it can be, so that a file which was never committed is missed.
    requirement = f"git+{REPOSITORY.as_uri()}" if (REPOSITORY / ".git").exists() else REPOSITORY
    environment = tmp_path / "l'environnement vidé"
    venv.create(environment)
    pip("--python", environment / "bin/python", "install", "--no-deps", requirement)
    # The dependencies are borrowed, without the checkout. The image's test installs them afresh.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    project = Project(tmp_path / "Zoë's results")
    project.root.mkdir()
    project.succeed(*TEST, "tasks={cacc: {methods: ljsl}}", program=[environment / "bin/proofshield", "run"])
    again = project.succeed(*TEST, "tasks={cacc: {methods: ljsl}}", program=[environment / "bin/proofshield", "run"])
    assert "Nothing to be done" in again
    expected = finished.tables()["runs"][1]
    assert project.tables()["runs"][0].items() <= expected.items()


@pytest.mark.skipif("PROOFSHIELD_BASE_IMAGE" not in os.environ, reason="needs podman: see .ci/podman.sh")
@pytest.mark.slow
def test_the_training_image_runs_the_workflow_without_root(tmp_path, finished_tank):
    wheels, work = tmp_path / "wheels", tmp_path / "work"
    pip("wheel", *CONSTRAINTS, "--wheel-dir", wheels, REPOSITORY, "hatchling")
    next(wheels.glob("proofshield*")).unlink()
    image = "localhost/proofshield-test"
    call(
        *("podman", "build", "--layers=false", "--network=host", "--tag", image, "--volume", f"{wheels}:/wheels:ro"),
        *("--build-arg", f"BASE_IMAGE={os.environ['PROOFSHIELD_BASE_IMAGE']}"),
        *("--build-arg", "PIP_OPTIONS=--no-compile --no-index --find-links /wheels"),
        *("--file", "containers/training/Dockerfile", "."),
        cwd=REPOSITORY,
    )
    try:
        make_tank(work)
        work.chmod(0o777)
        call("podman", "run", "--rm", "--network=none", "--volume", f"{work}:/project", image, "run", TABLE)
    finally:
        call("podman", "rmi", image)
        shutil.rmtree(wheels)
    assert (work / TABLE).stat().st_uid != 0
    assert read_tables(work)["runs"] == finished_tank.tables()["runs"]


def test_apptainer_mode_runs_the_images_python_and_depends_on_the_image(tank):
    """A stand-in for Apptainer runs the job's command with another `python` first on the PATH."""
    inside = tank.root / "image"
    inside.mkdir()
    programs = {
        inside / "python": f'echo "the image\'s python"; exec {shlex.quote(sys.executable)} "$@"',
        tank.root / "apptainer": 'test "$1" = --version && exec echo "apptainer version 1.4.0"\n'
        'while [[ $1 != *proofshield.sif ]]; do shift; done; shift; PATH=$PWD/image:$PATH exec "$@"',
    }
    for path, script in programs.items():
        path.write_text(f"#!/bin/bash\n{script}\n")
        path.chmod(0o755)
    (tank.root / "proofshield.sif").write_text("an image")
    arguments, path = ("--until", "check_proof", "--sdm", "apptainer"), f"{tank.root}:{os.environ['PATH']}"

    assert "the image's python" in tank.succeed(*arguments, PATH=path)
    assert "Nothing to be done" in tank.succeed(*arguments, PATH=path)
    (tank.root / "proofshield.sif").write_text("another")
    assert "rule check_proof" in tank.succeed("--dry-run", *arguments, PATH=path)
