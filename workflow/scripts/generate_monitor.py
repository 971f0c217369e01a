"""Generate the monitors of a proved model."""

from proofshield.pipeline.location import find_model
from proofshield.pipeline.work import Work
from proofshield.shield.store import write_monitor


def main(work: Work) -> None:
    (proof,) = work.inputs["proof"]
    roles = (work.settings.get(key, ()) for key in ("for_each", "actions", "fallback", "hidden"))
    write_monitor(find_model(work.settings["model"]), proof, work.output, *roles)
