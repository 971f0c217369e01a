"""What a training method is given by whoever runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from proofshield.checkpoint import Checkpoint
from proofshield.errors import ProofshieldError


@dataclass(frozen=True)
class Job:
    """One run of one method."""

    env: str
    """A Gymnasium id. `module:Name-v0` imports the module first."""
    seed: int
    directory: Path
    """Receives the trained agent, `agent.pt`, and the checkpoint."""
    env_args: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    fingerprint: str = ""
    """Stands for the settings and the code, so that a checkpoint is resumed only by the same job."""
    report: Callable[[Mapping[str, float]], None] = lambda row: None
    """Called with each row of the training curve as soon as it is known."""

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.directory / "checkpoint.pt", self.fingerprint)

    @property
    def agent_path(self) -> Path:
        return self.directory / "agent.pt"

    def make_env(self, **extra: Any) -> gym.Env[Any, Any]:
        try:
            return gym.make(self.env, **self.env_args, **extra)
        except (gym.error.Error, ImportError, TypeError) as error:
            raise ProofshieldError(f"cannot make the environment {self.env}: {error}") from error
