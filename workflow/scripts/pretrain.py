"""Find a safe initial policy."""

from proofshield.crabs.pretraining import pretrain
from proofshield.crabs.settings import PretrainSettings, SafetySettings
from proofshield.pipeline.stage import stage
from proofshield.pipeline.training import record_training

with stage() as job:
    safety, settings = SafetySettings(**job.settings["safety"]), PretrainSettings(**job.settings["pretraining"])
    record_training(job, lambda run: pretrain(run, safety, settings))
