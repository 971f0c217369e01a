"""A small working project for each method, for users to start their own from."""

from importlib.resources import files
from pathlib import Path

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically

PROJECTS = {
    "ljsl": ("README.md", "config.yaml", "tank.kyx", "tank.py"),
    "crabs": ("README.md", "config.yaml", "trolley.py"),
}
"""The files of each, which lie in the folder of that name."""


def create_project(directory: Path, method: str = "ljsl") -> None:
    """Write the project into `directory`, unless that would replace a file."""
    names = PROJECTS[method]
    if taken := [name for name in names if (directory / name).exists() or (directory / name).is_symlink()]:
        raise ProofshieldError(f"{directory} already has {', '.join(taken)}. Nothing was written: choose another place")
    for name in names:
        write_atomically(directory / name, (files(__name__) / method / name).read_bytes())
