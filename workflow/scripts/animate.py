"""Render a task's agents."""

from proofshield.pipeline.work import Work
from proofshield.report.animations import animate
from proofshield.results.record import Run


def main(work: Work) -> None:
    first, *others = map(Run.load, work.inputs["record"])
    animate(first, work.output, *others)
