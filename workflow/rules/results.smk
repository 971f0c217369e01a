rule write_tables:
    """The other tables are written beside the output."""
    input:
        inputs(RUNS_TABLE),
    output:
        RUNS_TABLE,
    log:
        "results/logs/tables.log",
    params:
        job=job(RUNS_TABLE),
    resources:
        mem_mb=2000,
        runtime=10,
    shell:
        "stage write_tables {params.job:q} --records {input.records:q} --proofs {input.proofs:q} --output {output:q}"
        " 2>&1 | tee {log:q}"


rule plot:
    """The output lists the figures, which depend on what the runs recorded."""
    input:
        inputs(FIGURES),
    output:
        FIGURES,
    log:
        "results/logs/figures.log",
    params:
        job=job(FIGURES),
    resources:
        mem_mb=2000,
        runtime=30,
    shell:
        "stage plot {params.job:q} --records {input.records:q} --output {output:q} 2>&1 | tee {log:q}"


rule animate:
    input:
        inputs(ANIMATION),
    output:
        ANIMATION,
    log:
        "results/logs/animations/{task}.log",
    params:
        job=job(ANIMATION),
    resources:
        mem_mb=1500,
        runtime=10,
    shell:
        "stage animate {params.job:q} --record {input.record:q} --output {output:q} 2>&1 | tee {log:q}"


rule write_report:
    input:
        inputs(REPORT),
    output:
        REPORT,
    log:
        "results/logs/report.log",
    params:
        job=job(REPORT),
    resources:
        mem_mb=2000,
        runtime=10,
    shell:
        "stage write_report {params.job:q} --records {input.records:q} --proofs {input.proofs:q} --figures {input.figures:q}"
        " --animations {input.animations:q} --output {output:q} 2>&1 | tee {log:q}"
