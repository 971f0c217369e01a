"""What the proof stage leaves behind. It loads without Z3."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from proofshield.dl.parser import parse_formula
from proofshield.dl.printer import show
from proofshield.dl.syntax import ODE, Formula
from proofshield.files import write_atomically
from proofshield.verify.errors import ProofError

FORMAT = 1


@dataclass(frozen=True)
class ProofRecord:
    """States that the judges proved one entry of the file whose bytes have this hash."""

    model_sha256: str
    entry: str
    judges: tuple[str, ...]
    seconds: float
    differential_invariants: Mapping[str, Sequence[str]]
    """By the text of each ODE. Only the embedded checker reports them."""
    format: int = FORMAT

    def invariants(self, ode: ODE) -> list[Formula]:
        """The differential invariants that the proof showed on every path that reaches `ode`. They may use `old`."""
        return [parse_formula(text) for text in self.differential_invariants.get(show(ode), ())]

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self), indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> "ProofRecord":
        try:
            fields = json.loads(Path(path).read_bytes())
            if fields["format"] != FORMAT:
                raise ProofError(f"{path} has format {fields['format']}, not {FORMAT}: check the model again")
            return cls(**{**fields, "judges": tuple(fields["judges"])})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ProofError(f"{path} is not a proof record: {error}") from error
