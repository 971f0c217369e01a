"""Writing files so that a kill or a full disk never leaves half of one."""

import os
from pathlib import Path

from proofshield.errors import ProofshieldError


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` with `content` whole, or leave it as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise ProofshieldError(f"cannot write {path}: {error.strerror}") from error
