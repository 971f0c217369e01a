"""A stamp beside a job's output says that the job finished, under which fingerprint, and what else it wrote there."""

import json
from collections.abc import Iterable
from pathlib import Path

from proofshield.files import write_atomically


def write_stamp(output: Path, fingerprint: str, others: Iterable[Path]) -> None:
    write_atomically(_stamp(output), json.dumps([fingerprint, [path.name for path in others]]))


def is_current(output: Path, fingerprint: str) -> bool:
    stamped, others = _read(output)
    return stamped == fingerprint and all(path.exists() for path in others)


def discard(output: Path) -> None:
    """Delete what the job wrote, and nothing else."""
    for path in [*_read(output)[1], output, _stamp(output)]:
        path.unlink(missing_ok=True)


def _stamp(output: Path) -> Path:
    return output.with_name(f".{output.name}.stamp")


def _read(output: Path) -> tuple[str | None, list[Path]]:
    try:
        fingerprint, names = json.loads(_stamp(output).read_bytes())
    except (FileNotFoundError, ValueError):
        return None, []
    return fingerprint, [output.with_name(name) for name in names]
