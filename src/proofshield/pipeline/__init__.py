"""What the Snakemake workflow calls: reading the configuration, planning jobs, and running a stage."""
