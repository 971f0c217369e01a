"""Reads the configuration into a plan, and looks up each job in it for the rules."""

import sys
import time
from pathlib import Path

from filelock import FileLock, Timeout

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically
from proofshield.pipeline.devices import count_cards
from proofshield.pipeline.layers import load_config
from proofshield.pipeline.plan import ANIMATION, FIGURES, MONITOR, PRETRAINING, PROOF, REPORT, RUN, RUNS_TABLE
from proofshield.pipeline.plan import SCRIPTS, Plan

# Snakemake's own `config` has lost what was typed: it reads YAML 1.1 and merges the tasks of several files.
try:
    plan = Plan(load_config(workflow.config_settings.configfiles, workflow.config_settings.config_args or ()))
except ProofshieldError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)

# `stage NAME` runs a script. The paths stay out of the rules, so that a project that is moved reruns nothing.
shell.prefix('set -euo pipefail; stage() {{ {sys.executable:q} -P {SCRIPTS:q}/"$1".py "${{@:2}}"; }};')

if count_cards() and not workflow.remote_exec and "gpu" not in workflow.global_resources:
    workflow.register_resource("gpu", count_cards())

# Snakemake trusts an output of which it has no record, as after .snakemake is deleted. So each job also depends on a
# file that is always new, and that counts only if the job's stamp is not the plan's.
NOW = ".snakemake/now"
if workflow.is_main_process:
    write_atomically(Path(NOW), str(time.time_ns()))

# Unlike Snakemake's lock, which the profiles turn off, this one goes when the process is killed.
lock = FileLock(".snakemake/proofshield.lock", blocking=False)


wildcard_constraints:
    task="[^/]+",
    method="[^/]+",
    model="[^/]+",
    seed=r"\d+",


onstart:
    try:
        lock.acquire()
    except Timeout:
        raise WorkflowError("another workflow is running in this directory") from None
    write_atomically(Path("results/config.json"), plan.config.model_dump_json(indent=2))


onerror:
    # What was made from earlier settings must not pass for the result of these.
    if lock.is_locked:
        plan.discard_stale("generate_monitor", "write_tables", "plot", "animate", "write_report")


def step(output, wildcards):
    path = output.format(**dict(wildcards.items()))
    if path not in plan.steps:
        raise WorkflowError(f"{path} is not part of this configuration")
    return plan.steps[path]


def inputs(output):
    def look_up(wildcards):
        planned = step(output, wildcards)
        return {**planned.inputs, "now": ancient(NOW) if planned.is_current else NOW}

    return unpack(look_up)


def job(output):
    return lambda wildcards: step(output, wildcards).job


def gpus(output):
    return lambda wildcards: step(output, wildcards).gpus


def beside(output, name):
    return str(Path(output).with_name(name))
