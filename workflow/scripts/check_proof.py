"""Prove a model, or fail."""

from proofshield.pipeline.stage import stage
from proofshield.verify.settings import ProofSettings
from proofshield.verify.stage import prove

with stage("model") as job:
    record = prove(job.model, job.settings["entry"], ProofSettings(**job.settings["proofs"]), job.output.parent)
    print(f"{job.settings['model']}: proved by {' and '.join(record.judges)}")
