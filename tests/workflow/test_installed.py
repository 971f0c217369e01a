"""The package away from its checkout: from a wheel, from git, and in its container image."""

import os
import shutil
import site
import subprocess
import sys
import venv

import pytest

from tests.workflow.project import REPOSITORY, TEST, Project, read_tables

CONSTRAINTS = ("--constraint", REPOSITORY / "constraints.txt")


def call(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def pip(*arguments):
    return call(sys.executable, "-m", "pip", *arguments)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_anywhere(source, tmp_path, finished):
    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, REPOSITORY)
        (requirement,) = tmp_path.glob("*.whl")
    elif (REPOSITORY / ".git").exists():
        requirement = f"git+{REPOSITORY.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    environment = tmp_path / "l'environnement vidé"
    venv.create(environment)
    pip("--python", environment / "bin/python", "install", "--no-deps", requirement)
    # The dependencies are borrowed, without the checkout. The image's test installs them afresh.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    project = Project(tmp_path / "Zoë's results")
    project.root.mkdir()
    project.succeed(*TEST, "tasks={cacc: {methods: ljsl}}", program=[environment / "bin/proofshield", "run"])
    expected = finished.tables()["runs"][1]
    assert project.tables()["runs"][0].items() <= expected.items()


@pytest.mark.skipif("PROOFSHIELD_BASE_IMAGE" not in os.environ, reason="needs podman: see .ci/podman.sh")
def test_the_training_image_runs_the_workflow_without_root(tmp_path, finished):
    wheels, work = tmp_path / "wheels", tmp_path / "work"
    pip("wheel", *CONSTRAINTS, "--wheel-dir", wheels, REPOSITORY, "hatchling")
    next(wheels.glob("proofshield*")).unlink()
    image = "localhost/proofshield-test"
    call(
        *("podman", "build", "--layers=false", "--network=host", "--tag", image, "--volume", f"{wheels}:/wheels:ro"),
        *("--build-arg", f"BASE_IMAGE={os.environ['PROOFSHIELD_BASE_IMAGE']}"),
        *("--build-arg", "PIP_OPTIONS=--no-index --find-links /wheels"),
        *("--file", "containers/training/Dockerfile", "."),
        cwd=REPOSITORY,
    )
    try:
        work.mkdir()
        work.chmod(0o777)
        call("podman", "run", "--rm", "--network=none", "--volume", f"{work}:/project", image, "run", *TEST)
    finally:
        call("podman", "rmi", image)
        shutil.rmtree(wheels)
    assert (work / "results/report.html").stat().st_uid != 0
    assert read_tables(work) == finished.tables()
