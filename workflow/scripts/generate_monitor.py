"""Generate the monitors of a proved model."""

from proofshield.pipeline.stage import stage
from proofshield.shield.store import write_monitor

with stage("model", "proof") as job:
    write_monitor(job.model, job.proof, job.output, tuple(job.settings["for_each"]))
