"""Draw the figures."""

from proofshield.pipeline.stage import stage
from proofshield.results.figures import save_figures
from proofshield.results.study import Study

with stage(lists=("records",)) as job:
    job.others = save_figures(Study.load(job.records, job.settings["titles"]), job.output)
