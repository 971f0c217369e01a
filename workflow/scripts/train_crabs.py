"""Train behind a learned barrier certificate."""

from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.training import train
from proofshield.pipeline.stage import stage
from proofshield.pipeline.training import record_training

with stage("policy") as job:
    safety, settings = SafetySettings(**job.settings["safety"]), CrabsSettings(**job.settings["crabs"])
    record_training(job, lambda run: train(run, safety, settings, job.policy, job.settings["method"]))
