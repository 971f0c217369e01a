# Snakemake finds this profile by itself, through the `profiles` link beside the Snakefile.
cores: all
keep-going: true
rerun-incomplete: true
nolock: true  # the workflow holds its own lock
scheduler: greedy
