# Used only with --software-deployment-method apptainer. containers/training builds it.
container: "docker-daemon://proofshield:latest"


include: "workflow/rules/common.smk"
include: "workflow/rules/proofs.smk"
include: "workflow/rules/ljsl.smk"
include: "workflow/rules/crabs.smk"
include: "workflow/rules/results.smk"


rule all:
    default_target: True
    input:
        RUNS_TABLE,
        REPORT,
