# proofshield run --workflow-profile slurm
executor: slurm
jobs: 100
latency-wait: 60
slurm-status-command: squeue  # works without an accounting database
keep-going: true
rerun-incomplete: true
nolock: true  # the workflow holds its own lock
scheduler: greedy
