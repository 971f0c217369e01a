"""A small working project, for users to start their own from."""

from importlib.resources import files
from pathlib import Path

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically

FILES = ("README.md", "config.yaml", "tank.kyx", "tank.py")


def create_project(directory: Path) -> None:
    """Write the project into `directory`, unless that would replace a file."""
    if taken := [name for name in FILES if (directory / name).exists() or (directory / name).is_symlink()]:
        raise ProofshieldError(f"{directory} already has {', '.join(taken)}. Nothing was written: choose another place")
    for name in FILES:
        write_atomically(directory / name, (files(__name__) / "project" / name).read_bytes())
