"""Stored tensors: checkpoints and trained agents. Loading one never runs code from it."""

import hashlib
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically

FORMAT = 4
"""Formats 3 and 4 only add kinds of CRABS agent and checkpoint to format 2, so those files are read as they are."""

State = dict[str, Any]
"""Nested dicts, lists and tuples of tensors, numbers, strings and None. NumPy values are not allowed."""
Upgrade = Callable[[State], State]
"""From what format 1 stored to the present layout."""


def save_state(path: Path, kind: str, state: State) -> None:
    """Store `state` atomically, labelled with what `kind` of thing it is."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, "kind": kind, "state": state}, buffer)
    write_atomically(path, buffer.getvalue() + hashlib.sha256(buffer.getbuffer()).digest())


def load_state(path: Path, *kinds: str, upgrade: Upgrade = lambda state: state) -> State:
    """Read what `save_state` stored as one of `kinds`, onto the CPU."""
    stored = _read(path, " or ".join(kinds))
    if stored["kind"] not in kinds:
        raise ProofshieldError(f"{path} is not a {' or '.join(kinds)}")
    state: State = stored["state"]
    return upgrade(state) if stored["format"] == 1 else state


def read_kind(path: Path) -> str:
    return str(_read(path, "agent")["kind"])


def _read(path: Path, wanted: str) -> dict[str, Any]:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ProofshieldError(f"cannot read {path}: {error.strerror}") from error
    damaged = ProofshieldError(f"{path} is damaged, or is no {wanted} of proofshield's. Delete it to make it again.")
    # torch reads some damaged files without complaint, so a checksum follows its bytes.
    payload, checksum = content[:-32], content[-32:]
    if hashlib.sha256(payload).digest() != checksum:
        raise damaged
    try:
        stored = torch.load(io.BytesIO(payload), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise damaged from error
    if not isinstance(stored, dict) or "format" not in stored:
        raise damaged
    if stored["format"] > FORMAT:
        raise ProofshieldError(f"{path} has format {stored['format']}, which needs a newer proofshield")
    return stored


@dataclass(frozen=True)
class Checkpoint:
    """Where a job keeps its progress. Progress made under another `fingerprint` is stale and is not resumed."""

    path: Path
    fingerprint: str = ""

    def save(self, state: State) -> None:
        save_state(self.path, "checkpoint", {"fingerprint": self.fingerprint, "progress": state})

    def load(self, upgrade: Upgrade = lambda state: state) -> State | None:
        if not self.path.exists():
            return None

        def upgrade_own(stored: State) -> State:
            is_own = stored["fingerprint"] == self.fingerprint
            return stored | {"progress": upgrade(stored["progress"])} if is_own else stored

        stored = load_state(self.path, "checkpoint", upgrade=upgrade_own)
        return stored["progress"] if stored["fingerprint"] == self.fingerprint else None
