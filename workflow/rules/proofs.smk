rule check_proof:
    input:
        inputs(PROOF),
    output:
        PROOF,
    log:
        "results/logs/proofs/{model}.log",
    params:
        job=job(PROOF),
    resources:
        mem_mb=4000,
        runtime=30,
    priority: 2
    shell:
        "stage check_proof {params.job:q} --model {input.model:q} --output {output:q} 2>&1 | tee {log:q}"


rule generate_monitor:
    input:
        inputs(MONITOR),
    output:
        MONITOR,
    log:
        "results/logs/monitors/{model}.log",
    params:
        job=job(MONITOR),
    resources:
        mem_mb=1000,
        runtime=10,
    priority: 2
    shell:
        "stage generate_monitor {params.job:q} --model {input.model:q} --proof {input.proof:q} --output {output:q} 2>&1 | tee {log:q}"
