"""What can go wrong with a shield."""

from proofshield.errors import ProofshieldError


class ShieldError(ProofshieldError, ValueError):
    """A model, value, state or action that the shield cannot work with."""


class ModelViolation(ShieldError):
    """The system is not as the model says, so the proof does not cover it."""

    def __init__(self, source: str, condition: str, values: dict[str, float]) -> None:
        super().__init__(source, condition, values)
        self.source, self.condition, self.values = source, condition, values

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {value!r}" for name, value in self.values.items())
        return f"{self.source} does not hold: {self.condition} is false for {values}"


class ModelViolationWarning(RuntimeWarning):
    """A violation that the shield was told not to stop at."""
