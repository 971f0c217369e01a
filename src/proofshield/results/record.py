"""The record that each run leaves behind."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically


class Outcome(BaseModel):
    """What a training method measured. The same job gives the same outcome."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    steps: int
    """Real steps that the agent learned from."""
    evaluation_steps: int = 0
    """Further real steps, taken only to measure the return."""
    episodes: int
    """Episodes begun, evaluation included."""
    crashes: int
    """Crashes in all real steps, evaluation included."""
    evaluation_crashes: int = 0
    """The part of `crashes` that happened in evaluation."""
    curve: list[dict[str, float]]
    """A row per evaluation, the first before any training: `step`, `return`, `crashes` so far, and the method's own."""
    metrics: dict[str, float] = {}
    """The method's own totals. Each becomes a column of runs.csv."""
    refuted: bool = False
    """Whether a real violation disproved the run's certificate, so that its agent is not safe."""
    guarantee: str = ""
    """What the run's shield promises, in one sentence."""
    notes: list[str] = []
    """What a reader must know before trusting this run, such as a model violation or a rejected certificate."""
    traces: dict[str, Any] = {}
    """Plain JSON data for the method's own figures."""

    @model_validator(mode="after")
    def _infer_refutation(self) -> Self:
        """The first release stored no flag. Its runs with a certificate are those that measured a region."""
        if "refuted" not in self.model_fields_set:
            self.refuted = self.crashes > 0 and "region_growth" in self.metrics
        return self


class Run(BaseModel):
    """An outcome, with all that is needed to tell where it came from."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    format: Literal[1] = 1
    task: str
    method: str
    seed: int
    seconds: float
    cpu_seconds: float = 0.0
    outcome: Outcome
    config: dict[str, Any] = {}
    """The resolved settings of this job."""
    proof: dict[str, str] = {}
    """For a shielded run: the `model`, its `sha256` and the `judge` that proved it."""
    code: str = ""
    """The hash of the modules that the job ran."""
    packages: dict[str, str] = {}
    hardware: dict[str, str] = {}

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json())

    @classmethod
    def load(cls, path: Path) -> "Run":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise ProofshieldError(f"{path} is damaged, or comes from a newer proofshield") from error
