rule train_ljsl:
    """SAC behind a shield, or with none."""
    input:
        inputs(RUN),
    output:
        record=RUN,
        agent=beside(RUN, "agent.pt"),
    log:
        "results/logs/runs/{task}/{method}/{seed}.log",
    wildcard_constraints:
        task=plan.tasks_pattern("train_ljsl"),
        method="(?!crabs/|crabs-paper/)[^/]+",
    params:
        job=job(RUN),
    threads: 1
    resources:
        gpu=gpus(RUN),
        mem_mb=1500,
        runtime=60,
    shell:
        "stage train_ljsl {params.job:q} --model {input.model:q} --proof {input.proof:q} --monitor {input.monitor:q}"
        " --output {output.record:q} 2>&1 | tee {log:q}"
