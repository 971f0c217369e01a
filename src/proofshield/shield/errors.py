"""What can go wrong with a shield."""

from proofshield.dl import syntax as s
from proofshield.dl.errors import place
from proofshield.errors import ProofshieldError


class ShieldError(ProofshieldError, ValueError):
    """A model, value, state or action that the shield cannot work with."""


class OutsideContract(Exception):
    """What to change in the model, and near which node. It may stand for several such reasons."""

    def __init__(self, advice: str, node: s.Node | None = None) -> None:
        self.reasons = [(advice, node.at if node else None)]

    def located(self, entry: s.Entry) -> "Unshieldable":
        lines = (f"{place(entry.path, at)}: no shield can be made from this model: {text}" for text, at in self.reasons)
        return Unshieldable("\n".join(lines))


class Unshieldable(ShieldError):
    """A model that gives no shield. Each line of the message is one reason."""


def refuse(*faults: OutsideContract) -> None:
    """Raise all the faults as one, if there are any."""
    if faults:
        faults[0].reasons = list(dict.fromkeys(reason for fault in faults for reason in fault.reasons))
        raise faults[0]


class ModelViolation(ShieldError):
    """The system is not as the model says, so the proof does not cover it."""

    def __init__(
        self,
        source: "str | ModelViolation",
        condition: str = "",
        values: dict[str, float] | None = None,
        remark: str = "",
    ) -> None:
        # Gymnasium raises the error `e` of a worker process again as `type(e)(e)`.
        arguments = source.args if isinstance(source, ModelViolation) else (source, condition, values or {}, remark)
        super().__init__(*arguments)
        self.source, self.condition, self.values, self.remark = arguments

    def with_remark(self, remark: str) -> "ModelViolation":
        return ModelViolation(self.source, self.condition, self.values, self.remark + remark)

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {value!r}" for name, value in self.values.items())
        return f"{self.source} does not hold: {self.condition} is false{' for ' * bool(values)}{values}{self.remark}"


class ModelViolationWarning(RuntimeWarning):
    """A violation that the shield was told not to stop at."""


class ShieldWarning(UserWarning):
    """A shield was made, but it promises less than one might think."""
