import shutil

import pytest
from filelock import FileLock

from tests.workflow.project import REPOSITORY, TEST, Project


@pytest.fixture(scope="session")
def finished(tmp_path_factory, worker_id):
    """A copy of the checkout in which the tiny configuration has run. All test processes share it: do not change it."""
    base = tmp_path_factory.getbasetemp()
    project = Project((base if worker_id == "master" else base.parent) / "it's my café")
    with FileLock(f"{project.root}.lock"):
        if not project.root.exists():
            for name in "src", "workflow", "config", "proofs":
                shutil.copytree(REPOSITORY / name, project.root / name)
            for name in "Snakefile", "profiles":
                shutil.copy(REPOSITORY / name, project.root / name, follow_symlinks=False)
            project.succeed(*TEST)
    assert (project.root / "results/report.html").exists()
    return project


@pytest.fixture
def project(finished, tmp_path):
    """A copy of that, to change."""
    return Project(shutil.copytree(finished.root, tmp_path / "moved", symlinks=True))
