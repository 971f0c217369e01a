rule pretrain:
    """Unprotected SAC, until its policy is safe."""
    input:
        inputs(PRETRAINING),
    output:
        record=PRETRAINING,
        agent=beside(PRETRAINING, "agent.pt"),
    log:
        "results/logs/pretraining/{task}/{seed}.log",
    params:
        job=job(PRETRAINING),
    threads: 1
    resources:
        gpu=gpus(PRETRAINING),
        mem_mb=1500,
        runtime=60,
    priority: 1
    shell:
        "stage pretrain {params.job:q} --output {output.record:q} 2>&1 | tee {log:q}"


rule train_crabs:
    """Safeguarded training from that policy."""
    input:
        inputs(RUN),
    output:
        record=RUN,
        agent=beside(RUN, "agent.pt"),
    log:
        "results/logs/runs/{task}/{method}/{seed}.log",
    wildcard_constraints:
        method="crabs|crabs-paper",
    params:
        job=job(RUN),
    threads: 1
    resources:
        gpu=gpus(RUN),
        mem_mb=1500,
        runtime=120,
    priority: 1
    shell:
        "stage train_crabs {params.job:q} --policy {input.policy:q} --output {output.record:q} 2>&1 | tee {log:q}"


rule train_baseline:
    """Unprotected SAC from the same policy, for as many steps."""
    input:
        inputs(RUN),
    output:
        record=RUN,
        agent=beside(RUN, "agent.pt"),
    log:
        "results/logs/runs/{task}/{method}/{seed}.log",
    wildcard_constraints:
        task=plan.tasks_pattern("train_baseline"),
        method="sac",
    params:
        job=job(RUN),
    threads: 1
    resources:
        gpu=gpus(RUN),
        mem_mb=1500,
        runtime=60,
    shell:
        "stage train_baseline {params.job:q} --policy {input.policy:q} --output {output.record:q} 2>&1 | tee {log:q}"
